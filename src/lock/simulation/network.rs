//! Servers, replication and connections, and the part of a process that does I/O for its machine.

use std::{cell::Cell, rc::Rc, time::Duration};

use super::{
    MS, Micros, SECOND, World,
    store::{Data, Scene},
};
use crate::{
    durable::{
        LinkId,
        facts::{Facts, Run},
    },
    lock::{
        machine::RETRY_PAUSE,
        names::parse_grant,
        protocol::{Answer, Mode, Push, Request},
    },
};

const EPOCH: Micros = 1_800_000_000 * SECOND;
const TIMEOUT: Micros = 2 * SECOND;

#[derive(Default)]
pub(super) struct Server {
    pub(super) data: Data,
    pub(super) runs: u32,
    pub(super) started: Micros,
    pub(super) down_until: Micros,
    pub(super) skew: Micros,
    pub(super) replica: Option<usize>,
    /// When the last write so far reaches the replica.
    pub(super) replicated_at: Micros,
}

impl Server {
    pub(super) fn clock(&self, now: Micros) -> Micros {
        EPOCH + self.skew + now
    }

    pub(super) fn data_at(&self, now: Micros) -> Data {
        let mut data = self.data.clone();
        data.expire(self.clock(now));
        data
    }
}

pub(super) struct Link {
    pub(super) process: usize,
    pub(super) server: usize,
    pub(super) run: u32,
    pub(super) subscribed: bool,
    /// Nothing that is sent from now on arrives.
    pub(super) broken: bool,
    /// When the last message so far arrives at the server, and at the process.
    pub(super) arrivals: [Micros; 2],
}

impl<'a> World<'a> {
    pub(super) fn connect(&mut self, process: usize) -> Option<usize> {
        let this = &mut self.processes[process];
        let server = &self.servers[this.server];
        if this.link.is_none() && self.now >= this.offline_until.max(server.down_until) {
            let uptime = match server.runs {
                0 => 1000,
                _ => server.clock(self.now) / SECOND - server.clock(server.started) / SECOND,
            };
            let id = format!("{} {}", this.server, server.runs);
            let run = Some(Run { id, uptime: Duration::from_secs(uptime), loaded_data: false });
            let facts =
                Facts { run, live_replicas: server.replica.iter().count(), ..Facts::default() };
            this.history.observe(&facts, this.clock(self.now));
            this.link = Some(self.links.len());
            let (server, run) = (this.server, server.runs);
            self.links.push(Link {
                process,
                server,
                run,
                subscribed: false,
                broken: false,
                arrivals: [0; 2],
            });
        }
        this.link
    }

    /// The process finds out that a link is dead.
    pub(super) fn give_up_link(&mut self, link: usize) {
        let process = self.links[link].process;
        if self.processes[process].link.take_if(|current| *current == link).is_some() {
            self.links[link].broken = true;
            let unnoticed = self.some_time(2 * self.ttl);
            self.after(unnoticed, None, move |world| world.links[link].subscribed = false);
            self.tell(process, |machine, now| machine.link_lost(now));
        }
    }

    fn transmit(&mut self, link: usize, to_process: bool, arrive: impl FnOnce(&mut Self) + 'a) {
        let latency = self.rng.u64(0..=self.latency);
        let this = &mut self.links[link];
        let arrival = &mut this.arrivals[usize::from(to_process)];
        *arrival = (*arrival).max(self.now + latency);
        let (delay, process) = (*arrival - self.now, this.process);
        if !this.broken {
            self.after(delay, to_process.then_some(process), move |world| {
                let this = &world.links[link];
                let open = match to_process {
                    true => world.processes[process].link == Some(link),
                    false => world.servers[this.server].runs == this.run,
                };
                if open {
                    arrive(world);
                }
            });
        }
    }

