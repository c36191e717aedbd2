//! Following the primary.

use super::Rig;
use crate::support::{
    Frozen, Probe, Writer, eventually, fails, next_gap, next_text, secs, with_settings,
};
use redlatch::{Client, Commit, ErrorKind, testing::Sentinel};
use std::assert_matches;

#[tokio::test]
async fn everything_leaves_a_deposed_primary_while_it_still_takes_writes() {
    let rig = Rig::start(Sentinel::builder()).await;
    let (db, old) = (rig.connect("timeout=1m&client_name=app").await, &rig.servers[0]);
    let (mut news, mut watch) = (db.subscribe("news").await.unwrap(), db.watch());
    watch.read(db.get::<u64>("watched")).await.unwrap();
    let writer = Writer::start(&db, "log").await;
    let _frozen = Frozen::new(&rig.deployment.sentinels()[2]);

    let fail_over = async {
        eventually("it blocks", async || old.number("blocked_clients:").await == 1).await;
        assert_eq!(rig.deployment.fail_over().await.unwrap(), 1);
        next_gap(&mut news).await;
        let late = old.calls("rpush").await;
        writer.until_more().await;
        let is_left = async || !old.ask::<String>("CLIENT LIST").await.contains("name=app");
        eventually("every connection is closed", is_left).await;
        assert!(old.calls("rpush").await <= late + 1, "only a call in flight may still arrive");
        db.rpush("jobs", "job").await.unwrap();
    };
    let (popped, ()) = tokio::join!(db.blpop::<String, String>("jobs", None), fail_over);
    assert_eq!(popped.unwrap().unwrap().1, "job");
    assert_eq!(old.errors("READONLY").await, 0);
    assert_matches!(watch.commit(db.incr("watched")).await.unwrap(), Commit::Retry);
    assert_eq!(db.publish("news", "back").await.unwrap(), 1);
    assert_eq!(next_text(&mut news).await, "back");
    assert!(writer.finish(&db).await.0.errors.is_empty());
}

#[tokio::test]
async fn a_killed_primary_is_replaced_through_sentinels_that_the_url_does_not_name() {
    let mut rig = Rig::start(Sentinel::builder().down_after(secs(1))).await;
    let seed = rig.deployment.sentinels()[0].addr();
    let url = with_settings(&format!("redis+sentinel://{seed}/mymaster"), "timeout=1m");
    let db = Client::connect(url).await.unwrap();
    let writer = Writer::start(&db, "log").await;

    rig.deployment.sentinels_mut()[0].stop();
    rig.deployment.servers_mut()[0].stop();
    assert!(db.exists("log").await.unwrap());
    let errors = writer.finish(&db).await.0.errors;
    assert!(errors.len() <= 1 && errors.iter().all(|it| it.may_have_run()), "{errors:?}");
}

#[tokio::test]
async fn a_lock_counts_on_a_replica_until_the_sentinels_have_written_it_off() {
    let mut rig = Rig::start(Sentinel::builder().sentinels(1).down_after(secs(2))).await;
    let db = rig.connect("timeout=1m&lock_restart_delay=0s").await;
    let lock = db.lock("lock").timeout(secs(60));
    assert_eq!(lock.safeguards().await.unwrap().replicas, 1);
    rig.deployment.servers_mut()[1].stop();
    let _guard = lock.acquire().await.unwrap();
    assert!(rig.deployment.sentinels()[0].log().unwrap().contains("+sdown slave"));
    assert_eq!(lock.safeguards().await.unwrap().replicas, 0);
}

#[tokio::test]
async fn polling_finds_a_failover_of_which_no_event_is_heard() {
    let rig = Rig::start(Sentinel::builder().sentinels(1)).await;
    let sentinel = Probe::of(&rig.deployment.sentinels()[0]).await;
    sentinel.run("ACL SETUSER deaf on >secret +sentinel").await;
    let db = rig.connect("sentinel_username=deaf&sentinel_password=secret").await;
    let new = rig.deployment.servers()[rig.deployment.fail_over().await.unwrap()].addr().port();
    eventually("it is found", async || db.node_of("any").await.unwrap().port() == new).await;
}

