//! A cursor means nothing to another server process.

use crate::{cluster::borrow, support::Lab};
use futures::{Stream, StreamExt, TryStreamExt};
use redlatch::{Result, testing::Cluster};
use std::collections::HashSet;

const MEMBERS: usize = 2000;

/// How many different items a scan yields if `event` comes halfway, and how many in all.
async fn count_across(
    mut scan: impl Stream<Item = Result<String>> + Unpin,
    event: impl Future<Output = ()>,
) -> (usize, usize) {
    let mut items: Vec<_> = scan.by_ref().take(MEMBERS / 2).try_collect().await.unwrap();
    event.await;
    items.extend(scan.try_collect::<Vec<_>>().await.unwrap());
    (HashSet::<_>::from_iter(&items).len(), items.len())
}

#[tokio::test]
async fn a_scan_starts_over_after_a_restart_with_or_without_info() {
    let mut lab = Lab::start().await;
    lab.admin.mset(Vec::from_iter((0..MEMBERS).map(|n| (n, n)))).await.unwrap();
    lab.run("SAVE").await;
    for (settings, rule) in [("", "+info"), ("", "-info"), ("minimal_handshake=true", "+info")] {
        lab.run(&format!("ACL SETUSER default {rule}")).await;
        let scan = lab.connect(settings).await.scan_keys().page_size(100);
        let restart = async { lab.server.restart().await.unwrap() };
        assert_eq!(count_across(scan, restart).await.0, MEMBERS, "{settings} {rule}");
    }
}

#[tokio::test]
async fn a_scan_goes_on_where_it_was_after_a_cut() {
    let lab = Lab::start().await;
    lab.admin.sadd("set", Vec::from_iter(0..MEMBERS)).await.unwrap();
    let scan = lab.connect("").await.sscan("set").page_size(100);
    assert_eq!(count_across(scan, async { lab.relay.cut() }).await, (MEMBERS, MEMBERS));
}

#[tokio::test]
async fn a_scan_starts_over_when_its_key_moves_ahead_of_the_slot() {
    let rig = borrow().await;
    let (db, key) = (rig.connect("").await, rig.key_on(0).await);
    db.sadd(&key, Vec::from_iter(0..MEMBERS)).await.unwrap();
    let moving = rig.cluster.begin_move(Cluster::slot_of(&key), 1).await.unwrap();
    let event = async { moving.move_key(&key).await.unwrap() };
    let (found, _) = count_across(db.sscan(&key).page_size(100), event).await;
    moving.finish().await.unwrap();
    assert_eq!(found, MEMBERS);
}
