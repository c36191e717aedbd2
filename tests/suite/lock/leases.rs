//! Renewal, expiry, and telling a holder that its lock is gone.

use super::*;
use crate::support::{fails, ms, poll_once, secs, soon};
use redlatch::{ErrorKind, Ttl, testing::Direction};
use std::{assert_matches, time::Instant};

#[tokio::test]
async fn a_guard_is_renewed_past_its_ttl() {
    let ([db], name, _scope) = processes().await;
    let guard = db.lock(&name).ttl(ms(1500)).acquire().await.unwrap();
    guard.run(tokio::time::sleep(secs(2))).await.unwrap();
    guard.release().await.unwrap();
}

#[tokio::test]
async fn an_expired_holder_is_told_and_leaves_the_next_holder_alone() {
    let ([db, other], name, _scope) = processes().await;
    for next in [&other, &db] {
        let expired = db.lock(&name).ttl(ms(200)).renew(false).acquire().await.unwrap();
        let guard = soon(next.lock(&name).acquire()).await.unwrap();
        assert!(!expired.is_held() && guard.fence() > expired.fence());
        fails(expired.release().await, ErrorKind::LockLost);
        guard.release().await.unwrap();
    }
}

#[tokio::test]
async fn a_holder_in_a_silent_partition_is_told_before_anyone_else_is_granted() {
    let (lab, db, rival) = lab().await;
    let guard = db.lock(NAME).ttl(ms(600)).acquire().await.unwrap();
    let mut lost = poll_once(guard.lost()).await;
    lab.relay.hold(Direction::Requests);
    let next = soon(rival.lock(NAME).acquire()).await.unwrap();
    assert!(futures::poll!(&mut lost).is_ready() && !guard.is_held());
    lab.relay.release();
    fails(guard.commit(db.set("{app}:k", 1)).await, ErrorKind::LockLost);
    next.release().await.unwrap();
}

#[tokio::test]
async fn a_renewal_that_is_answered_too_late_does_not_revive_the_guard() {
    let (lab, db, _) = lab().await;
    lab.relay.hold_replies_after(op("renew"));
    let guard = db.lock(NAME).ttl(ms(600)).acquire().await.unwrap();
    soon(guard.lost()).await;
    lab.relay.release();
    drop(db.lock("same connection").acquire().await.unwrap());
    assert!(!guard.is_held());
}

#[tokio::test]
async fn a_guard_survives_a_cut_connection() {
    let (lab, db, _) = lab().await;
    let guard = db.lock(NAME).ttl(secs(60)).acquire().await.unwrap();
    lab.relay.record();
    lab.relay.cut();
    lab.until_sent(&op("renew")).await;
    guard.release().await.unwrap();
}

#[tokio::test]
async fn a_grant_that_arrives_after_its_lease_is_never_a_guard() {
    let (lab, db, _) = lab().await;
    drop(db.lock("connect").acquire().await.unwrap());
    lab.relay.delay_only(Direction::Replies, ms(300));
    let lock = db.with_timeout(secs(1)).lock(NAME).ttl(ms(200));
    fails(soon(lock.try_acquire()).await, ErrorKind::Timeout);
    fails(soon(lock.acquire()).await, ErrorKind::Timeout);
}

#[tokio::test]
async fn a_lease_won_after_a_wait_is_whole_and_ends_before_the_key() {
    let ([db, other], name, _scope) = processes().await;
    let blocker = other.lock(&name).acquire().await.unwrap();
    let waiter = queue_up(db.lock(&name).ttl(secs(60)).renew(false), &other, &name).await;
    blocker.release().await.unwrap();
    let guard = granted(waiter).await;
    assert_matches!(db.ttl(&name).await.unwrap(), Ttl::Left(left) if left > secs(30));
    guard.release().await.unwrap();

    let guard = db.lock(&name).ttl(ms(300)).renew(false).acquire().await.unwrap();
    until_free(&db, &name).await;
    assert!(!guard.is_held());
}

#[tokio::test]
async fn a_future_that_is_never_polled_again_does_not_keep_the_lock() {
    let ([db, other], name, _scope) = processes().await;
    let parked = poll_once(db.lock(&name).ttl(ms(500)).acquire()).await;
    eventually("it is granted", async || owner(&db, &name).await.is_some()).await;
    let guard = soon(other.lock(&name).acquire()).await.unwrap();
    let fence = guard.fence();
    guard.release().await.unwrap();
    assert!(soon(parked).await.unwrap().fence() > fence);
}

#[tokio::test]
async fn a_wait_without_a_timeout_outlasts_holders_but_not_a_dead_server() {
    let (mut lab, db, rival) = lab().await;
    let _blocker = rival.lock(NAME).acquire().await.unwrap();
    let waiter = queue_up(db.with_timeout(secs(1)).lock(NAME), &rival, NAME).await;
    tokio::time::sleep(ms(1500)).await;
    assert!(!waiter.is_finished());
    let stopped = Instant::now();
    lab.server.stop();
    let error = fails(soon(waiter).await.unwrap(), ErrorKind::Timeout);
    assert!(
        stopped.elapsed() >= ms(500) && error.find_cause::<redlatch::Error>().is_some(),
        "{error}"
    );
}
