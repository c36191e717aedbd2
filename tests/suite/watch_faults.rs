//! Optimistic transactions when sockets break, calls are cancelled and the pool is short.

use crate::support::{self, Lab, fails, ms, poll_once, secs, soon};
use futures::future::try_join_all;
use redlatch::{Commit, ErrorKind, testing::Direction};
use std::assert_matches;

/// Cuts every link, and returns once the client has had the chance to see it.
async fn cut_and_settle(lab: &Lab, db: &redlatch::Client) {
    lab.relay.cut();
    db.ping().await.unwrap();
}

#[tokio::test]
async fn a_commit_is_never_sent_on_another_socket_than_its_watch() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    let mut tx = db.watch();
    tx.read(db.get::<i64>("k")).await.unwrap();
    cut_and_settle(&lab, &db).await;
    lab.admin.set("k", 2).await.unwrap();
    assert_eq!(tx.commit(db.set("k", 3)).await.unwrap(), Commit::Retry);
    assert_eq!(tx.read(db.get("k")).await.unwrap(), Some(2));
    assert_eq!(tx.commit(db.incr("k")).await.unwrap(), Commit::Done(3));
}

#[tokio::test]
async fn reads_go_on_after_a_break_but_their_commit_is_retried() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    db.set("second", 2).await.unwrap();
    let mut tx = db.watch();
    tx.read(db.get::<i64>("first")).await.unwrap();
    lab.relay.cut_before_reply("second");
    assert_eq!(tx.read(db.get("second")).await.unwrap(), Some(2));
    assert_eq!(tx.commit(db.set("first", 1)).await.unwrap(), Commit::Retry);
    assert!(!db.exists("first").await.unwrap());
}

#[tokio::test]
async fn a_commit_whose_reply_is_lost_is_reported_and_not_repeated() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    lab.relay.cut_before_reply("INCR");
    let result = db.check_and_set(db.exists("n"), |_| Some(db.incr("n"))).await;
    assert!(fails(result, ErrorKind::Connection).may_have_run());
    assert_eq!(db.get("n").await.unwrap(), Some(1));
}

#[tokio::test]
async fn a_commit_that_times_out_in_flight_may_have_run() {
    let lab = Lab::start().await;
    let db = lab.connect("").await.with_timeout(secs(1));
    lab.relay.hold_replies_after("INCR");
    let result = db.check_and_set(db.exists("n"), |_| Some(db.incr("n"))).await;
    assert!(fails(result, ErrorKind::Timeout).may_have_run());
    assert_eq!(lab.admin.get("n").await.unwrap(), Some(1));
}

#[tokio::test]
async fn a_user_who_may_not_watch_or_use_multi_commits_nothing() {
    let lab = Lab::start().await;
    for (user, denied) in [("a", "-watch"), ("b", "-multi")] {
        lab.run(&format!("ACL SETUSER {user} on >word ~* +@all {denied}")).await;
        let db = lab.connect(&format!("username={user}&password=word")).await;
        let error = db.check_and_set(db.exists("n"), |_| Some(db.incr("n"))).await.unwrap_err();
        assert_eq!((error.code(), error.may_have_run()), (Some("NOPERM"), false), "{error}");
        assert!(!db.exists("n").await.unwrap());
    }
}

#[tokio::test]
async fn a_cancelled_read_does_not_confuse_the_next() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    db.mset([("a", 1), ("b", 2), ("slow", 3)]).await.unwrap();
    let mut tx = db.watch();
    tx.read(db.get::<i64>("a")).await.unwrap();
    lab.relay.record();
    lab.relay.hold(Direction::Replies);
    tokio::select! {
        read = tx.read(db.get::<i64>("slow")) => panic!("{read:?}"),
        () = lab.until_sent("slow") => lab.relay.release(),
    }
    assert_eq!(tx.read(db.get("b")).await.unwrap(), Some(2));
    db.incr("a").await.unwrap();
    assert_eq!(tx.commit(db.set("b", 0)).await.unwrap(), Commit::Retry);
}

