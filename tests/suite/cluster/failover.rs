//! Primaries that die, freeze or step down.

use super::{own, quick_to_fail_over};
use crate::support::{Frozen, Writer, eventually, fails, ms, next_gap, secs, soon};
use futures::StreamExt;
use redlatch::{
    Commit, ErrorKind, Event, Raw, Subscription,
    testing::{Cluster, Server},
};
use std::assert_matches;
use tokio::time::timeout;

/// Publishes until a message arrives. While nodes disagree, there can be more than one gap.
async fn hears(stream: &mut Subscription, publish: Raw<'_, ()>) {
    eventually("a message arrives", async || {
        publish.clone().await.unwrap();
        matches!(timeout(ms(100), stream.next()).await, Ok(Some(Event::Message(_))))
    })
    .await;
}

#[tokio::test]
async fn with_a_primary_killed_no_write_runs_twice_and_other_shards_see_no_error() {
    let mut rig = quick_to_fail_over().await;
    let db = rig.connect("timeout=1m").await;
    let keys = [rig.key_on(0).await, rig.key_on(1).await, rig.key_on(2).await];
    let mut writers = Vec::new();
    for (number, key) in keys.iter().cycle().take(12).enumerate() {
        writers.push(Writer::start(&db, &format!("{key}{number}")).await);
    }
    let (mut news, mut watch) = (db.subscribe("news").await.unwrap(), db.watch());
    let mut sharded = db.ssubscribe(&keys[0]).await.ok();
    watch.read(db.get::<u64>(&keys[0])).await.unwrap();

    rig.cluster.servers_mut()[0].stop();
    let (read, written) = tokio::join!(db.get::<u64>(&keys[0]), async {
        next_gap(&mut news).await;
        db.incr(format!("{}n", keys[0])).await
    });
    assert_eq!((read.unwrap(), written.unwrap()), (None, 1));
    assert_matches!(watch.commit(db.incr(&keys[0])).await.unwrap(), Commit::Retry);
    for (number, writer) in writers.into_iter().enumerate() {
        if number % 3 > 0 {
            writer.finish_unharmed(&db).await;
        } else {
            let errors = writer.finish(&db).await.0.errors;
            assert!(errors.len() <= 1 && errors.iter().all(|it| it.may_have_run()), "{errors:?}");
        }
    }
    hears(&mut news, db.cmd("PUBLISH").arg(("news", "back"))).await;
    if let Some(sharded) = &mut sharded {
        next_gap(sharded).await;
        hears(sharded, db.cmd("SPUBLISH").key(&keys[0]).arg("back")).await;
    }
}

#[tokio::test]
async fn a_frozen_primary_is_left_long_before_its_socket_times_out() {
    let rig = quick_to_fail_over().await;
    let (db, key) = (rig.connect("timeout=10m").await, rig.key_on(0).await);
    let healthy = Writer::start(&db, &rig.key_on(1).await).await;
    db.pipeline((db.set(&key, 1), db.cmd::<()>("WAIT").arg((1, 0)))).await.unwrap();

    let _frozen = Frozen::new(rig.cluster.servers()[0]);
    let (read, written) = soon(async { tokio::join!(db.get::<u64>(&key), db.incr(&key)) }).await;
    assert_eq!(read.unwrap(), Some(1));
    assert!(fails(written, ErrorKind::Connection).may_have_run());
    assert_eq!(db.incr(&key).await.unwrap(), 2);
    healthy.finish_unharmed(&db).await;
}

#[tokio::test]
async fn a_lock_counts_on_a_replica_until_the_cluster_has_written_it_off() {
    let mut rig = quick_to_fail_over().await;
    let db = rig.connect("timeout=1m&lock_restart_delay=0s").await;
    let lock = db.lock(rig.key_on(0).await).timeout(secs(60));
    assert_eq!(lock.safeguards().await.unwrap().replicas, 1);
    rig.cluster.servers_mut()[3].stop();
    let _guard = lock.acquire().await.unwrap();
    assert!(rig.nodes[1].ask::<String>("CLUSTER NODES").await.contains("slave,fail"));
    assert_eq!(lock.safeguards().await.unwrap().replicas, 0);
}

#[tokio::test]
async fn a_planned_failover_goes_unnoticed() {
    let server = Server::builder().arg("cluster-node-timeout", 5000);
    let rig = own(Cluster::builder().replicas(1).server(server)).await;
    let (db, key) = (rig.connect("timeout=1m").await, rig.key_on(0).await);
    let (writer, list) = (Writer::start(&db, &key).await, format!("{key}list"));
    let fail_over = async {
        eventually("it blocks", async || rig.nodes[0].number("blocked_clients:").await == 1).await;
        rig.cluster.fail_over(3).await.unwrap();
        let promoted = rig.cluster.servers()[3].addr().port();
        eventually("the new owner is known", async || {
            db.node_of(&key).await.unwrap().port() == promoted
        })
        .await;
        db.rpush(&list, "job").await.unwrap();
    };
    let (popped, ()) = tokio::join!(db.blpop::<String, String>(&list, None), fail_over);
    // Redis 6.2 holds the writes that it has paused for seconds, and so they are given up.
    if rig.nodes[3].ask::<String>("INFO server").await.contains("redis_version:6.") {
        assert!(writer.finish(&db).await.0.errors.len() <= 1);
    } else {
        assert_eq!(popped.unwrap().unwrap().1, "job");
        writer.finish_unharmed(&db).await;
    }
}

#[tokio::test]
async fn a_cluster_that_is_down_is_waited_for_and_named() {
    let rig = own(Cluster::builder().primaries(1)).await;
    let db = rig.connect("timeout=1m").await;
    rig.nodes[0].run("CLUSTER DELSLOTS 0").await;
    eventually("a timeout has the cause", async || {
        db.with_timeout(ms(200))
            .get::<u64>("n")
            .await
            .is_err_and(|it| it.code() == Some("CLUSTERDOWN"))
    })
    .await;
    let before = rig.errors("CLUSTERDOWN").await;
    let repair = async {
        eventually("it is refused", async || rig.errors("CLUSTERDOWN").await > before).await;
        rig.nodes[0].run("CLUSTER ADDSLOTS 0").await;
    };
    assert_eq!(tokio::join!(db.incr("n"), repair).0.unwrap(), 1);
}

#[tokio::test]
async fn a_command_for_every_primary_follows_a_failover_that_is_news_to_the_client() {
    let rig = own(Cluster::builder().replicas(1)).await;
    let (db, key) = (rig.connect("timeout=1m").await, rig.key_on(0).await);
    db.set(&key, 1).await.unwrap();
    rig.cluster.fail_over(3).await.unwrap();
    let is_demoted = async || rig.nodes[0].ask::<String>("INFO").await.contains("role:slave");
    eventually("the old primary is a replica", is_demoted).await;
    db.flushall().await.unwrap();
    assert!(!db.exists(&key).await.unwrap());
}
