//! A write never runs twice, and `may_have_run` tells the truth.

use crate::support::{Lab, eventually, fails, full_text, ms, poll_once, secs, soon};
use futures::future::try_join_all;
use redlatch::{
    Client, ErrorKind, Script,
    testing::{Direction, Server},
};
use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};
use tokio::time::sleep;

static INCREMENT: Script = Script::new("return redis.call('INCR', KEYS[1])");

/// Cuts the client's link, and returns once the client has noticed that it cannot get another.
async fn begin_outage(lab: &Lab, db: &Client) {
    let links = lab.relay.total_links();
    lab.relay.refuse(true);
    lab.relay.cut();
    eventually("the client reconnects", async || {
        db.with_timeout(ms(20)).ping().await.unwrap_err();
        lab.relay.total_links() > links
    })
    .await;
}

#[tokio::test]
async fn a_write_whose_reply_is_lost_runs_once_and_says_that_it_may_have() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    db.script_load(&INCREMENT).await.unwrap();
    let dedicated = db.dedicated();
    let writes = [
        db.incr("counter").ignore(),
        dedicated.incr("counter").ignore(),
        db.cmd::<()>("INCRBYFLOAT").key("counter").arg(1).ignore(),
        db.eval::<()>(&INCREMENT, "counter", ()),
        db.pipeline((db.get::<i64>("other"), db.incr("counter"))).ignore(),
        db.transaction((db.get::<i64>("other"), db.incr("counter"))).ignore(),
    ];
    for (write, runs) in writes.into_iter().zip(1..) {
        lab.relay.cut_before_reply("counter");
        assert!(fails(write.await, ErrorKind::Connection).may_have_run(), "write {runs}");
        db.ping().await.unwrap();
        assert_eq!(lab.admin.get("counter").await.unwrap(), Some(runs));
    }
}

#[tokio::test]
async fn a_read_whose_reply_is_lost_is_sent_again() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    db.set("answer", 42).await.unwrap();
    let get = || db.get::<i64>("answer");
    for read in [get(), db.pipeline(get()), db.transaction(get())] {
        lab.relay.cut_before_reply("answer");
        assert_eq!(read.await.unwrap(), Some(42));
    }
    lab.relay.cut_before_reply("answer");
    assert_eq!(db.cmd::<u64>("strlen").key("answer").await.unwrap(), 2);
    assert_eq!(lab.relay.total_links(), 5);
}

#[tokio::test]
async fn an_unknown_command_counts_as_a_write_unless_marked_read_only() {
    let lab = Lab::with(Server::builder().args("rename-command", ["GET", "MODULE.GET"])).await;
    let db = lab.connect("").await;
    db.set("answer", 42).await.unwrap();
    let read = || db.cmd::<i64>("MODULE.GET").key("answer");
    lab.relay.cut_before_reply("answer");
    assert!(fails(read().await, ErrorKind::Connection).may_have_run());
    lab.relay.cut_before_reply("answer");
    assert_eq!(read().read_only().await.unwrap(), 42);
}

#[tokio::test]
async fn a_sort_is_a_write_only_when_it_stores() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    db.rpush("list", [2, 1]).await.unwrap();
    lab.relay.cut_before_reply("SORT");
    assert_eq!(db.sort::<i64>("list").await.unwrap(), [1, 2]);
    lab.relay.cut_before_reply("SORT");
    assert!(
        fails(db.sort::<i64>("list").store("sorted").await, ErrorKind::Connection).may_have_run()
    );
}

#[tokio::test]
async fn a_cut_at_any_byte_neither_repeats_a_write_nor_denies_one() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    let batch = || db.pipeline((db.incr("a"), db.transaction((db.incr("b"), db.incr("c")))));
    for direction in [Direction::Requests, Direction::Replies] {
        for byte in (0..).step_by(3) {
            db.transaction(db.del(["a", "b", "c"])).await.unwrap();
            lab.relay.cut_after(direction, byte);
            let result = batch().await;
            lab.relay.cut_after(direction, usize::MAX);
            db.ping().await.unwrap();
            let counts = lab.admin.mget::<i64>(["a", "b", "c"]).await.unwrap();
            assert!(
                counts.iter().all(|count| *count <= Some(1)) && counts[1] == counts[2],
                "{counts:?} at {byte}"
            );
            match result {
                Ok(replies) => {
                    assert_eq!(replies, (1, (1, 1)));
                    assert!(byte > 30, "the cut at {byte} went unnoticed");
                    break;
                }
                Err(error) => {
                    assert!(error.may_have_run() || counts == [None; 3], "{error} at {byte}")
                }
            }
        }
    }
}