#[tokio::test]
async fn a_cancelled_commit_cannot_be_followed_by_an_unguarded_one() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    let mut tx = db.watch();
    tx.read(db.exists("n")).await.unwrap();
    lab.relay.record();
    lab.relay.hold_replies_after("INCR");
    tokio::select! {
        commit = tx.commit(db.incr("n")) => panic!("{commit:?}"),
        () = lab.until_sent("INCR") => lab.relay.release(),
    }
    let second = tx.commit(db.incr("n")).await;
    assert!(!matches!(second, Ok(Commit::Done(_))), "{second:?}");
    assert_eq!(lab.relay.times_sent("INCR"), 1);
}

#[tokio::test]
async fn cancelled_checkouts_and_killed_connections_lose_no_pool_slot() {
    let lab = Lab::start().await;
    let db = lab.connect("watch_pool=2&timeout=30s").await;
    let cancel_many = async |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        for _ in 0..250 {
            let mut attempt = Box::pin(db.check_and_set(db.exists("k"), |_| Some(db.exists("k"))));
            for _ in 0..random.u8(1..12) {
                if futures::poll!(&mut attempt).is_ready() {
                    break;
                }
                tokio::task::yield_now().await;
            }
            if random.u8(..50) == 0 {
                lab.relay.cut();
            }
        }
    };
    futures::future::join_all((0..4).map(cancel_many)).await;

    let (mut first, mut second) = (db.watch(), db.watch());
    soon(first.read(db.exists("a"))).await.unwrap();
    soon(second.read(db.exists("b"))).await.unwrap();
    fails(db.with_timeout(ms(50)).watch().read(db.exists("c")).await, ErrorKind::Timeout);
}

#[tokio::test]
async fn a_discarded_connection_wakes_a_waiter() {
    let lab = Lab::start().await;
    let db = lab.connect("watch_pool=1&timeout=30s").await;
    let mut holder = db.watch();
    holder.read(db.exists("k")).await.unwrap();
    let waiter = poll_once(db.check_and_set(db.exists("n"), |_| Some(db.incr("n")))).await;
    cut_and_settle(&lab, &db).await;
    drop(holder);
    assert_eq!(waiter.await.unwrap(), Some(1));
}

#[tokio::test]
async fn the_holder_of_the_only_pooled_connection_can_do_everything_else() {
    let (_, scope) = support::client().await;
    let db = scope.connect("watch_pool=1").await;
    let [key, queue] = &scope.keys(["k", "q"]);
    let mut tx = db.watch();
    tx.read(db.exists(key)).await.unwrap();
    db.transaction(db.rpush(queue, 1)).await.unwrap();
    assert!(db.blpop::<String, i64>(queue, None).await.unwrap().is_some());

    let hasty = db.with_timeout(ms(50));
    let error = fails(
        soon(hasty.check_and_set(db.exists(key), |_| Some(db.incr(key)))).await,
        ErrorKind::Timeout,
    );
    assert!(!error.may_have_run());
    assert_eq!(tx.commit(db.incr(key)).await.unwrap(), Commit::Done(1));
}

#[tokio::test]
async fn waiters_get_the_pooled_connection_in_the_order_they_came() {
    let (_, scope) = support::client().await;
    let db = scope.connect("watch_pool=1&timeout=30s").await;
    let [read, counter] = &scope.keys(["read", "counter"]);
    let attempts = (0..20).map(|_| db.check_and_set(db.exists(read), |_| Some(db.incr(counter))));
    assert_eq!(try_join_all(attempts).await.unwrap(), (1..=20).map(Some).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_loop_that_a_replica_keeps_refusing_says_so() {
    let (lab, primary) = tokio::join!(Lab::start(), Lab::start());
    lab.run(&format!("REPLICAOF 127.0.0.1 {}", primary.server.addr().port())).await;
    let db = lab.connect("timeout=2s").await;
    let refused = db.check_and_set(db.exists("n"), |_| Some(db.incr("n"))).await.unwrap_err();
    assert!(!refused.may_have_run());
    assert_matches!(refused.code(), Some("READONLY" | "LOADING"), "{refused}");
}
