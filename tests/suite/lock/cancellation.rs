//! Callers that go away, and replies that do.

use super::*;
use crate::support::{fails, ms, poll_once, secs, soon};
use redlatch::{ErrorKind, testing::Direction};

#[tokio::test]
async fn an_acquire_cancelled_after_it_ran_is_taken_back() {
    let (lab, db, rival) = lab().await;
    lab.relay.hold_replies_after(op("try"));
    let acquire = poll_once(db.lock(NAME).ttl(secs(600)).acquire()).await;
    eventually("the server has granted it", async || owner(&rival, NAME).await.is_some()).await;
    drop(acquire);
    lab.relay.release();
    until_free(&rival, NAME).await;
}

#[tokio::test]
async fn a_cancel_does_not_overtake_its_own_acquire() {
    let (lab, db, rival) = lab().await;
    db.lock(NAME).acquire().await.unwrap().release().await.unwrap();
    // The acquire is refused once and sent again, behind anything that did not wait for it.
    lab.run("SCRIPT FLUSH").await;
    lab.relay.record();
    lab.relay.hold_replies_after(op("try"));
    let acquire = poll_once(db.lock(NAME).ttl(secs(600)).acquire()).await;
    lab.until_sent(&op("try")).await;
    drop(acquire);
    db.ping().await.unwrap();
    assert_eq!(lab.relay.times_sent(op("release")), 0);
    lab.relay.release();
    soon(db.close()).await;
    assert_eq!(owner(&rival, NAME).await, None);
}

#[tokio::test]
async fn an_acquire_whose_reply_is_lost_finds_its_own_token() {
    let (lab, db, _) = lab().await;
    lab.relay.record();
    lab.relay.cut_before_reply(op("try"));
    let guard = db.lock(NAME).ttl(secs(600)).try_acquire().await.unwrap().expect("it was granted");
    assert_eq!(lab.relay.times_sent(op("try")), 1);
    lab.relay.cut_before_reply(op("release"));
    guard.release().await.unwrap();
}

#[tokio::test]
async fn a_cancel_that_crosses_the_grant_hands_the_lock_on() {
    let (lab, db, rival) = lab().await;
    let blocker = rival.lock(NAME).acquire().await.unwrap();
    let waiter = queue_up(db.lock(NAME), &rival, NAME).await;
    lab.relay.hold(Direction::Replies);
    blocker.release().await.unwrap();
    assert!(owner(&rival, NAME).await.is_some());
    lab.relay.record();
    waiter.abort();
    assert!(waiter.await.is_err());
    lab.relay.release();
    soon(db.close()).await;
    assert_eq!((owner(&rival, NAME).await, queued(&rival, NAME).await), (None, 0));
}

#[tokio::test]
async fn tasks_aborted_at_random_points_leave_nothing() {
    let (clients, name, scope) = processes::<3>().await;
    let mut rng = fastrand::Rng::with_seed(7);
    for _ in 0..60 {
        let tasks = clients.iter().cycle().take(6).map(|db| {
            let (db, lock, key) = (db.clone(), db.lock(&name).ttl(secs(600)), scope.key("k"));
            tokio::spawn(async move {
                loop {
                    let guard = lock.acquire().await.unwrap();
                    db.incr(&key).await.unwrap();
                    guard.commit(db.incr(&key)).await.unwrap();
                    guard.release().await.unwrap();
                }
            })
        });
        for task in tasks.collect::<Vec<_>>() {
            for _ in 0..rng.u8(0..3) {
                clients[0].ping().await.unwrap();
            }
            task.abort();
            assert!(task.await.unwrap_err().is_cancelled());
        }
    }
    futures::future::join_all(clients.iter().map(Client::close)).await;
    let db = scope.connect("").await;
    assert_eq!((owner(&db, &name).await, queued(&db, &name).await), (None, 0));
}

/// A guard whose cancelled write is stuck on its way, while the lock's own connection works.
async fn guard_with_a_write_under_way(lab: &Lab, db: &Client) -> LockGuard {
    lab.relay.freeze();
    let guard = db.lock(NAME).ttl(secs(600)).acquire().await.unwrap();
    assert!(tokio::time::timeout(ms(20), db.set("{app}:k", "late")).await.is_err());
    guard
}

#[tokio::test]
async fn a_release_waits_for_the_holders_cancelled_write() {
    let (lab, db, rival) = lab().await;
    let guard = guard_with_a_write_under_way(&lab, &db).await;
    let local = tokio::spawn(db.lock(NAME).ttl(secs(600)).acquire());
    tokio::task::yield_now().await;
    drop(guard);
    until_queued(&rival, NAME, 1).await;
    assert!(!local.is_finished());
    lab.relay.release();
    let _next = granted(local).await;
    assert_eq!(rival.get("{app}:k").await.unwrap(), Some("late".to_owned()));
}

#[tokio::test]
async fn a_lease_is_left_to_run_out_if_a_cancelled_write_is_never_answered() {
    let (lab, db, rival) = lab().await;
    let guard = guard_with_a_write_under_way(&lab, &db).await;
    let release = poll_once(guard.release()).await;
    lab.relay.cut();
    fails(soon(release).await, ErrorKind::Connection);
    soon(db.close()).await;
    assert!(owner(&rival, NAME).await.is_some());
}

#[tokio::test]
async fn a_cancelled_commit_ends_the_turn() {
    let (lab, db, rival) = lab().await;
    let guard = db.lock(NAME).acquire().await.unwrap();
    let token = owner(&rival, NAME).await;
    let local = poll_once(db.lock(NAME).acquire()).await;
    lab.relay.hold(Direction::Requests);
    drop(poll_once(guard.commit(db.incr("{app}:n"))).await);
    drop(guard);
    lab.relay.release();
    let _next = soon(local).await.unwrap();
    assert_ne!(owner(&rival, NAME).await, token);
}

#[tokio::test]
async fn guards_in_a_task_that_a_stopped_runtime_refuses_are_released() {
    let ([db], _, scope) = processes().await;
    let locks = scope.keys(["a", "b"]).map(|name| db.lock(name));
    let guards = (locks[0].acquire().await.unwrap(), locks[1].acquire().await.unwrap());
    let other = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let stopped = other.handle().clone();
    other.shutdown_background();
    let refused = {
        let _entered = stopped.enter();
        tokio::spawn(async move { drop(guards) })
    };
    assert!(refused.await.unwrap_err().is_cancelled());
    for lock in locks {
        assert!(lock.try_acquire().await.unwrap().is_some());
    }
}