#[tokio::test]
async fn a_write_made_during_an_outage_is_sent_once_it_ends() {
    let lab = Lab::start().await;
    let db = lab.connect("timeout=30s").await;
    begin_outage(&lab, &db).await;
    let write = poll_once(db.incr("n")).await;
    lab.relay.refuse(false);
    assert_eq!(write.await.unwrap(), 1);
}

#[tokio::test]
async fn a_write_whose_caller_has_gone_or_timed_out_is_never_sent() {
    let lab = Lab::start().await;
    let db = lab.connect("timeout=30s").await;
    begin_outage(&lab, &db).await;
    lab.relay.record();
    drop(poll_once(db.incr("dropped")).await);
    drop(poll_once(db.dedicated().incr("dropped")).await);
    let hasty = db.with_timeout(ms(20));
    let neglected = poll_once(hasty.incr("neglected")).await;
    assert!(!fails(hasty.transaction(db.incr("late")).await, ErrorKind::Timeout).may_have_run());
    assert!(!fails(hasty.incr("late").await, ErrorKind::Timeout).may_have_run());

    lab.relay.refuse(false);
    db.ping().await.unwrap();
    assert!(!fails(neglected.await, ErrorKind::Timeout).may_have_run());
    assert_eq!(lab.relay.times_sent("INCR"), 0);
}

#[tokio::test]
async fn a_write_that_times_out_in_flight_may_have_run() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    lab.relay.hold(Direction::Replies);
    assert!(fails(db.with_timeout(ms(300)).incr("n").await, ErrorKind::Timeout).may_have_run());
    lab.relay.release();
    assert_eq!(db.get("n").await.unwrap(), Some(1));
}

/// A lab whose server is loading its data set, which takes it about half a second.
async fn loading() -> Lab {
    let slow = Server::builder()
        .arg("key-load-delay", 1_000)
        .arg("loading-process-events-interval-bytes", 1_024);
    let mut lab = Lab::with(slow).await;
    lab.admin
        .mset((0..400).map(|n| (n, format!("{:x}", fastrand::u128(..)))).collect::<Vec<_>>())
        .await
        .unwrap();
    lab.run("SAVE").await;
    lab.server.restart().await.unwrap();
    lab
}

#[tokio::test]
async fn commands_refused_by_a_loading_server_run_once_it_has_loaded() {
    let lab = loading().await;
    let db = lab.connect("timeout=30s").await;
    let (single, pipeline, transaction, script) = tokio::join!(
        db.incr("a"),
        db.pipeline([db.incr("b"), db.incr("b")]),
        db.transaction([db.incr("c"), db.incr("c")]),
        db.eval::<i64>(&INCREMENT, "d", ()),
    );
    assert_eq!(
        (single.unwrap(), pipeline.unwrap(), transaction.unwrap(), script.unwrap()),
        (1, [1, 2], [1, 2], 1)
    );
    assert!(db.exists(399).await.unwrap());
}

/// Makes the server a replica of a primary that never answers, and keeps its clients connected.
async fn demote(lab: &Lab) -> Lab {
    let primary = Lab::start().await;
    primary.relay.hold(Direction::Requests);
    lab.run(&format!("REPLICAOF 127.0.0.1 {}", primary.relay.addr().port())).await;
    primary
}

