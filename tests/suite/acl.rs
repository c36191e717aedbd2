//! Each feature works for a user who has only the permissions that the docs list for it.

use crate::support::{Lab, eventually, next_text, secs};
use redlatch::{Client, Script};

async fn user_with(lab: &Lab, permissions: &str) -> Client {
    lab.run(&format!("ACL SETUSER app reset on >pw ~app:* resetchannels {permissions}")).await;
    lab.connect("username=app&password=pw&client_name=shop").await
}

async fn assert_nothing_was_denied(lab: &Lab) {
    let denied: Vec<redlatch::Value> = lab.admin.cmd("ACL LOG").await.unwrap();
    assert!(denied.is_empty(), "{denied:?}");
}

#[tokio::test]
async fn transactions_and_watch() {
    let lab = Lab::start().await;
    let db = user_with(&lab, "+get +incr +multi +exec +watch +unwatch").await;
    assert_eq!(db.transaction(db.incr("app:n")).await.unwrap(), 1);
    for expected in [Some(2), None, None] {
        let bump = |n: Option<u32>| (n == Some(1)).then(|| db.incr("app:n"));
        assert_eq!(db.check_and_set(db.get("app:n"), bump).await.unwrap(), expected);
    }
    assert_nothing_was_denied(&lab).await;
}

#[tokio::test]
async fn scripts() {
    let lab = Lab::start().await;
    let db = user_with(&lab, "+eval +evalsha").await;
    assert_eq!(db.eval::<u32>(&Script::new("return 7"), "app:k", ()).await.unwrap(), 7);
    assert_nothing_was_denied(&lab).await;
}

#[tokio::test]
async fn blocking_pops_and_their_cancellation() {
    let lab = Lab::start().await;
    let db = user_with(&lab, "+brpop +rpush").await;
    tokio::select! {
        popped = db.brpop::<String, u32>("app:q", secs(30)) => panic!("{popped:?}"),
        () = lab.until_blocked(1) => {}
    }
    db.rpush("app:q", 1).await.unwrap();
    eventually("the element is back", async || lab.admin.llen("app:q").await.unwrap() == 1).await;
}

#[tokio::test]
async fn subscriptions() {
    let lab = Lab::start().await;
    let db = user_with(&lab, "&app:* +subscribe +unsubscribe +ping +publish").await;
    let mut news = db.subscribe(["app:news", "app:other"]).await.unwrap();
    news.unsubscribe("app:other").await.unwrap();
    db.publish("app:news", "hello").await.unwrap();
    assert_eq!(next_text(&mut news).await, "hello");
    assert_nothing_was_denied(&lab).await;
}
