//! A primary and a replica behind a plain endpoint.

use super::*;
use crate::support::{Pair, fails, ms, secs, soon};
use redlatch::{ErrorKind, testing::Direction};

use tokio::time::timeout;

impl Pair {
    async fn connect(&self, settings: &str) -> Client {
        self.primary.connect(&format!("{NO_DELAY}&{settings}")).await
    }
}

#[tokio::test]
async fn a_guard_and_its_commits_survive_a_failover() {
    let mut pair = Pair::start().await;
    let db = pair.connect("").await;
    let guard = db.lock(NAME).acquire().await.unwrap();
    guard.commit(db.incr("{app}:n")).await.unwrap();
    pair.primary.server.stop();
    pair.replica.run("REPLICAOF NO ONE").await;
    pair.primary.relay.redirect(pair.replica.server.addr());
    let rival = direct(&pair.replica, NO_DELAY).await;
    assert!(rival.lock(NAME).try_acquire().await.unwrap().is_none());
    eventually("the client has moved", async || {
        db.lock(NAME).safeguards().await.is_ok_and(|s| s.replicas == 0)
    })
    .await;
    assert_eq!(guard.commit(db.incr("{app}:n")).await.unwrap(), 2);
    let fence = guard.fence();
    drop(guard);
    assert!(soon(rival.lock(NAME).acquire()).await.unwrap().fence() > fence);
}

#[tokio::test]
async fn nothing_counts_that_the_replica_has_not_confirmed() {
    let pair = Pair::start().await;
    let (db, admin) = (pair.connect("").await, &pair.primary.admin);
    let committer = db.with_timeout(secs(1)).lock("{app}:other").acquire().await.unwrap();
    let renewer = db.lock("renewed").ttl(secs(1)).acquire().await.unwrap();
    pair.replication.hold(Direction::Replies);
    fails(db.lock(NAME).try_acquire().await, ErrorKind::NotReplicated);
    until_free(admin, NAME).await;
    assert!(
        fails(committer.commit(db.incr("{app}:n")).await, ErrorKind::NotReplicated).may_have_run()
    );
    soon(renewer.lost()).await;
    drop(pair.connect("replicas=0").await.lock(NAME).acquire().await.unwrap());
}

#[tokio::test]
async fn callers_that_give_up_on_a_silent_replica_do_not_pile_up_waits() {
    let pair = Pair::start().await;
    let db = pair.connect("").await;
    let locks = (0..200).map(|lock| db.lock(format!("lock:{lock}")).ttl(secs(600)).acquire());
    let guards = futures::future::try_join_all(locks).await.unwrap();
    pair.replication.hold(Direction::Replies);
    pair.primary.relay.record();
    let began = std::time::Instant::now();
    let commits = guards
        .iter()
        .zip(300..)
        .map(|(guard, patience)| timeout(ms(patience), guard.commit(db.incr("n"))));
    assert!(futures::future::join_all(commits).await.iter().all(Result::is_err));
    assert!(pair.primary.relay.times_sent("WAIT") as u128 <= 1 + began.elapsed().as_millis() / 200);
}

#[tokio::test]
async fn a_push_gives_no_guard_until_the_replica_has_the_grant() {
    let pair = Pair::start().await;
    let (db, rival) = (pair.connect("").await, pair.connect("").await);
    let blocker = rival.lock(NAME).acquire().await.unwrap();
    let waiter = queue_up(db.lock(NAME), &rival, NAME).await;
    pair.replication.hold(Direction::Replies);
    pair.primary.relay.record();
    blocker.release().await.unwrap();
    eventually("it has waited twice", async || pair.primary.relay.times_sent("WAIT") >= 2).await;
    assert!(!waiter.is_finished());
    pair.replication.release();
    let _guard = granted(waiter).await;
    assert_eq!(owner(&pair.replica.admin, NAME).await, owner(&rival, NAME).await);
}

#[tokio::test]
async fn a_wait_on_a_new_connection_follows_a_write_of_its_own() {
    let pair = Pair::start().await;
    let db = pair.connect("").await;
    db.lock(NAME).safeguards().await.unwrap();
    pair.replication.hold(Direction::Replies);
    pair.primary.relay.record();
    pair.primary.relay.cut_before_request("WAIT");
    fails(db.lock(NAME).try_acquire().await, ErrorKind::NotReplicated);
    assert!(pair.primary.relay.times_sent("WAIT") >= 2);
}

#[tokio::test]
async fn a_deposed_primary_grants_nothing_although_it_reports_no_replicas() {
    let pair = Pair::start().await;
    let db = pair.connect("").await;
    db.lock(NAME).safeguards().await.unwrap();
    pair.replica.run("REPLICAOF NO ONE").await;
    eventually("it has no replica", async || pair.primary.info("connected_slaves").await == 0)
        .await;
    pair.primary.relay.cut();
    let _guard = direct(&pair.replica, NO_DELAY).await.lock(NAME).acquire().await.unwrap();
    fails(db.lock(NAME).try_acquire().await, ErrorKind::NotReplicated);
    let error = fails(db.lock(NAME).timeout(ms(1500)).acquire().await, ErrorKind::Timeout);
    assert!(error.to_string().contains("replicas"), "{error}");
}

#[tokio::test]
async fn replicas_are_counted_without_info() {
    let pair = Pair::start().await;
    pair.primary.run("ACL SETUSER app on >secret ~* +@all -info").await;
    let db = pair.connect("username=app&password=secret").await;
    assert_eq!(db.lock(NAME).safeguards().await.unwrap().replicas, 1);
}

#[tokio::test]
async fn a_demoted_primary_is_left_for_the_one_that_the_endpoint_leads_to() {
    let (lab, db, _) = lab().await;
    db.lock(NAME).acquire().await.unwrap().release().await.unwrap();
    let promoted = Lab::start().await;
    lab.run(&format!("REPLICAOF 127.0.0.1 {}", promoted.server.addr().port())).await;
    lab.relay.redirect(promoted.server.addr());
    let _guard = soon(db.lock(NAME).acquire()).await.unwrap();
    assert!(owner(&promoted.admin, NAME).await.is_some());
}