#[tokio::test]
async fn calls_go_on_while_no_sentinel_runs() {
    let mut rig = Rig::start(Sentinel::builder().sentinels(1)).await;
    let db = rig.connect("timeout=1m").await;
    rig.deployment.sentinels_mut()[0].stop();
    rig.servers[0].run("CLIENT KILL TYPE normal").await;
    db.ping().await.unwrap();
    assert_eq!(db.incr("n").await.unwrap(), 1);
}

#[tokio::test]
async fn a_lock_counts_on_a_replica_that_has_been_promoted_unbeknown_to_its_sentinel() {
    let rig = Rig::start(Sentinel::builder().sentinels(1)).await;
    rig.deployment.hurry().await;
    let db = rig.connect("lock_restart_delay=0s").await;
    let lock = db.lock("lock");
    assert_eq!(lock.safeguards().await.unwrap().replicas, 1);
    eventually("the replica is read", async || db.nodes().await.unwrap().len() == 2).await;

    // What another sentinel does first when it leads a failover.
    rig.servers[1].run("REPLICAOF NO ONE").await;
    eventually("the client hears of it", async || db.nodes().await.unwrap().len() == 1).await;
    tokio::time::sleep(secs(1)).await;
    fails(lock.try_acquire().await, ErrorKind::NotReplicated);
}

#[tokio::test]
async fn nothing_is_confirmed_while_sentinel_could_promote_the_deposed_primary_again() {
    let rig = Rig::start(Sentinel::builder().sentinels(1)).await;
    let db = rig.connect("lock_restart_delay=0s").await;
    let port = rig.deployment.servers()[rig.deployment.fail_over().await.unwrap()].addr().port();
    eventually("it is found", async || db.node_of("n").await.unwrap().port() == port).await;

    let hasty = db.with_timeout(secs(2));
    fails(hasty.stock("stock").add("delivery", 1).await, ErrorKind::NotReplicated);
    fails(hasty.lock("lock").try_acquire().await, ErrorKind::NotReplicated);

    assert_eq!(rig.deployment.fail_over().await.unwrap(), 0);
    assert_eq!(rig.servers[0].ask::<Vec<String>>("KEYS stock*").await, [""; 0]);
}

#[test]
fn the_sentinels_are_followed_again_after_the_first_runtime_has_gone() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let deployment = runtime().block_on(Sentinel::builder().sentinels(1).start()).unwrap();
    let db = runtime().block_on(Client::connect(with_settings(&deployment.url(), ""))).unwrap();
    runtime().block_on(async {
        db.incr("n").await.unwrap();
        let new = deployment.servers()[deployment.fail_over().await.unwrap()].addr().port();
        eventually("it is found", async || db.node_of("n").await.unwrap().port() == new).await;
    });
}

#[tokio::test]
async fn a_call_aimed_at_a_server_keeps_its_outcome_when_that_server_has_gone() {
    let mut rig = Rig::start(Sentinel::builder().down_after(secs(1))).await;
    let db = rig.connect("timeout=1m").await;
    let primary = db.node_of("n").await.unwrap();
    let aimed = db.on_node(&primary);
    let unread =
        crate::support::poll_once(aimed.pipeline((aimed.incr("n"), aimed.llen("n")))).await;
    assert_eq!(db.get("n").await.unwrap(), Some(1));

    rig.deployment.servers_mut()[0].stop();
    eventually("it has gone", async || {
        aimed
            .with_timeout(secs(1))
            .ping()
            .await
            .is_err_and(|it| it.to_string().contains("not among"))
    })
    .await;
    assert!(fails(unread.await, ErrorKind::Server).may_have_run());
}
