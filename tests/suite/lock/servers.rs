//! Servers that restart, evict, fill up or restrict their users.

use super::*;
use crate::support::{fails, ms, secs, soon};
use redlatch::{
    ErrorKind,
    testing::{Direction, Server},
};
use std::time::Instant;

#[tokio::test]
async fn a_fresh_server_is_usable_with_the_defaults() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    db.set("written since the start", 1).await.unwrap();
    let lock = db.lock(NAME).ttl(secs(600));
    assert!(lock.try_acquire().await.unwrap().is_some());
    let safeguards = lock.safeguards().await.unwrap();
    assert_eq!((safeguards.replicas, safeguards.restart, safeguards.eviction), (0, true, true));
}

#[tokio::test]
async fn a_restarted_server_grants_nothing_while_a_forgotten_holder_is_valid() {
    let mut lab = Lab::start().await;
    let (db, rival) = (lab.connect("").await, direct(&lab, "").await);
    let lock = rival.lock(NAME).ttl(secs(2));
    lock.safeguards().await.unwrap();
    let forgotten = db.lock(NAME).ttl(secs(2)).acquire().await.unwrap();
    lab.relay.hold(Direction::Requests);
    lab.server.restart_empty().await.unwrap();
    let error = fails(rival.lock(NAME).ttl(secs(30)).try_acquire().await, ErrorKind::Connection);
    assert!(error.to_string().contains("lock_restart_delay"), "{error}");
    let guard = soon(lock.acquire()).await.unwrap();
    assert!(!forgotten.is_held() && guard.fence() > forgotten.fence());
}

#[tokio::test]
async fn a_holder_that_can_reach_a_restarted_server_learns_of_its_loss() {
    let (mut lab, db, rival) = lab().await;
    let guard = db.lock(NAME).ttl(secs(600)).acquire().await.unwrap();
    lab.server.restart_empty().await.unwrap();
    soon(guard.lost()).await;
    assert!(
        rival.lock(NAME).try_acquire().await.unwrap().is_some(),
        "this client accepts the risk"
    );
}

#[tokio::test]
async fn a_new_client_knows_a_restart_by_the_loaded_data() {
    for appendonly in ["no", "yes"] {
        let mut lab = Lab::with(Server::builder().arg("appendonly", appendonly)).await;
        lab.run("SET k v").await;
        lab.run("SAVE").await;
        lab.server.restart().await.unwrap();
        let lock = lab.connect("").await.lock(NAME).ttl(secs(30));
        assert!(
            fails(lock.try_acquire().await, ErrorKind::Connection)
                .to_string()
                .contains("restarted")
        );
        let error = fails(lock.timeout(secs(1)).acquire().await, ErrorKind::Timeout);
        assert!(error.to_string().contains("restarted"), "{error}");
    }
}

#[tokio::test]
async fn a_new_client_knows_a_restart_while_the_data_is_still_loading() {
    let server = Server::builder().arg("appendonly", "yes").arg("key-load-delay", 300);
    let mut lab = Lab::with(server).await;
    lab.admin.pipeline(vec![lab.admin.incr("n"); 3000]).await.unwrap();
    lab.server.restart().await.unwrap();
    let lock = lab.connect("timeout=30s").await.lock(NAME).ttl(secs(30));
    let error = fails(lock.try_acquire().await, ErrorKind::Connection);
    assert!(error.to_string().contains("restarted"), "{error}");
}

#[tokio::test]
async fn a_server_that_may_evict_is_refused_unless_that_is_allowed() {
    let (lab, db, _) = lab().await;
    let held = db.lock("held").acquire().await.unwrap();
    lab.run("CONFIG SET maxmemory 100mb").await;
    lab.run("CONFIG SET maxmemory-policy volatile-ttl").await;
    eventually("the change is noticed", async || db.lock(NAME).acquire().await.is_err()).await;
    let text = fails(db.lock(NAME).acquire().await, ErrorKind::Config).to_string();
    assert!(
        ["volatile-ttl", "noeviction", "allow_eviction"].iter().all(|word| text.contains(word)),
        "{text}"
    );
    held.commit(db.incr("n")).await.unwrap();
    held.release().await.unwrap();
    drop(lab.connect("allow_eviction=true").await.lock(NAME).acquire().await.unwrap());
}

#[tokio::test]
async fn a_full_server_still_keeps_the_queue_and_hands_over() {
    let (lab, db, rival) = lab().await;
    let blocker = rival.lock(NAME).acquire().await.unwrap();
    let waiter = queue_up(db.lock(NAME), &rival, NAME).await;
    lab.run("CONFIG SET maxmemory 1").await;
    lab.relay.record();
    lab.until_sent(&op("poll")).await;
    blocker.release().await.unwrap();
    granted(waiter).await.release().await.unwrap();
    assert!(fails(db.lock(NAME).acquire().await, ErrorKind::Server).to_string().contains("OOM"));
}

async fn restricted(lab: &Lab, rules: &str) -> Client {
    lab.run(&format!("ACL SETUSER app reset resetchannels on >secret +@all {rules}")).await;
    lab.connect(&format!("{NO_DELAY}&username=app&password=secret")).await
}

#[tokio::test]
async fn users_without_pub_sub_or_info_get_the_same_queue() {
    let (lab, third, rival) = lab().await;
    for rules in ["~{app}:* &{app}:*", "~{app}:*", "~* -@pubsub", "~* &* -@dangerous"] {
        let db = restricted(&lab, rules).await;
        let blocker = rival.lock(NAME).acquire().await.unwrap();
        let first = queue_up(db.lock(NAME), &rival, NAME).await;
        let second = queue_up(third.lock(NAME), &rival, NAME).await;
        drop(blocker);
        let guard = granted(first).await;
        assert!(!second.is_finished());
        guard.release().await.unwrap();
        granted(second).await.release().await.unwrap();
        assert_eq!(
            db.lock(NAME).safeguards().await.unwrap().eviction,
            !rules.contains("dangerous")
        );
        db.close().await;
    }
}

#[tokio::test]
async fn a_user_who_cannot_lock_is_told_what_is_missing() {
    let lab = Lab::start().await;
    for (rules, missing) in [("~{app}:lock", "~{app}:lock*"), ("~* -@scripting", "eval")] {
        let began = Instant::now();
        let db = restricted(&lab, rules).await.with_timeout(secs(20));
        let error = fails(db.lock(NAME).acquire().await, ErrorKind::Server);
        assert!(error.code() == Some("NOPERM") && error.to_string().contains(missing), "{error}");
        assert!(began.elapsed() < ms(20_000));
        soon(db.close()).await;
    }
}
