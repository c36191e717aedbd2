//! A reply reaches its own caller or no one.

use crate::support::{self, Lab, eventually, fails, ms, poll_once, secs, soon};
use futures::future::{join_all, try_join_all};
use redlatch::{ErrorKind, testing::Direction};
use std::assert_matches;
use tokio::time::{sleep, timeout};

#[tokio::test]
async fn the_reply_to_a_cancelled_call_reaches_no_one() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    db.transaction(db.mset([("a", "for a"), ("b", "for b")])).await.unwrap();
    let get = || db.get::<String>("a");
    for call in [
        get().ignore(),
        db.pipeline([get(), get()]).ignore(),
        db.transaction([get(), get()]).ignore(),
    ] {
        lab.relay.record();
        lab.relay.hold(Direction::Replies);
        let call = poll_once(call).await;
        lab.until_sent("GET").await;
        drop(call);
        let next = poll_once(db.get::<String>("b")).await;
        lab.relay.release();
        assert_eq!(next.await.unwrap().as_deref(), Some("for b"));
    }
    assert_eq!(lab.relay.total_links(), 1);
}

#[tokio::test]
async fn a_call_cancelled_halfway_through_its_write_does_not_corrupt_the_stream() {
    let lab = Lab::start().await;
    lab.relay.small_buffers();
    let db = lab.connect("timeout=30s").await;
    crate::support::open_second_socket(&db).await;
    lab.relay.record();
    lab.relay.hold(Direction::Requests);
    let write = poll_once(db.set("big", vec![b'x'; 12 << 20])).await;
    lab.until_sent("big").await;
    drop(write);
    lab.relay.release();
    assert_eq!(db.echo::<String>("next").await.unwrap(), "next");
    assert_matches!(db.cmd::<u64>("STRLEN").key("big").await.unwrap(), 0 | 0xC0_0000);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn timeouts_do_not_shift_replies() {
    let lab = Lab::start().await;
    let db = lab.connect("").await.with_timeout(ms(20));
    let echoes = (0..100).map(|task| {
        let db = db.clone();
        tokio::spawn(async move {
            let (mut timeouts, mut answers_since) = (0, 0);
            for call in 0.. {
                let text = format!("{task}:{call}");
                match db.echo::<String>(&text).await {
                    Ok(reply) => {
                        assert_eq!(reply, text);
                        answers_since += 1;
                    }
                    failed => {
                        fails(failed, ErrorKind::Timeout);
                        (timeouts, answers_since) = (timeouts + 1, 0);
                    }
                }
                if timeouts >= 3 && answers_since > 0 {
                    break;
                }
            }
        })
    });
    let pauses = async {
        loop {
            lab.run("CLIENT PAUSE 50").await;
            lab.run("PING").await;
            sleep(ms(30)).await;
        }
    };
    tokio::select! {
        finished = soon(try_join_all(echoes)) => drop(finished.unwrap()),
        () = pauses => {}
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn calls_of_every_kind_can_be_dropped_at_any_point() {
    let (db, scope) = support::client().await;
    let tasks = (0..16).map(|seed| {
        let (db, key) = (db.clone(), scope.key(seed));
        tokio::spawn(async move {
            let mut random = fastrand::Rng::with_seed(seed);
            let dedicated = db.dedicated();
            for round in 0..100 {
                let batch = (db.set(&key, round), db.get::<u32>(&key), db.echo::<u32>(round));
                let mut call = Box::pin(match random.u8(..4) {
                    0 => db.pipeline(batch),
                    1 => db.transaction(batch),
                    2 => dedicated.transaction(batch),
                    _ => db.pipeline(db.transaction(batch)),
                });
                for _ in 0..random.u8(..8) {
                    if let std::task::Poll::Ready(result) = futures::poll!(&mut call) {
                        assert_eq!(result.unwrap().2, round);
                        break;
                    }
                    tokio::task::yield_now().await;
                }
                drop(call);
                let text = format!("{seed}:{round}");
                let through = if random.bool() { &db } else { &dedicated };
                assert_eq!(through.echo::<String>(&text).await.unwrap(), text);
            }
        })
    });
    try_join_all(tasks).await.unwrap();
}

#[tokio::test]
async fn commands_reach_the_server_in_the_order_they_were_first_polled() {
    let (db, scope) = support::client().await;
    let key = &scope.key("n");
    let mut calls = Vec::new();
    for call in (0..500).map(|_| db.incr(key)).collect::<Vec<_>>().into_iter().rev() {
        calls.push(poll_once(call).await);
    }
    calls.reverse();
    assert_eq!(try_join_all(calls).await.unwrap(), (1..=500).rev().collect::<Vec<_>>());
}

#[tokio::test]
async fn calls_that_wait_for_the_first_connection_keep_their_order() {
    let (_, scope) = support::client().await;
    let db = redlatch::Client::lazy(scope.url("")).unwrap();
    let key = &scope.key("n");
    assert_eq!(
        try_join_all((0..25).map(|_| db.incr(key))).await.unwrap(),
        (1..=25).collect::<Vec<_>>()
    );
}

#[tokio::test]
async fn concurrent_calls_share_one_connection_without_waiting_for_each_other() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    lab.relay.hold(Direction::Replies);
    let calls = join_all((0..200).map(|_| db.incr("n")));
    let release = async {
        eventually("all have run", async || lab.admin.get("n").await.unwrap() == Some(200)).await;
        lab.relay.release();
    };
    assert!(tokio::join!(calls, release).0.iter().all(Result::is_ok));
    assert_eq!(lab.relay.total_links(), 1);
}

#[tokio::test]
async fn a_call_that_is_no_longer_polled_holds_up_no_one() {
    let (db, scope) = support::client().await;
    let key = &scope.key("n");
    let neglected = poll_once(db.incr(key)).await;
    assert_eq!(timeout(secs(30), db.incr(key)).await.unwrap().unwrap(), 2);
    assert_eq!(neglected.await.unwrap(), 1);
}

#[tokio::test]
async fn a_call_wakes_the_task_that_polled_it_last() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    lab.relay.hold(Direction::Replies);
    let call = poll_once(async move { db.incr("n").await }).await;
    let moved = tokio::spawn(call);
    tokio::task::yield_now().await;
    lab.relay.release();
    assert_eq!(soon(moved).await.unwrap().unwrap(), 1);
}
