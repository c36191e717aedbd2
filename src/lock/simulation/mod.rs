//! Several processes fight over one lock on a fake clock, while a seed decides every delay,
//! cancellation and fault. The machine, the replica and restart rules and the Lua are the real ones.
//!
//! `REDLATCH_SEEDS=0..1000000` chooses the seeds.

mod faults;
mod network;
mod store;
mod tasks;

use std::{collections::BTreeMap, time::Duration};

use self::{
    network::{Link, Server},
    store::Scripts,
    tasks::Task,
};
use super::{
    machine::{Action, Machine},
    names::Names,
    protocol::{Mode, Terms},
};
use crate::durable::{Time, history::History};

/// Simulated true time, in µs.
type Micros = u64;
const MS: Micros = 1000;
const SECOND: Micros = 1000 * MS;

type Event<'a> = Box<dyn FnOnce(&mut World<'a>) + 'a>;

struct Process {
    machine: Machine<usize>,
    names: Names,
    history: History,
    mode: Mode,
    /// The server that it takes for the primary.
    server: usize,
    link: Option<usize>,
    /// The speed of its clock, in percent.
    pace: u64,
    paused_until: Micros,
    offline_until: Micros,
    timer: Option<Time>,
}

impl Process {
    fn clock(&self, now: Micros) -> Time {
        Duration::from_micros(now * self.pace / 100)
    }

    fn true_time(&self, time: Time) -> Micros {
        (time.as_nanos() as u64).div_ceil(1000).saturating_mul(100).div_ceil(self.pace)
    }
}

