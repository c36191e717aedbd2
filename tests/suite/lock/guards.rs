//! Acquiring, releasing, and what a guard says.

use super::*;
use crate::support::{fails, ms, secs, soon};
use redlatch::{ErrorKind, Ttl};
use std::{assert_matches, time::Duration};

#[tokio::test]
async fn leaving_the_scope_releases_and_a_timeout_ends_the_wait() {
    let ([db, other], name, _scope) = processes().await;
    {
        let guard = db.lock(&name).acquire().await.unwrap();
        assert!(guard.is_held());
        assert_matches!(db.ttl(&name).await.unwrap(), Ttl::Left(left) if left <= secs(10));
        for rival in [&db, &other] {
            let error =
                fails(rival.lock(&name).timeout(ms(50)).acquire().await, ErrorKind::Timeout);
            assert!(!error.may_have_run());
            assert!(rival.lock(&name).try_acquire().await.unwrap().is_none());
        }
    }
    soon(other.lock(&name).acquire()).await.unwrap().release().await.unwrap();
    db.lock(&name).timeout(secs(30)).acquire().await.unwrap().release().await.unwrap();
    assert_eq!((owner(&db, &name).await, queued(&db, &name).await), (None, 0));
}

#[tokio::test]
async fn a_lock_can_be_tried_again_right_after_a_drop() {
    let ([db], name, _scope) = processes().await;
    for _ in 0..100 {
        drop(db.lock(&name).try_acquire().await.unwrap().expect("the release goes first"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn holders_never_overlap_and_fences_rise() {
    let (clients, name, scope) = processes::<3>().await;
    let tasks = clients.iter().cycle().take(12).map(|db| {
        let (db, lock, [count, fences]) =
            (db.clone(), db.lock(&name), scope.keys(["count", "fences"]));
        tokio::spawn(async move {
            for _ in 0..15 {
                let guard = soon(lock.acquire()).await.unwrap();
                let seen: u64 = db.get(&count).await.unwrap().unwrap_or(0);
                db.pipeline((db.set(&count, seen + 1), db.rpush(&fences, guard.fence())))
                    .await
                    .unwrap();
            }
        })
    });
    futures::future::try_join_all(tasks).await.unwrap();
    assert_eq!(clients[0].get(scope.key("count")).await.unwrap(), Some(180));
    let fences: Vec<u64> = clients[0].lrange(scope.key("fences"), 0, -1).await.unwrap();
    assert!(fences.is_sorted_by(|earlier, later| earlier < later));
}

#[tokio::test]
async fn run_drops_its_work_when_the_lock_is_lost() {
    let ([db], name, _scope) = processes().await;
    let guard = db.lock(&name).ttl(secs(1)).acquire().await.unwrap();
    assert_eq!(guard.run(async { 7 }).await.unwrap(), 7);
    let (alive, dropped) = tokio::sync::oneshot::channel::<()>();
    let work = async {
        let _alive = alive;
        db.del(&name).await.unwrap();
        std::future::pending::<()>().await;
    };
    assert!(fails(soon(guard.run(work)).await, ErrorKind::LockLost).may_have_run());
    assert!(dropped.await.is_err() && !guard.is_held());
    assert_eq!(owner(&db, &name).await, None, "renewal never recreates the key");
    let unstarted = guard.run(async { panic!("work began without the lock") }).await;
    assert!(!fails::<()>(unstarted, ErrorKind::LockLost).may_have_run());
}

#[tokio::test]
async fn any_name_works_and_what_cannot_is_refused() {
    let ([db], name, _scope) = processes().await;
    let binary = [name.as_bytes(), b" \r\n\xff\0'\"]]"].concat();
    db.lock(binary).acquire().await.unwrap().release().await.unwrap();
    for lock in [
        db.lock(companion(&name)),
        db.lock(&name).ttl(Duration::ZERO),
        db.lock(&name).ttl(Duration::MAX),
        db.lock(&name).turn(0),
        db.lock(&name).turn(65),
    ] {
        fails(lock.acquire().await, ErrorKind::Usage);
    }
    drop(
        soon(db.lock(&name).timeout(Duration::MAX).ttl(Duration::from_micros(500)).acquire())
            .await
            .unwrap(),
    );
}

#[tokio::test]
async fn close_sends_pending_releases_and_ends_waiters_and_guards() {
    let ([db, other], name, scope) = processes().await;
    let _blocker = other.lock(&name).acquire().await.unwrap();
    let waiter = queue_up(db.lock(&name), &other, &name).await;
    let alive = db.lock(scope.key("alive")).acquire().await.unwrap();
    drop(db.lock(scope.key("dropped")).acquire().await.unwrap());
    soon(db.close()).await;
    assert_eq!(
        (owner(&other, &scope.key("dropped")).await, queued(&other, &name).await),
        (None, 0)
    );
    fails(waiter.await.unwrap(), ErrorKind::Closed);
    assert!(!alive.is_held());
    assert!(owner(&other, &scope.key("alive")).await.is_some(), "its holder may still be at work");
    fails(db.lock(&name).acquire().await, ErrorKind::Closed);
}

#[tokio::test]
async fn a_guard_keeps_its_client_alive_and_no_longer() {
    let (lab, db, rival) = lab().await;
    let blocker = rival.lock(NAME).acquire().await.unwrap();
    let waiter = queue_up(db.lock(NAME), &rival, NAME).await;
    drop((db, blocker));
    let guard = granted(waiter).await;
    guard.commit(()).await.unwrap();
    std::thread::spawn(move || drop(guard)).join().unwrap();
    lab.until_open(0).await;
    assert_eq!(owner(&rival, NAME).await, None);
}
