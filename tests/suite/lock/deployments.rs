//! Sentinel and Cluster: slots that move, and primaries and replicas that fail.

use super::{
    processes::{Workers, work_if_worker},
    *,
};
use crate::{
    cluster::borrow,
    support::{Probe, fails, ms, secs, soon, with_settings},
};
use redlatch::{
    ErrorKind,
    testing::{Cluster, Sentinel, Server},
};

async fn connect(url: &str) -> Client {
    Client::connect(with_settings(url, NO_DELAY)).await.unwrap()
}

async fn until_replicas(lock: &Lock, replicas: usize) {
    let counted = async || lock.safeguards().await.is_ok_and(|found| found.replicas == replicas);
    eventually(&format!("{replicas} replicas count"), counted).await;
}

async fn until_subscribed(node: &Probe, name: &str) {
    let is_channel = |channel: &String| channel.starts_with(&format!("{name}:~lk"));
    let is_old = node.ask::<String>("INFO server").await.contains("redis_version:6.");
    let list = if is_old { "PUBSUB CHANNELS" } else { "PUBSUB SHARDCHANNELS" };
    let subscribed = async || node.ask::<Vec<String>>(list).await.iter().any(is_channel);
    eventually("the waiter has subscribed on the lock's node", subscribed).await;
}

#[tokio::test]
async fn in_a_cluster_any_name_is_handed_over_and_a_commit_keeps_to_its_slot() {
    let rig = borrow().await;
    let cluster = &rig.cluster;
    let (db, rival) = (connect(&cluster.url()).await, connect(&cluster.url()).await);
    for name in ["", "a", "app:l", "{", "}{", "a{}b{c}", "{tag}:lock"] {
        let blocker = rival.lock(name).acquire().await.unwrap();
        let (waiter, token) = (tokio::spawn(db.lock(name).acquire()), owner(&db, name).await);
        until_subscribed(&rig.nodes[rig.owner(name).await], name).await;
        blocker.release().await.unwrap();
        let guard = granted(waiter).await;
        assert_ne!(owner(&db, name).await, token);
        let error = fails(guard.commit(db.incr("elsewhere")).await, ErrorKind::Usage);
        assert!(error.to_string().contains("hash tag"), "{error}");
        guard.release().await.unwrap();
    }
}

#[tokio::test]
async fn a_half_migrated_lock_is_renewed_and_released() {
    let rig = borrow().await;
    let cluster = &rig.cluster;
    let (db, slot) = (connect(&cluster.url()).await, Cluster::slot_of(NAME));
    let guard = db.lock(NAME).ttl(secs(2)).acquire().await.unwrap();
    let target = (cluster.owner(slot).await.unwrap() + 1) % 3;
    let migration = cluster.begin_move(slot, target).await.unwrap();
    migration.move_key(NAME).await.unwrap();
    guard.run(tokio::time::sleep(secs(2))).await.unwrap();
    guard.release().await.unwrap();
    assert_eq!(owner(&db, NAME).await, None);
    let waiter = tokio::spawn(db.with_timeout(secs(30)).lock(NAME).acquire());
    migration.finish().await.unwrap();
    drop(granted(waiter).await);
}

#[tokio::test]
async fn a_lock_is_handed_over_while_its_slot_migrates() {
    let rig = borrow().await;
    let (db, rival) = (connect(&rig.cluster.url()).await, connect(&rig.cluster.url()).await);
    let guard = db.lock(NAME).acquire().await.unwrap();
    let waiter = queue_up(rival.with_timeout(secs(30)).lock(NAME), &db, NAME).await;
    let target = (rig.owner(NAME).await + 1) % 3;
    let migration = rig.cluster.begin_move(Cluster::slot_of(NAME), target).await.unwrap();
    let released = guard.release().await;
    migration.finish().await.unwrap();
    released.unwrap();
    drop(granted(waiter).await);
}

#[tokio::test]
async fn a_waiter_subscribes_again_where_its_slot_has_gone() {
    let rig = borrow().await;
    let cluster = &rig.cluster;
    let (db, rival) = (connect(&cluster.url()).await, connect(&cluster.url()).await);
    let blocker = rival.lock(NAME).acquire().await.unwrap();
    let waiter = queue_up(db.with_timeout(secs(30)).lock(NAME), &rival, NAME).await;
    until_subscribed(&rig.nodes[rig.move_on(NAME).await], NAME).await;
    let fence = blocker.fence();
    blocker.release().await.unwrap();
    assert!(granted(waiter).await.fence() > fence);
}

