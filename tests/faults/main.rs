//! The seeded fault run: every feature at once, on a deployment that keeps breaking.
//!
//! A run is a series of rounds on the same clients. Each has network faults throughout and one kind of
//! outage, and ends with an audit of the servers' data against what the callers were told. The seed
//! fixes every choice, but not how the tasks and servers interleave.

mod clients;
mod deployment;
mod evidence;
mod footprint;
mod journal;
mod network;
mod outages;
mod round;
mod step;
mod tally;
mod workloads;

use clients::Clients;
use deployment::{Deployment, Topology};
use fastrand::Rng;
use footprint::Footprints;
use network::Network;
use outages::Outage;
use round::Round;
use std::{
    env,
    fmt::Debug,
    str::FromStr,
    thread,
    time::{Duration, Instant},
};
use tally::Tally;
use tokio::time::{sleep, timeout};

/// Far more than any round needs, even on a loaded machine.
const LONGEST_ROUND: Duration = Duration::from_mins(2);
/// How often a short run may go through its outages until every feature and fault has had its turn.
const MOST_CYCLES: usize = 4;

#[test]
fn every_promise_holds_under_faults() {
    let seed = setting("REDLATCH_FAULTS_SEED").unwrap_or_else(|| fastrand::u32(..).into());
    let length = setting("REDLATCH_FAULTS_SECONDS").map(Duration::from_secs);
    let topologies =
        setting("REDLATCH_FAULTS_TOPOLOGY").map_or(Topology::ALL.into(), |it| vec![it]);
    println!("REDLATCH_FAULTS_SEED={seed}");

    let run_on = |topology| {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(2).enable_all().build().unwrap();
        runtime.block_on(run(topology, seed, length));
    };
    match length {
        // The heap and the sockets are counted for the whole process.
        Some(_) => topologies.into_iter().for_each(run_on),
        None => thread::scope(|scope| {
            for topology in topologies {
                scope.spawn(move || run_on(topology));
            }
        }),
    }
}

/// Goes through the topology's outages once, or for `length`.
async fn run(topology: Topology, seed: u64, length: Option<Duration>) {
    let mut dice = Rng::with_seed(seed);
    let mut deployment = Deployment::start(topology, &mut dice).await;
    let name = format!("{topology:?} of {}, seed {seed}", deployment.servers().len());
    let network = Network::before(&deployment).await;
    let idle_tasks = footprint::tasks();
    let clients = Clients::connect(&deployment, &network).await;
    let (tally, mut footprints) = (Tally::default(), Footprints::default());

    let (began, mut number, mut outages) = (Instant::now(), 0, Outage::all_of(topology));
    for cycle in 1.. {
        dice.shuffle(&mut outages);
        for &outage in &outages {
            number += 1;
            let round = Round::new(number, outage, &clients, &tally, dice.fork());
            let play = play(&round, &mut deployment, &network, dice.fork());
            if timeout(LONGEST_ROUND, play).await.is_err() {
                round.evidence.report(format!("stuck: {}", round.unfinished()));
            }
            println!("{name}, round {number}: {outage:?} took {:.1?}", round.began.elapsed());
            let breaches = round.evidence.breaches(&tally);
            assert!(breaches.is_empty(), "{name}, round {number} ({outage:?}):\n{breaches}");
        }
        if length.is_some_and(|length| footprints.is_due(began.elapsed(), length)) {
            footprints.take(began.elapsed(), &clients, &network).await;
        }
        let is_complete = tally.lacking(&outages).is_empty() || cycle >= MOST_CYCLES;
        if is_complete && began.elapsed() >= length.unwrap_or_default() {
            break;
        }
    }

    println!("{name}: {number} rounds in {:.0?}\n{tally}{clients}", began.elapsed());
    assert_eq!(tally.lacking(&outages), [""; 0], "{name}: these never came or never succeeded");
    footprints.assert_flat(&name);
    clients.close().await;
    footprint::assert_nothing_remains(&name, idle_tasks, &network).await;
}

async fn play(round: &Round<'_>, deployment: &mut Deployment, network: &Network, mut dice: Rng) {
    workloads::prepare(round).await;
    deployment.replicate().await;
    let network_dice = dice.fork();
    let faults = async {
        let outage = async {
            sleep(ms(dice.u64(300..900))).await;
            round.outage.strike(deployment, round, &mut dice).await;
            sleep(ms(dice.u64(300..900))).await;
        };
        tokio::select! {
            () = outage => {}
            () = network.misbehave(round, network_dice) => {}
        }
        network.heal();
        round.calm_down();
    };
    tokio::join!(faults, workloads::run(round));
    round.admin().flushall().await.unwrap();
}

fn setting<T: FromStr<Err: Debug>>(name: &str) -> Option<T> {
    let value = env::var(name).ok().filter(|value| !value.is_empty())?;
    Some(value.parse().unwrap_or_else(|error| panic!("{name}={value}: {error:?}")))
}

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Whether `condition` came true within a time that suffices on a loaded machine.
async fn comes_true(mut condition: impl AsyncFnMut() -> bool) -> bool {
    let began = Instant::now();
    while !condition().await {
        if began.elapsed() > LONGEST_ROUND / 3 {
            return false;
        }
        sleep(ms(40)).await;
    }
    true
}
