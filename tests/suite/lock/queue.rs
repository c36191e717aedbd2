//! Waiting for other processes.

use super::*;
use crate::support::{ms, poll_once, secs, soon};
use redlatch::testing::Direction;
use std::time::Instant;

#[tokio::test]
async fn processes_are_served_in_the_order_they_came() {
    let ([first, rest @ ..], name, _scope) = processes::<6>().await;
    let mut guard = first.lock(&name).acquire().await.unwrap();
    let mut waiters = Vec::new();
    for db in &rest {
        waiters.push(queue_up(db.lock(&name), &first, &name).await);
    }
    for waiter in waiters {
        guard.release().await.unwrap();
        assert!(first.lock(&name).try_acquire().await.unwrap().is_none());
        guard = granted(waiter).await;
    }
}

#[tokio::test]
async fn a_waiter_sends_only_heartbeats_and_is_woken_by_a_push() {
    let (lab, db, rival) = lab().await;
    let blocker = rival.lock(NAME).acquire().await.unwrap();
    let began = Instant::now();
    lab.relay.record();
    let waiter = queue_up(db.lock(NAME), &rival, NAME).await;
    tokio::time::sleep(ms(300)).await;
    blocker.release().await.unwrap();
    granted(waiter).await.release().await.unwrap();
    // Under RESP2 the push is a hint, and one more request claims the grant.
    let claims = u64::from(lab.url("").contains("protocol=2"));
    assert!(lab.relay.times_sent(op("poll")) as u64 <= began.elapsed().as_secs() + claims);
    assert_eq!(lab.calls("publish").await, 1);
}

#[tokio::test]
async fn tasks_of_one_process_take_the_lock_in_order_and_let_other_processes_in() {
    let ([db, other], name, _scope) = processes().await;
    let guard = db.lock(&name).acquire().await.unwrap();
    let outsider = queue_up(other.lock(&name), &db, &name).await;
    let mut locals = Vec::new();
    for _ in 0..100 {
        let lock = db.lock(&name);
        locals.push(poll_once(async move { lock.acquire().await.unwrap().fence() }).await);
    }
    drop(guard);
    let outsider = async { granted(outsider).await.fence() };
    let (fences, outsider) =
        soon(futures::future::join(futures::future::join_all(locals), outsider)).await;
    assert!(fences.is_sorted() && outsider < fences[63]);
}

#[tokio::test]
async fn tasks_of_one_process_pass_the_lock_without_the_server_unless_told_not_to() {
    let ([db], name, _scope) = processes().await;
    // A pass keeps the server's stamp, and a stall of 10 ms prevents it.
    let passes = async |lock: Lock| {
        let guard = lock.acquire().await.unwrap();
        let (next, fence) = (poll_once(lock.acquire()).await, guard.fence());
        guard.release().await.unwrap();
        next.await.unwrap().fence() == fence + 1
    };
    eventually("the lock is passed", async || passes(db.lock(&name)).await).await;
    assert!(!passes(db.lock(&name).turn(1)).await);
}

#[tokio::test]
async fn a_release_between_busy_and_subscribing_is_not_missed() {
    let (lab, db, rival) = lab().await;
    let blocker = rival.lock(NAME).acquire().await.unwrap();
    lab.relay.record();
    lab.relay.hold_replies_after("SUBSCRIBE");
    let waiter = tokio::spawn(db.lock(NAME).acquire());
    lab.until_sent("SUBSCRIBE").await;
    blocker.release().await.unwrap();
    lab.relay.release();
    let _guard = granted(waiter).await;
    assert_eq!(lab.relay.times_sent(op("poll")), 0);
}

#[tokio::test]
async fn a_push_that_arrives_after_its_grant_has_expired_gives_no_guard() {
    let (lab, db, rival) = lab().await;
    let blocker = rival.lock(NAME).acquire().await.unwrap();
    let waiter = queue_up(db.lock(NAME).ttl(secs(1)), &rival, NAME).await;
    lab.relay.hold(Direction::Replies);
    blocker.release().await.unwrap();
    let blocker = soon(rival.lock(NAME).acquire()).await.unwrap();
    lab.relay.release();
    until_queued(&rival, NAME, 1).await;
    assert!(!waiter.is_finished());
    let fence = blocker.fence();
    drop(blocker);
    assert!(granted(waiter).await.fence() > fence);
}

#[tokio::test]
async fn a_waiter_whose_connection_is_cut_subscribes_again() {
    let (lab, db, rival) = lab().await;
    let blocker = rival.lock(NAME).acquire().await.unwrap();
    let waiter = queue_up(db.lock(NAME), &rival, NAME).await;
    lab.relay.record();
    lab.relay.cut();
    lab.until_sent(&op("poll")).await;
    assert_eq!(lab.relay.times_sent("SUBSCRIBE"), 1);
    drop(blocker);
    drop(granted(waiter).await);
}

#[tokio::test]
async fn a_foreign_holder_that_publishes_nothing_is_waited_for() {
    let ([db], name, _scope) = processes().await;
    db.hset(&name, ("a Redisson lock", 1)).await.unwrap();
    assert!(db.lock(&name).try_acquire().await.unwrap().is_none());
    let waiter = queue_up(db.lock(&name), &db, &name).await;
    db.del(&name).await.unwrap();
    let guard = granted(waiter).await;
    assert!(!db.set(&name, "foreign").nx().await.unwrap());
    guard.release().await.unwrap();

    assert!(db.set(&name, "crashed").ttl(ms(200)).nx().await.unwrap());
    drop(soon(db.lock(&name).acquire()).await.unwrap());
}
