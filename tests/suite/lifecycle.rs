//! How a client starts, reconnects and ends.

use crate::support::{Lab, eventually, fails, full_text, ms, poll_once, secs, soon, with_settings};
use futures::{StreamExt, executor::block_on};
use redlatch::{
    Client, Commit, ErrorKind, Event,
    testing::{Direction, Server},
};
use std::assert_matches;

/// Opens the shared connection and one of each pool.
async fn use_every_pool(db: &Client) {
    db.rpush("q", 1).await.unwrap();
    db.brpop::<String, i64>("q", None).await.unwrap();
    db.check_and_set(db.exists("n"), |_| Some(db.incr("n"))).await.unwrap();
}

#[tokio::test]
async fn connect_fails_with_the_cause_when_the_server_is_down() {
    let mut server = Server::start().await.unwrap();
    server.stop();
    let error =
        soon(Client::connect(with_settings(&server.url(), "timeout=300ms"))).await.unwrap_err();
    let text = full_text(&error);
    assert!(text.contains("refused") && text.contains(&server.addr().to_string()), "{text}");
    assert_eq!(text, error.to_string());
    let cause = error.find_cause::<std::io::Error>().unwrap();
    assert_eq!(cause.kind(), std::io::ErrorKind::ConnectionRefused);
}

#[tokio::test]
async fn a_lazy_client_starts_while_its_server_is_down() {
    let mut server = Server::start().await.unwrap();
    server.stop();
    let db = Client::lazy(with_settings(&server.url(), "timeout=30s")).unwrap();
    fails(db.with_timeout(ms(20)).incr("n").await, ErrorKind::Timeout);
    let (count, restarted) = tokio::join!(db.incr("n"), server.restart());
    restarted.unwrap();
    assert_eq!(count.unwrap(), 1);
}

#[test]
fn a_lazy_client_can_be_made_and_dropped_outside_a_runtime() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let server = runtime.block_on(Server::start()).unwrap();
    let db = Client::lazy(with_settings(&server.url(), "")).unwrap();
    assert_eq!(runtime.block_on(db.incr("n")).unwrap(), 1);
    drop(runtime);
    drop(db);
}

#[test]
fn a_call_outside_a_runtime_is_an_error() {
    let db = Client::lazy("redis://127.0.0.1:1").unwrap();
    fails(block_on(db.incr("n")), ErrorKind::Usage);
    fails(block_on(db.stock("stock").available()), ErrorKind::Usage);
    fails(block_on(db.lock("lock").acquire()), ErrorKind::Usage);
}

#[test]
fn a_client_outlives_the_runtime_that_first_used_it() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let server = runtime().block_on(Server::start()).unwrap();
    let db = Client::lazy(with_settings(&server.url(), "")).unwrap();
    for count in 1..=2 {
        assert_eq!(runtime().block_on(soon(db.incr("n"))).unwrap(), count);
    }
}

#[tokio::test]
async fn connections_are_opened_only_when_needed() {
    let lab = Lab::start().await;
    let db = Client::lazy(lab.url("")).unwrap();
    lab.run("PING").await;
    assert_eq!(lab.relay.total_links(), 0);
    db.transaction(db.incr("n")).await.unwrap();
    db.clone().with_timeout(secs(9)).ping().await.unwrap();
    assert_eq!(lab.relay.total_links(), 1);
    use_every_pool(&db).await;
    use_every_pool(&db).await;
    assert_eq!(lab.relay.total_links(), 3);
}

#[tokio::test]
async fn a_client_works_on_after_its_server_restarts() {
    let mut lab = Lab::start().await;
    let db = lab.connect("timeout=30s").await;
    use_every_pool(&db).await;
    lab.server.restart_empty().await.unwrap();
    lab.until_open(0).await;
    db.ping().await.unwrap();
    use_every_pool(&db).await;
    assert_eq!(db.get("n").await.unwrap(), Some(1));
}

#[tokio::test]
async fn idle_pooled_connections_are_closed() {
    let lab = Lab::start().await;
    let db = lab.connect("idle_timeout=100ms").await;
    use_every_pool(&db).await;
    lab.until_open(1).await;
    use_every_pool(&db).await;
}

