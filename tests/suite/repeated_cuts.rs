//! Many writers on a connection that keeps breaking.

use crate::support::{Lab, eventually, ms, secs, soon};
use futures::future::try_join_all;
use redlatch::Client;
use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};
use tokio::time::sleep;

#[derive(Default)]
struct Run {
    answered: AtomicBool,
    stop: AtomicBool,
}

#[derive(Default)]
struct Tally {
    done: Vec<String>,
    unsure: Vec<String>,
    denied: Vec<String>,
}

/// Every increment has a field of its own, so each call's claim is checked and errors cannot cancel out.
async fn increment_until(run: Arc<Run>, db: Client, task: u32) -> Tally {
    let mut tally = Tally::default();
    for call in (0..).take_while(|_| !run.stop.load(Ordering::Relaxed)) {
        let field = format!("{task}:{call}");
        // Some calls are in such a hurry that they run out of time before they are written.
        let db = db.with_timeout(if task.is_multiple_of(4) { ms(2) } else { secs(30) });
        let increment = db.hincrby("counts", &field, 1);
        match if task.is_multiple_of(3) { db.transaction(increment) } else { increment }.await {
            Ok(count) => {
                assert_eq!(count, 1, "{field} ran twice");
                run.answered.store(true, Ordering::Relaxed);
                tally.done.push(field);
            }
            Err(error) if error.may_have_run() => tally.unsure.push(field),
            Err(_) => tally.denied.push(field),
        }
    }
    tally
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_write_runs_twice_while_the_connection_is_cut_every_50_ms() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    lab.relay.delay(ms(1));
    let run = Arc::new(Run::default());
    let tasks: Vec<_> =
        (0..64).map(|task| tokio::spawn(increment_until(run.clone(), db.clone(), task))).collect();
    for _ in 0..30 {
        sleep(ms(50)).await;
        // A loaded machine may need longer than that for a handshake.
        eventually("a write gets through", async || run.answered.swap(false, Ordering::Relaxed))
            .await;
        lab.relay.cut();
    }
    run.stop.store(true, Ordering::Relaxed);
    let tallies = soon(try_join_all(tasks)).await.unwrap();
    db.ping().await.unwrap();

    let counts: HashMap<String, i64> = lab.admin.hgetall("counts").await.unwrap();
    assert!(counts.values().all(|&count| count == 1), "a write ran twice");
    for tally in &tallies {
        assert!(
            tally.done.iter().all(|field| counts.contains_key(field)),
            "an acknowledged write is missing"
        );
        assert!(
            !tally.denied.iter().any(|field| counts.contains_key(field)),
            "a write ran although its error denied it"
        );
    }
    let total = |part: fn(&Tally) -> &Vec<String>| {
        tallies.iter().map(|tally| part(tally).len()).sum::<usize>()
    };
    let (done, unsure, denied) = (total(|t| &t.done), total(|t| &t.unsure), total(|t| &t.denied));
    println!("{done} done, {unsure} may have run, {denied} did not run, {} ran", counts.len());
    assert!(done > 0 && unsure > 0);
}
