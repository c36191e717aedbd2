//! Sentinel and Cluster: primaries that fail or step down, and slots that move.

use super::*;
use crate::{
    cluster::{borrow, quick_to_fail_over},
    sentinel::Rig,
    support::eventually,
};
use redlatch::testing::Sentinel;

const KEY: &str = "jobs";

/// Adds three entries from `first` on, and lets `upheaval` happen while one is acknowledged, one is in
/// hand, one has been dropped, and the consumer is waiting for more.
async fn work_through(db: &Client, jobs: &mut Consumer, first: usize, upheaval: impl Future) {
    add(db, KEY, first..first + 3).await;
    let (done, in_hand, dropped) = (next(jobs).await, next(jobs).await, next(jobs).await);
    assert_eq!([&done, &in_hand, &dropped].map(|job| seen(job).0), [first, first + 1, first + 2]);
    let wait = db.cmd::<u64>("WAIT").arg((1, 0));
    assert_eq!(db.pipeline((done.ack(), wait)).await.unwrap(), ((), 1));

    let upheaval = async {
        upheaval.await;
        eventually("the stream is served", async || db.xlen(KEY).await.is_ok()).await;
        add(db, KEY, first + 3..first + 4).await;
    };
    let (fresh, ()) = tokio::join!(next(jobs), upheaval);
    assert_eq!(seen(&fresh).0, first + 3);
    assert!(in_hand.extend().await.unwrap());

    let (id, owner) = (dropped.id(), "another worker");
    drop(dropped);
    db.xclaim_ids(KEY, "g", owner, secs(0), id).idle(NEVER).await.unwrap();
    let mut heir = start(db.consumer(KEY, "g")).await;
    let again = next(&mut heir).await;
    assert_eq!(seen(&again), (first + 2, 2));
    db.transaction((in_hand.ack(), fresh.ack(), again.ack())).await.unwrap();
    assert_eq!(pending(db, KEY).await, 0);
}

async fn until_primary(db: &Client, port: u16) {
    eventually("the client follows", async || db.node_of(KEY).await.unwrap().port() == port).await;
}

#[tokio::test]
async fn it_follows_sentinel_from_a_killed_primary_and_from_a_deposed_one() {
    let builder = Sentinel::builder().sentinels(1).replicas(1).down_after(secs(1));
    let (mut killed, deposed) = tokio::join!(Rig::start(builder.clone()), Rig::start(builder));
    for (rig, is_killed) in [(&mut killed, true), (&mut { deposed }, false)] {
        let db = rig.connect("timeout=1m").await;
        let mut jobs = start(db.consumer(KEY, "g").claim_after(NEVER)).await;
        let upheaval = async {
            match is_killed {
                true => rig.deployment.servers_mut()[0].stop(),
                false => drop(rig.deployment.fail_over().await.unwrap()),
            }
            until_primary(&db, rig.deployment.servers()[1].addr().port()).await;
        };
        work_through(&db, &mut jobs, 0, upheaval).await;
    }
}

#[tokio::test]
async fn it_follows_a_cluster_through_a_planned_failover_and_a_killed_primary() {
    let mut rig = quick_to_fail_over().await;
    rig.cluster.move_slot(redlatch::testing::Cluster::slot_of(KEY), 0).await.unwrap();
    rig.cluster.settle().await.unwrap();
    let db = rig.connect("timeout=1m").await;
    let mut jobs = start(db.consumer(KEY, "g").claim_after(NEVER)).await;
    let planned = async {
        rig.cluster.fail_over(3).await.unwrap();
        // Redis 6.2 would leave the next XADD unanswered on the old primary.
        until_primary(&db, rig.cluster.servers()[3].addr().port()).await;
    };
    work_through(&db, &mut jobs, 0, planned).await;
    rig.cluster.settle().await.unwrap();
    work_through(&db, &mut jobs, 4, async { rig.cluster.servers_mut()[3].stop() }).await;
}

#[tokio::test]
async fn it_follows_its_slot() {
    let rig = borrow().await;
    let db = rig.connect("timeout=1m").await;
    let mut jobs = start(db.consumer(KEY, "g").claim_after(NEVER)).await;
    work_through(&db, &mut jobs, 0, rig.move_on(KEY)).await;
}

#[tokio::test]
async fn a_view_that_reads_from_replicas_consumes_on_the_primary() {
    let rig = Rig::start(Sentinel::builder().sentinels(1)).await;
    let db = rig.connect("").await;
    eventually("the replica is read", async || db.nodes().await.unwrap().len() == 2).await;
    add(&db, KEY, 0..1).await;
    let options = db.replica_reads().consumer(KEY, "g").name("worker");
    assert!(next(&mut start(options).await).await.extend().await.unwrap());
    assert_eq!(rig.servers[1].calls("xpending").await, 0);
}