/// How often the interesting things happened, to show that the seeds reach them.
#[derive(Debug, Default)]
struct Tally(BTreeMap<&'static str, u64>);

impl Tally {
    fn count(&mut self, what: &'static str) {
        *self.0.entry(what).or_default() += 1;
    }
}

struct World<'a> {
    seed: u64,
    rng: fastrand::Rng,
    now: Micros,
    /// By time and order of scheduling, with the process that must be running for it.
    events: BTreeMap<(Micros, u64), (Option<usize>, Event<'a>)>,
    scheduled: u64,
    scripts: &'a Scripts,
    tally: &'a mut Tally,
    servers: Vec<Server>,
    primary: usize,
    links: Vec<Link>,
    processes: Vec<Process>,
    tasks: Vec<Task>,
    /// The usual lease, which sets the scale of everything else.
    ttl: Micros,
    latency: Micros,
    last_fence: u64,
    /// Guards from before a restart stay valid although the server has forgotten them.
    last_fence_before_restart: u64,
}

impl<'a> World<'a> {
    fn after(&mut self, delay: Micros, process: Option<usize>, event: impl FnOnce(&mut Self) + 'a) {
        self.scheduled += 1;
        self.events.insert((self.now + delay, self.scheduled), (process, Box::new(event)));
    }

    /// Mostly small, sometimes up to `most`.
    fn some_time(&mut self, most: Micros) -> Micros {
        self.rng.u64(0..=most) >> self.rng.u32(0..10)
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(0..100) < percent
    }

    /// Gives the machine of a process an event, and carries out what it asks for.
    fn tell<T>(&mut self, process: usize, event: impl FnOnce(&mut Machine<usize>, Time) -> T) -> T {
        let now = self.processes[process].clock(self.now);
        let result = event(&mut self.processes[process].machine, now);
        self.after(0, Some(process), move |world| world.act(process));
        result
    }

    fn act(&mut self, process: usize) {
        while let Some(action) = self.processes[process].machine.next_action() {
            match action {
                Action::Send(request) => self.send(process, request),
                Action::Release(request) => self.release(process, request, self.now),
                Action::Subscribe => self.subscribe(process),
                Action::Wake(task, verdict) => self.wake(task, verdict),
                Action::Lost => self.tally.count("lost guards"),
            }
        }
        let this = &mut self.processes[process];
        let next = this.machine.next_timer(this.clock(self.now));
        if let Some(at) = next.filter(|&at| this.timer.is_none_or(|armed| at < armed)) {
            this.timer = Some(at);
            let delay = this.true_time(at).saturating_sub(self.now);
            self.after(delay, Some(process), move |world| {
                if world.processes[process].timer.take_if(|armed| *armed == at).is_some() {
                    world.tell(process, Machine::advance);
                }
            });
        }
    }

    fn run(&mut self, faulty: bool) {
        let mut quiet_since = None;
        while let Some(((at, _), (process, event))) = self.events.pop_first() {
            self.now = at;
            match process
                .map(|process| self.processes[process].paused_until)
                .filter(|&until| until > at)
            {
                Some(until) => self.after(until - at, process, event),
                None => event(self),
            }
            self.check_guards();
            assert!(self.now < 3600 * SECOND, "seed {}: it never ends", self.seed);
            let quiet = self.tasks.iter().all(Task::is_done)
                && self.processes.iter().all(|p| p.machine.is_idle());
            if !faulty && quiet && quiet_since.replace(at).is_none() {
                self.after(4 * self.latency + MS, None, |world| world.check_nothing_remains(1));
            }
        }
        assert!(
            self.tasks.iter().all(Task::is_done),
            "seed {}: a waiter was never served",
            self.seed
        );
        self.now += 2 * self.ttl + 11 * SECOND;
        self.check_nothing_remains(0);
        for process in &self.processes {
            assert!(
                process.machine.is_finished(process.clock(self.now)),
                "seed {}: a machine is left",
                self.seed
            );
        }
    }

    fn check_nothing_remains(&mut self, stamps: usize) {
        let data = self.servers[self.primary].data_at(self.now);
        assert!(
            data.lock.is_none() && data.companion.len() <= stamps,
            "seed {}: left over: {data:?}",
            self.seed
        );
    }
}

fn simulate(seed: u64, scripts: &Scripts, tally: &mut Tally) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let ttl = [100 * MS, 300 * MS, SECOND, 10 * SECOND][rng.usize(0..4)];
    let mut world = World {
        seed,
        now: 0,
        events: BTreeMap::new(),
        scheduled: 0,
        scripts,
        tally,
        servers: Vec::new(),
        primary: 0,
        links: Vec::new(),
        processes: Vec::new(),
        tasks: Vec::new(),
        ttl,
        latency: rng.u64(50..ttl.min(SECOND) / 20),
        last_fence: 0,
        last_fence_before_restart: 0,
        rng,
    };
    let plot = world.plot();
    for process in 0..world.rng.usize(2..=4) {
        let (mode, pace) =
            (if world.chance(15) { Mode::Polling } else { Mode::Plain }, world.rng.u64(97..=103));
        world.processes.push(Process {
            machine: Machine::new(seed + process as u64),
            names: Names::new("lock".into(), process as u128),
            history: History::default(),
            mode,
            server: 0,
            link: None,
            pace,
            paused_until: 0,
            offline_until: 0,
            timer: None,
        });
        world.connect(process);
        for _ in 0..world.rng.usize(1..=3) {
            // The restart delay covers no lease longer than one's own.
            let ttl = Duration::from_micros(if !plot.restarts && world.chance(10) {
                2 * ttl
            } else {
                ttl
            });
            let terms =
                Terms { ttl, renew: world.chance(90), turn: if world.chance(90) { 64 } else { 2 } };
            world.spawn_task(process, terms);
        }
    }
    world.schedule_faults(&plot);
    world.run(plot.faulty);
}

#[test]
fn guards_never_overlap_fences_rise_waiters_are_served_and_nothing_remains() {
    let seeds = std::env::var("REDLATCH_SEEDS").unwrap_or_else(|_| "0..3000".into());
    let (first, end) = seeds.split_once("..").expect("REDLATCH_SEEDS is a range such as 0..3000");
    let seeds = first.parse::<u64>().unwrap()..end.parse().unwrap();
    let (scripts, mut tally) = (Scripts::new(), Tally::default());
    seeds.clone().for_each(|seed| simulate(seed, &scripts, &mut tally));
    println!("{seeds:?}: {tally:?}");
    if seeds.count() >= 1000 {
        for what in [
            "guards",
            "passes",
            "pushes",
            "lost guards",
            "lapsed offers",
            "cancellations",
            "refused commits",
            "shortfalls",
            "embargoes",
            "unanswered requests",
        ] {
            assert!(tally.0.contains_key(what), "no seed led to {what}");
        }
    }
}