#[tokio::test]
async fn an_old_connection_is_replaced_without_failing_a_call() {
    let lab = Lab::start().await;
    let db = lab.connect("max_connection_age=100ms").await;
    for client in [db.clone(), db.dedicated()] {
        let id = || client.cmd::<u64>("CLIENT ID");
        let first = id().await.unwrap();
        eventually("the connection is replaced", async || {
            futures::future::try_join_all((0..20).map(|_| db.incr("n"))).await.unwrap();
            id().await.unwrap() != first
        })
        .await;
    }
    eventually("the old ones are closed", async || lab.relay.open_links() <= 2).await;
}

#[tokio::test]
async fn close_finishes_what_is_in_flight() {
    let lab = Lab::start().await;
    let db = lab.connect("timeout=30s").await;
    lab.relay.hold(Direction::Replies);
    let write = poll_once(db.incr("n")).await;
    let mut closing = poll_once(db.close()).await;
    assert!(tokio::time::timeout(ms(50), &mut closing).await.is_err());
    lab.relay.release();
    soon(closing).await;
    assert_eq!(write.await.unwrap(), 1);
}

#[tokio::test]
async fn close_ends_every_connection_and_refuses_later_calls() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    use_every_pool(&db).await;
    let mut news = db.subscribe("news").await.unwrap();
    let clone = db.clone();
    soon(db.close()).await;

    assert!(soon(news.next()).await.is_none());
    lab.until_open(0).await;
    assert!(!fails(clone.incr("n").await, ErrorKind::Closed).may_have_run());
    fails(db.brpop::<String, i64>("q", None).await, ErrorKind::Closed);
    fails(db.watch().read(db.exists("n")).await, ErrorKind::Closed);
    fails(db.subscribe("news").await, ErrorKind::Closed);
    fails(news.subscribe("more").await, ErrorKind::Closed);
    soon(clone.close()).await;
    assert_eq!(lab.relay.total_links(), 4);
}

#[tokio::test]
async fn close_does_not_hang_on_a_server_that_is_gone() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    lab.relay.freeze();
    let hasty = db.with_timeout(ms(100));
    let (write, ()) = soon(async { tokio::join!(hasty.incr("n"), db.close()) }).await;
    assert!(write.is_err());
    lab.until_open(0).await;
    soon(Client::lazy(lab.url("")).unwrap().close()).await;
}

#[tokio::test]
async fn dropping_the_last_handle_ends_every_socket_and_task() {
    let server = Server::start().await.unwrap();
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    let relay = redlatch::testing::Relay::start(server.addr()).await.unwrap();
    let idle = tasks();
    let db = Client::connect(with_settings(&relay.url(), "")).await.unwrap();
    use_every_pool(&db).await;
    drop(db.subscribe("news").await.unwrap());
    let view = db.with_timeout(secs(9));
    drop(db);
    view.ping().await.unwrap();
    drop(view);
    eventually("every socket and task ends", async || relay.open_links() == 0 && tasks() == idle)
        .await;
}

#[tokio::test]
async fn a_client_dropped_during_an_outage_stops_reconnecting() {
    let mut server = Server::start().await.unwrap();
    let db = Client::connect(with_settings(&server.url(), "")).await.unwrap();
    let news = db.subscribe("news").await.unwrap();
    server.stop();
    db.with_timeout(ms(50)).ping().await.unwrap_err();
    drop((db, news));
    eventually("every task ends", async || {
        tokio::runtime::Handle::current().metrics().num_alive_tasks() == 0
    })
    .await;
}

#[tokio::test]
async fn a_subscription_keeps_the_client_alive() {
    let lab = Lab::start().await;
    let mut news = lab.connect("").await.subscribe("news").await.unwrap();
    lab.relay.cut();
    assert_matches!(soon(news.next()).await, Some(Event::Gap(_)));
    assert_eq!(lab.admin.publish("news", 1).await.unwrap().min(1), 1);
    assert_matches!(soon(news.next()).await, Some(Event::Message(_)));
    drop(news);
    lab.until_open(0).await;
}

#[tokio::test]
async fn a_watch_keeps_the_client_alive() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    let mut tx = db.watch();
    tx.read(db.exists("k")).await.unwrap();
    drop(db);
    assert_eq!(tx.commit(()).await.unwrap(), Commit::Done(()));
    drop(tx);
    lab.until_open(0).await;
}