#[tokio::test]
async fn writes_follow_the_address_to_the_new_primary_after_a_failover() {
    for kind in ["command", "transaction", "script", "dedicated"] {
        let lab = Lab::start().await;
        let db = lab.connect("timeout=30s").await;
        let dedicated = db.dedicated();
        dedicated.ping().await.unwrap();
        let primary = demote(&lab).await;
        lab.relay.redirect(primary.server.addr());
        let write = match kind {
            "command" => db.incr("n"),
            "transaction" => db.transaction(db.incr("n")),
            "script" => db.eval(&INCREMENT, "n", ()),
            _ => dedicated.incr("n"),
        };
        // An error from inside a script does not prove that nothing ran, so only the next call must work.
        let written = match write.clone().await {
            Err(error) if kind == "script" => {
                assert!(error.to_string().contains("READONLY"), "{error}");
                write.await
            }
            written => written,
        };
        assert_eq!(written.unwrap(), 1, "{kind}");
        assert_eq!(primary.admin.get("n").await.unwrap(), Some(1), "{kind}");
    }
}

#[tokio::test]
async fn a_server_that_stays_read_only_is_named_and_not_flooded_with_connections() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    let _primary = demote(&lab).await;
    let hasty = db.with_timeout(secs(1));
    for result in futures::future::join_all((0..100).map(|_| hasty.incr("n"))).await {
        let error = result.unwrap_err();
        assert!(full_text(&error).contains("READONLY"), "{error}");
    }
    assert!(lab.relay.total_links() < 30, "{} connections", lab.relay.total_links());
    assert_eq!(db.get::<i64>("n").await.unwrap(), None);
}

#[tokio::test]
async fn a_refused_command_is_retried_without_its_neighbours() {
    let lab = Lab::start().await;
    let db = lab.connect("timeout=30s").await;
    let primary = demote(&lab).await;
    lab.relay.redirect(primary.server.addr());
    lab.relay.record();
    let batch =
        (db.cmd::<u64>("PUBLISH news once"), db.incr("n"), db.get::<i64>("other"), db.incr("n"));
    assert_eq!(db.pipeline(batch).await.unwrap(), (0, 1, None, 2));
    assert_eq!((lab.relay.times_sent("PUBLISH"), lab.relay.times_sent("other")), (1, 1));
}

#[tokio::test]
async fn a_refused_command_fails_if_a_later_one_on_its_key_has_run() {
    let lab = Lab::start().await;
    let db = lab.connect("timeout=30s").await;
    let primary = demote(&lab).await;
    lab.relay.redirect(primary.server.addr());
    let error = fails(db.pipeline((db.incr("n"), db.get::<i64>("n"))).await, ErrorKind::Server);
    assert_eq!((error.code(), error.index()), (Some("READONLY"), Some(0)));
    assert!(!primary.admin.exists("n").await.unwrap());
}

#[derive(Default)]
struct Tally {
    done: Vec<String>,
    unsure: Vec<String>,
    denied: Vec<String>,
}

/// Every increment has a field of its own, so each call's claim is checked and errors cannot cancel out.
async fn increment_until(stop: Arc<AtomicBool>, db: Client, task: u32) -> Tally {
    let mut tally = Tally::default();
    for call in (0..).take_while(|_| !stop.load(Ordering::Relaxed)) {
        let field = format!("{task}:{call}");
        // Some calls are in such a hurry that they run out of time before they are written.
        let db = db.with_timeout(if task.is_multiple_of(4) { ms(2) } else { secs(30) });
        let increment = db.hincrby("counts", &field, 1);
        match if task.is_multiple_of(3) { db.transaction(increment) } else { increment }.await {
            Ok(count) => {
                assert_eq!(count, 1, "{field} ran twice");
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
    let stop = Arc::new(AtomicBool::new(false));
    let tasks: Vec<_> =
        (0..64).map(|task| tokio::spawn(increment_until(stop.clone(), db.clone(), task))).collect();
    eventually("30 connections have been cut", async || {
        sleep(ms(45)).await;
        lab.relay.cut();
        lab.relay.total_links() >= 30
    })
    .await;
    stop.store(true, Ordering::Relaxed);
    let tallies = soon(try_join_all(tasks)).await.unwrap();
    db.ping().await.unwrap();

    let counts: std::collections::HashMap<String, i64> = lab.admin.hgetall("counts").await.unwrap();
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
