//! Many waiters and many locks.

use super::*;
use crate::support::{secs, soon};
use futures::future::try_join_all;

const MANY: usize = 10_000;

/// The shared connection and the lock connection; under RESP2, one more for grants.
fn most_links(lab: &Lab) -> usize {
    2 + usize::from(lab.url("").contains("protocol=2"))
}

#[tokio::test]
async fn ten_thousand_waiters_are_one_place_in_the_queue_on_one_connection() {
    let (lab, db, rival) = lab().await;
    let blocker = rival.lock(NAME).acquire().await.unwrap();
    let lock = db.with_timeout(secs(30)).lock(NAME);
    let waiters = (0..MANY)
        .map(|_| lock.acquire())
        .map(|acquire| tokio::spawn(async { acquire.await.unwrap().fence() }));
    let waiters: Vec<_> = waiters.collect();
    until_queued(&rival, NAME, 1).await;
    drop(blocker);
    let fences = soon(try_join_all(waiters)).await.unwrap();
    assert!(fences.is_sorted_by(|earlier, later| earlier < later));
    assert_eq!(lab.relay.total_links(), most_links(&lab));
}

#[tokio::test]
async fn ten_thousand_locks_are_held_at_once_on_one_connection() {
    let lab = Lab::start().await;
    let db = lab.connect(&format!("{NO_DELAY}&timeout=2m")).await;
    let locks = (0..MANY).map(|lock| db.lock(format!("lock:{lock}")).ttl(secs(600)).acquire());
    let guards = try_join_all(locks).await.unwrap();
    assert!(guards.iter().all(LockGuard::is_held));
    drop(guards);
    db.close().await;
    assert_eq!(lab.relay.total_links(), 2);
    let left: Vec<String> = lab.admin.cmd("KEYS").arg("lock:*[0-9]").await.unwrap();
    assert_eq!(left.len(), 0);
}