    /// Runs `serve` on the server. It gives the reply and, if that needs replicas, how long to wait
    /// for them. `done` gets the reply and whether they confirmed, or nothing after a failure.
    pub(super) fn call<T: 'a>(
        &mut self,
        process: usize,
        serve: impl FnOnce(&mut Self, usize) -> (T, Option<Micros>) + 'a,
        done: impl FnOnce(&mut Self, Option<(T, bool)>) + 'a,
    ) {
        let Some(link) = self.connect(process) else {
            return self.after(MS, Some(process), |world| done(world, None));
        };
        let waits = self.processes[process].history.required_replicas(None) > 0;
        let done = Rc::new(Cell::new(Some(done)));
        self.watch_over(link, self.now + TIMEOUT, Rc::clone(&done));
        self.transmit(link, false, move |world| {
            let (reply, patience) = serve(world, link);
            let server = world.links[link].server;
            let lag = world.servers[server].replicated_at.saturating_sub(world.now);
            let wait =
                patience.filter(|_| waits).map(|patience| (lag.min(patience), lag <= patience));
            let finish = move |world: &mut Self| {
                let confirmed = wait
                    .is_none_or(|(_, in_time)| in_time && world.servers[server].replica.is_some());
                world.transmit(link, true, move |world| {
                    if let Some(done) = done.take() {
                        done(world, Some((reply, confirmed)));
                    }
                });
            };
            match wait {
                Some((delay, _)) => world.after(delay, None, finish),
                None => finish(world),
            }
        });
    }

    /// Fails a call once its link is dead or its deadline has passed.
    fn watch_over<T, F>(&mut self, link: usize, deadline: Micros, done: Rc<Cell<Option<F>>>)
    where
        F: FnOnce(&mut Self, Option<T>) + 'a,
    {
        let process = self.links[link].process;
        self.after(self.ttl.min(SECOND) / 5, Some(process), move |world| {
            let Some(pending) = done.take() else { return };
            if world.now >= deadline {
                world.give_up_link(link);
            }
            if world.processes[process].link == Some(link) {
                done.set(Some(pending));
                return world.watch_over(link, deadline, done);
            }
            world.tally.count("unanswered requests");
            pending(world, None);
        });
    }

    pub(super) fn subscribe(&mut self, process: usize) {
        let mode = self.processes[process].mode;
        let serve = move |world: &mut Self, link: usize| {
            world.links[link].subscribed = mode != Mode::Polling;
            ((), None)
        };
        self.call(process, serve, move |world, reply| {
            world.tell(process, |machine, now| {
                machine.subscribed(reply.map(|_| mode).ok_or(Answer::Unknown), now)
            });
        });
    }

    pub(super) fn send(&mut self, process: usize, request: Request) {
        self.ask(process, request, move |world, answer| {
            world.tell(process, |machine, now| machine.answered(request, answer, now));
        });
    }

    pub(super) fn release(&mut self, process: usize, request: Request, since: Micros) {
        self.ask(process, request, move |world, answer| {
            if matches!(answer, Answer::NotRun | Answer::Unknown)
                && world.now < since + request.terms.ttl.as_micros() as u64
            {
                let pause = RETRY_PAUSE.as_micros() as u64;
                world.after(pause, Some(process), move |world| {
                    world.release(process, request, since)
                });
            }
        });
    }

    fn ask(&mut self, process: usize, request: Request, done: impl FnOnce(&mut Self, Answer) + 'a) {
        if self.connect(process).is_none() {
            return self.after(MS, Some(process), move |world| done(world, Answer::NotRun));
        }
        let this = &self.processes[process];
        let embargo = this.history.embargo(request.terms.ttl, None, this.clock(self.now));
        if let Some(embargo) = embargo.filter(|_| request.op.asks_for_grant()) {
            self.tally.count("embargoes");
            let answer = Answer::TooEarly { until: embargo.until, restarted: embargo.restarted };
            return self.after(0, Some(process), move |world| done(world, answer));
        }
        let serve = move |world: &mut Self, link| {
            let answer = world.run_script(link, request);
            (
                answer,
                answer
                    .needs_replicas()
                    .then_some(request.terms.replica_patience().as_micros() as u64),
            )
        };
        self.call(process, serve, |world, reply| match reply {
            Some((answer, true)) => done(world, answer),
            Some((_, false)) => {
                world.tally.count("shortfalls");
                done(world, Answer::NotReplicated);
            }
            None => done(world, Answer::Unknown),
        });
    }

    fn run_script(&mut self, link: usize, request: Request) -> Answer {
        let Link { process, server, run, .. } = self.links[link];
        let text = |bytes| str::from_utf8(bytes).unwrap();
        let listeners: Vec<_> = (0..self.links.len())
            .filter(|&other| matches!(&self.links[other], l if l.subscribed && (l.server, l.run) == (server, run)))
            .collect();
        let channel = |link: &usize| {
            text(&self.processes[self.links[*link].process].names.channel).to_owned()
        };
        let mut scene = Scene {
            data: std::mem::take(&mut self.servers[server].data),
            micros: self.servers[server].clock(self.now),
            channels: listeners.iter().map(channel).collect(),
            published: Vec::new(),
        };
        let names = &self.processes[process].names;
        let keys = [text(&names.lock), text(&names.companion)];
        let reply =
            self.scripts.run(request.op.is_solo(), keys, names.arguments(request), &mut scene);
        self.servers[server].data = scene.data;
        self.replicate(server);
        for (channel, message) in scene.published {
            for (&listener, _) in
                listeners.iter().zip(&scene.channels).filter(|(_, name)| **name == channel)
            {
                self.push(listener, &message);
            }
        }
        Answer::parse(&reply, LinkId(link as u64)).unwrap()
    }

    fn replicate(&mut self, server: usize) {
        let Some(replica) = self.servers[server].replica else { return };
        let arrival = self.now + self.rng.u64(0..=self.latency);
        let this = &mut self.servers[server];
        this.replicated_at = this.replicated_at.max(arrival);
        let (delay, data) = (this.replicated_at - self.now, this.data.clone());
        self.after(delay, None, move |world| {
            if world.servers[server].replica.is_some() {
                world.servers[replica].data = data;
            }
        });
    }

    fn push(&mut self, link: usize, message: &str) {
        let (process, (serial, stamp)) =
            (self.links[link].process, parse_grant(message.as_bytes()).unwrap());
        if self.chance(3) {
            return;
        }
        self.transmit(link, true, move |world| {
            world.tally.count("pushes");
            let this = &mut world.processes[process];
            let is_final = this.history.required_replicas(None) == 0;
            let push = Push { serial, stamp, final_on: is_final.then_some(LinkId(link as u64)) };
            world.tell(process, |machine, now| machine.pushed(push, now));
        });
    }
}