#[tokio::test]
async fn no_update_is_lost_while_slots_move_and_a_cluster_fails_over() {
    work_if_worker().await;
    let server = Server::builder().arg("cluster-node-timeout", 1000);
    let mut cluster = Cluster::builder().replicas(1).server(server).start().await.unwrap();
    let (slot, url) = (Cluster::slot_of(NAME), with_settings(&cluster.url(), ""));
    let mut workers = Workers::start(url.clone()).await;
    // Node 0 stays up, as the seed of later clients.
    for target in [1, 2, 0, 1] {
        if cluster.owner(slot).await.unwrap() != target {
            cluster.move_slot(slot, target).await.unwrap();
            workers.make_progress().await;
        }
    }
    workers.kill_holder().await;
    cluster.settle().await.unwrap();
    cluster.servers_mut()[1].stop();
    workers.make_progress().await;
    workers.stop_holder().await;
    workers.check_no_update_is_lost_or_doubled(&connect(&url).await).await;
}

#[tokio::test]
async fn no_update_is_lost_while_sentinel_fails_over() {
    work_if_worker().await;
    let mut sentinel = Sentinel::builder().replicas(2).down_after(ms(1000)).start().await.unwrap();
    sentinel.hurry().await;
    let workers = Workers::start(with_settings(&sentinel.url(), "")).await;
    sentinel.servers_mut()[0].stop();
    eventually("a replica is promoted", async || sentinel.primary().await.unwrap() != 0).await;
    workers.make_progress().await;
    // This primary is deposed while it runs, and goes on taking writes.
    sentinel.fail_over().await.unwrap();
    workers.make_progress().await;
    workers.check_no_update_is_lost_or_doubled(&connect(&sentinel.url()).await).await;
}

#[tokio::test]
async fn a_guard_outlives_a_sentinel_failover() {
    let sentinel = Sentinel::builder().sentinels(1).start().await.unwrap();
    sentinel.hurry().await;
    let (db, rival) = (connect(&sentinel.url()).await, connect(&sentinel.url()).await);
    let guard = db.with_timeout(secs(30)).lock(NAME).ttl(secs(60)).acquire().await.unwrap();
    let waiter = queue_up(rival.with_timeout(secs(30)).lock(NAME), &db, NAME).await;
    let port = sentinel.servers()[sentinel.fail_over().await.unwrap()].addr().port();
    eventually("it is found", async || db.node_of(NAME).await.unwrap().port() == port).await;
    guard.commit(db.incr("{app}:n")).await.unwrap();
    assert!(!waiter.is_finished());
    let fence = guard.fence();
    guard.release().await.unwrap();
    assert!(granted(waiter).await.fence() > fence);
}

#[tokio::test]
async fn a_dead_replica_halts_locking_only_until_sentinel_calls_it_down() {
    let mut sentinel = Sentinel::builder().sentinels(1).down_after(secs(1)).start().await.unwrap();
    let lock = connect(&sentinel.url()).await.lock(NAME);
    until_replicas(&lock, 1).await;
    sentinel.servers_mut()[1].stop();
    drop(soon(lock.clone().timeout(secs(25)).acquire()).await.unwrap());
    assert_eq!(lock.safeguards().await.unwrap().replicas, 0);
}

#[tokio::test]
async fn a_dead_replica_halts_locking_only_until_the_cluster_marks_it_failed() {
    let server = Server::builder().arg("cluster-node-timeout", 1000);
    let mut cluster = Cluster::builder().replicas(1).server(server).start().await.unwrap();
    let lock = connect(&cluster.url()).await.lock(NAME);
    until_replicas(&lock, 1).await;
    cluster.servers_mut().into_iter().skip(3).for_each(Server::stop);
    drop(soon(lock.clone().timeout(secs(25)).acquire()).await.unwrap());
    assert_eq!(lock.safeguards().await.unwrap().replicas, 0);
}
