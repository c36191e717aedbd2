//! The view that reads from replicas.

use crate::{
    cluster::{self, fill, keys},
    sentinel,
    support::{self, Frozen, Probe, Writer, eventually, ms},
};
use futures::StreamExt;
use redlatch::{Client, testing::Sentinel};

/// Checks who serves what, for one shard's primary and replica.
async fn splits_reads_from_writes(db: &Client, key: &str, primary: &Probe, replica: &Probe) {
    let view = db.replica_reads();
    let reads = async || (primary.calls("get").await, replica.calls("get").await);
    let written =
        view.pipeline((view.set(key, 1), view.get::<u64>(key), view.cmd("WAIT").arg((1, 0))));
    assert_eq!(written.await.unwrap(), ((), Some(1), 1));
    assert_eq!(reads().await, (1, 0), "a batch reads its own writes");

    assert_eq!(view.get::<u64>(key).await.unwrap(), Some(1));
    assert_eq!(view.transaction(view.get::<u64>(key)).await.unwrap(), Some(1));
    assert_eq!(view.dedicated().get::<u64>(key).await.unwrap(), Some(1));
    assert_eq!(reads().await, (1, 3));

    db.get::<u64>(key).await.unwrap();
    let doubled = view.check_and_set(view.get::<i64>(key), |n| Some(view.incrby(key, n?)));
    assert_eq!(doubled.await.unwrap(), Some(2));
    assert_eq!(reads().await, (3, 3), "WATCH and the client itself use the primary");

    let lock = view.lock(format!("{key}lock"));
    let guard = lock.acquire().await.unwrap();
    assert!(primary.calls("wait").await > 1, "a lock waits for the replica");
    guard.release().await.unwrap();
    assert_eq!(replica.errors("READONLY").await + replica.errors("MOVED").await, 0);
}

#[tokio::test]
async fn in_a_cluster_reads_go_to_the_replicas_of_their_shards() {
    let rig = cluster::borrow().await;
    let db = rig.connect("lock_restart_delay=0s").await;
    splits_reads_from_writes(&db, &rig.key_on(0).await, &rig.nodes[0], &rig.nodes[3]).await;

    let (view, keys) = (db.replica_reads(), keys(100));
    fill(&db, &keys).await;
    let expected: Vec<_> = (0..100).map(Some).collect();
    eventually("all is replicated", async || view.mget::<u64>(&keys).await.unwrap() == expected)
        .await;
    assert_eq!(view.scan::<String>("key:*").count().await, 100);
    for primary in &rig.nodes[..3] {
        assert_eq!(primary.calls("mget").await + primary.calls("scan").await, 0);
    }

    rig.move_on(&keys[7]).await;
    eventually("it is followed", async || view.get::<u64>(&keys[7]).await.unwrap() == Some(7))
        .await;
}

#[tokio::test]
async fn a_frozen_replica_holds_up_no_shard_and_is_avoided_until_it_answers_again() {
    let rig = cluster::borrow().await;
    let (db, key) = (rig.connect("timeout=1m").await, rig.key_on(0).await);
    let (view, replica) = (db.replica_reads().with_timeout(ms(200)), &rig.nodes[3]);
    let is_served = async || {
        let before = replica.calls("get").await;
        view.get::<u64>(&key).await.is_ok() && replica.calls("get").await > before
    };
    eventually("the replica is read", is_served).await;

    let logs = [rig.key_on(0).await, rig.key_on(1).await, rig.key_on(2).await];
    let frozen = Frozen::new(rig.cluster.servers()[3]);
    for log in &logs {
        Writer::start(&db, log).await.finish_unharmed(&db).await;
    }
    eventually("the primary steps in", async || view.get::<u64>(&key).await.is_ok()).await;
    drop(frozen);
    eventually("the replica is read again", is_served).await;
}

#[tokio::test]
async fn under_sentinel_reads_go_to_the_replica_for_as_long_as_it_lives() {
    let mut rig = sentinel::Rig::start(Sentinel::builder().sentinels(1)).await;
    let db = rig.connect("lock_restart_delay=0s").await;
    splits_reads_from_writes(&db, "n", &rig.servers[0], &rig.servers[1]).await;
    rig.deployment.servers_mut()[1].stop();
    for _ in 0..3 {
        assert_eq!(db.replica_reads().get::<u64>("n").await.unwrap(), Some(2));
    }
}

#[tokio::test]
async fn the_view_works_on_any_deployment() {
    let (db, scope) = support::client().await;
    let (view, key) = (db.replica_reads(), scope.key("n"));
    view.set(&key, 1).await.unwrap();
    eventually("it is read", async || view.get::<u64>(&key).await.unwrap() == Some(1)).await;
    let primary = db.node_of(&key).await.unwrap();
    assert!(primary.is_primary() && db.nodes().await.unwrap().contains(&primary));
    assert_eq!(db.on_node(&primary).incr(&key).await.unwrap(), 2);
}
