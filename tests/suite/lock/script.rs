//! The server's side of the protocol, called as a client in another language would.

use super::*;
use crate::support::{client, secs, soon};
use Step::*;
use futures::StreamExt;
use redlatch::{Event, FromReply, Reply, Script, Ttl};
use std::assert_matches;

static STEP: Script = Script::new(include_str!("../../../src/lock/step.lua"));
#[derive(Debug, PartialEq)]
enum Step {
    Gone,
    Busy,
    Released,
    Owner(u64),
    /// The holder's PTTL, whether it is foreign, and how many are ahead.
    Queued(i64, bool, u32),
}

impl FromReply for Step {
    fn from_reply(reply: Reply<'_>) -> Result<Self> {
        Ok(match reply.bytes() {
            Ok(b"0") => Gone,
            Ok(b"2") => Busy,
            Ok(b"3") => Released,
            Ok(_) => Owner(reply.parse()?),
            Err(_) => reply.parse().map(|(ttl, foreign, ahead)| Queued(ttl, foreign, ahead))?,
        })
    }
}

/// `life` is that of a place in the queue, in ms.
async fn step(db: &Client, name: &str, op: &str, token: &str, life: u64) -> Step {
    db.eval(&STEP, (name, companion(name)), (op, token, 600_000, life)).await.unwrap()
}

async fn outcome(db: &Client, name: &str, op: &str, token: &str) -> Step {
    step(db, name, op, token, 600_000).await
}

#[tokio::test]
async fn a_newcomer_cannot_barge_in_on_a_free_lock() {
    let (db, scope) = client().await;
    let name = scope.key("lock");
    db.set(&name, "foreign").await.unwrap();
    assert_eq!(step(&db, &name, "join", "lk1n:a:1", 600_000).await, Queued(-1, true, 0));
    db.del(&name).await.unwrap();
    assert_eq!(outcome(&db, &name, "try", "lk1n:b:1").await, Busy);
    assert_matches!(outcome(&db, &name, "poll", "lk1n:a:1").await, Owner(_));
}

#[tokio::test]
async fn dead_waiters_are_skipped_together_and_never_come_back() {
    let (db, scope) = client().await;
    let name = scope.key("lock");
    assert_matches!(outcome(&db, &name, "try", "lk1n:holder:1").await, Owner(_));
    for waiter in 0..20 {
        step(&db, &name, "join", &format!("lk1n:silent:{waiter}"), 0).await;
        outcome(&db, &name, "join", &format!("lk1p:unsubscribed:{waiter}")).await;
    }
    assert_eq!(outcome(&db, &name, "poll", "lk1n:silent:0").await, Gone);
    assert_matches!(outcome(&db, &name, "join", "lk1n:alive:1").await, Queued(..));
    assert_eq!(outcome(&db, &name, "release", "lk1n:holder:1").await, Released);
    assert_eq!(owner(&db, &name).await.unwrap(), "lk1n:alive:1");
    assert_eq!(outcome(&db, &name, "poll", "lk1p:unsubscribed:0").await, Gone);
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
    let Owner(stamp) = step(&db, &name, "try", "lk1n:a:1", 0).await else { panic!("not free") };
    outcome(&db, &name, "release", "lk1n:a:1").await;
    assert_matches!(db.ttl(companion(&name)).await.unwrap(), Ttl::Left(left) if left <= secs(10));

    let ahead = stamp + 3_600_000_001;
    db.cmd::<()>("ZADD").key(companion(&name)).arg((ahead, "f")).await.unwrap();
    let guard = db.lock(&name).acquire().await.unwrap();
    assert_eq!(guard.fence(), (ahead + 1) * 64);
    assert!(
        matches!(db.ttl(companion(&name)).await.unwrap(), Ttl::Left(left) if left > secs(3500))
    );
}

#[tokio::test]
async fn the_companion_always_expires_and_outlasts_every_place_in_its_queue() {
    let (db, scope) = client().await;
    let name = scope.key("lock");
    let lasts = async || matches!(db.ttl(companion(&name)).await.unwrap(), Ttl::Left(left) if left > secs(3));
    db.set(&name, "foreign").await.unwrap();
    outcome(&db, &name, "join", "lk1n:a:1").await;
    assert!(lasts().await);
    db.del(&name).await.unwrap();
    for (op, token) in [("poll", "a:1"), ("join", "b:1"), ("release", "a:1"), ("poll", "b:1")] {
        outcome(&db, &name, op, &format!("lk1n:{token}")).await;
        assert!(op == "release" || lasts().await, "after {op} {token}");
    }
    // As if the last stamp were old.
    db.cmd::<()>("ZADD").key(companion(&name)).arg((1, "f")).await.unwrap();
    db.expire(companion(&name), secs(2)).await.unwrap();
    outcome(&db, &name, "join", "lk1n:c:1").await;
    assert!(lasts().await);
}
