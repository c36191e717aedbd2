//! The server's side of the protocol, called as a client in another language would.

use super::*;
use crate::support::{client, secs, soon};
use futures::StreamExt;
use redlatch::{Event, Script, Ttl};

static STEP: Script = Script::new(include_str!("../../../src/lock/step.lua"));
const GONE: i64 = 0;
const OWNER: i64 = 1;
const BUSY: i64 = 2;
const QUEUED: i64 = 3;
const RELEASED: i64 = 4;

/// `life` is that of a place in the queue, in ms.
async fn step(db: &Client, name: &str, op: &str, token: &str, life: u64) -> Vec<i64> {
    db.eval(&STEP, (name, companion(name)), (op, token, 600_000, life)).await.unwrap()
}

async fn outcome(db: &Client, name: &str, op: &str, token: &str) -> i64 {
    step(db, name, op, token, 600_000).await[0]
}

#[tokio::test]
async fn a_newcomer_cannot_barge_in_on_a_free_lock() {
    let (db, scope) = client().await;
    let name = scope.key("lock");
    db.set(&name, "foreign").await.unwrap();
    assert_eq!(step(&db, &name, "join", "lk1n:a:1", 600_000).await, [QUEUED, -1, 1, 0]);
    db.del(&name).await.unwrap();
    assert_eq!(outcome(&db, &name, "try", "lk1n:b:1").await, BUSY);
    assert_eq!(outcome(&db, &name, "poll", "lk1n:a:1").await, OWNER);
}

#[tokio::test]
async fn dead_waiters_are_skipped_together_and_never_come_back() {
    let (db, scope) = client().await;
    let name = scope.key("lock");
    assert_eq!(outcome(&db, &name, "try", "lk1n:holder:1").await, OWNER);
    for waiter in 0..20 {
        step(&db, &name, "join", &format!("lk1n:silent:{waiter}"), 0).await;
        outcome(&db, &name, "join", &format!("lk1p:unsubscribed:{waiter}")).await;
    }
    assert_eq!(outcome(&db, &name, "poll", "lk1n:silent:0").await, GONE);
    assert_eq!(outcome(&db, &name, "join", "lk1n:alive:1").await, QUEUED);
    assert_eq!(outcome(&db, &name, "release", "lk1n:holder:1").await, RELEASED);
    assert_eq!(owner(&db, &name).await.unwrap(), "lk1n:alive:1");
    assert_eq!(outcome(&db, &name, "poll", "lk1p:unsubscribed:0").await, GONE);
    assert_eq!(queued(&db, &name).await, 0);
}

#[tokio::test]
async fn a_skipped_waiter_is_sent_no_grant_on_any_node() {
    let (lab, db, _) = lab().await;
    // A pattern, like a subscriber on another node, gets messages without being counted.
    let mut overheard = db.psubscribe("*").await.unwrap();
    outcome(&db, NAME, "try", "lk1n:holder:1").await;
    outcome(&db, NAME, "join", "lk1p:elsewhere:1").await;
    outcome(&db, NAME, "release", "lk1n:holder:1").await;
    lab.run("PUBLISH end end").await;
    assert!(
        matches!(soon(overheard.next()).await, Some(Event::Message(first)) if first.channel() == b"end")
    );
    assert_eq!(owner(&db, NAME).await, None);
}

#[tokio::test]
async fn fences_rise_past_a_stamp_that_is_ahead_of_the_clock() {
    let ([db], name, _scope) = processes().await;
    let stamp = step(&db, &name, "try", "lk1n:a:1", 0).await[1] as u64;
    outcome(&db, &name, "release", "lk1n:a:1").await;
    assert!(matches!(db.ttl(companion(&name)).await.unwrap(), Ttl::Left(left) if left <= secs(10)));

    let ahead = stamp + 3_600_000_001;
    db.cmd::<()>("ZADD").key(companion(&name)).arg((ahead, "f")).await.unwrap();
    let guard = db.lock(&name).acquire().await.unwrap();
    assert_eq!(guard.fence(), (ahead + 1) * 64);
    assert!(
        matches!(db.ttl(companion(&name)).await.unwrap(), Ttl::Left(left) if left > secs(3500))
    );
}
