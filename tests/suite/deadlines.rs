//! One deadline covers a whole call, and a dead socket is replaced.

use crate::support::{Lab, eventually, fails, full_text, ms, poll_once, secs, soon, with_settings};
use redlatch::{
    Client, ErrorKind,
    testing::{Direction, Server},
};
use std::time::{Duration, Instant};

/// Far longer than a test waits, so that only the deadline under test can end a call.
const PATIENT: &str = "timeout=1h&connect_timeout=1h";

#[tokio::test]
async fn a_view_has_its_own_deadline_on_the_same_connection() {
    let lab = Lab::start().await;
    let db = lab.connect(PATIENT).await;
    lab.relay.hold(Direction::Replies);
    let patient = poll_once(db.echo::<String>("patient")).await;
    let start = Instant::now();
    let error = fails(soon(db.with_timeout(ms(100)).get::<i64>("k")).await, ErrorKind::Timeout);
    assert!(start.elapsed() >= ms(100));
    assert!(!error.may_have_run(), "a read applies nothing");
    lab.relay.release();
    assert_eq!(patient.await.unwrap(), "patient");
    assert_eq!(lab.relay.total_links(), 1);
}

#[tokio::test]
async fn the_default_deadline_is_five_seconds() {
    let mut server = Server::start().await.unwrap();
    server.stop();
    tokio::time::pause();
    let db = Client::lazy(server.url()).unwrap();
    let start = tokio::time::Instant::now();
    fails(db.ping().await, ErrorKind::Timeout);
    assert!((secs(5)..secs(6)).contains(&start.elapsed()), "{:?}", start.elapsed());
}

#[tokio::test]
async fn the_deadline_starts_when_the_call_is_first_polled() {
    let lab = Lab::start().await;
    let db = lab.connect("").await.with_timeout(secs(30));
    let call = db.incr("n");
    tokio::time::pause();
    tokio::time::advance(secs(40)).await;
    tokio::time::resume();
    assert_eq!(call.await.unwrap(), 1);
}

#[tokio::test]
async fn extreme_deadlines_do_not_panic() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    let endless = db.with_timeout(Duration::MAX);
    endless.rpush("q", [1, 2]).await.unwrap();
    assert_eq!(endless.brpop("q", secs(1)).await.unwrap(), Some(("q".to_owned(), 2)));
    assert_eq!(db.brpop("q", Duration::MAX).await.unwrap(), Some(("q".to_owned(), 1)));
    lab.relay.hold(Direction::Replies);
    fails(soon(db.with_timeout(Duration::ZERO).ping()).await, ErrorKind::Timeout);
}

#[tokio::test]
async fn the_deadline_covers_a_handshake_that_gets_no_answer() {
    let lab = Lab::start().await;
    lab.relay.hold(Direction::Replies);
    let db = Client::lazy(lab.url(&format!("{PATIENT}&db=1"))).unwrap().with_timeout(ms(100));
    assert!(!fails(soon(db.incr("n")).await, ErrorKind::Timeout).may_have_run());
    assert!(!fails(soon(db.dedicated().incr("n")).await, ErrorKind::Timeout).may_have_run());
}

#[tokio::test]
async fn callers_who_give_up_sooner_than_a_handshake_takes_leave_it_to_finish() {
    let lab = Lab::start().await;
    lab.relay.hold(Direction::Replies);
    let db = Client::lazy(lab.url("timeout=100ms&connect_timeout=1h&db=1")).unwrap();
    let (stock, lock) = (db.stock("stock"), db.lock("lock"));
    let calls = async || {
        let (a, b, c, d) =
            tokio::join!(stock.available(), lock.acquire(), db.subscribe("news"), db.nodes());
        [a.is_ok(), b.is_ok(), c.is_ok(), d.is_ok()]
    };
    for _ in 0..4 {
        assert_eq!(calls().await, [false; 4]);
    }
    lab.until_open(3).await;
    assert_eq!(lab.relay.total_links(), 3, "the lock's, the subscriber's and the shared one");
    lab.relay.release();
    eventually("every call works", async || calls().await == [true; 4]).await;
}

#[tokio::test]
async fn the_deadline_covers_the_retries_of_a_read() {
    let lab = Lab::start().await;
    let db = lab.connect(PATIENT).await;
    lab.relay.ban("poison");
    fails(soon(db.with_timeout(ms(500)).get::<i64>("poison")).await, ErrorKind::Timeout);
    assert!(lab.relay.total_links() < 50, "{} connections", lab.relay.total_links());
    soon(db.ping()).await.unwrap();
}

#[tokio::test]
async fn a_timeout_carries_the_last_real_cause() {
    let mut server = Server::start().await.unwrap();
    server.stop();
    let db = Client::lazy(with_settings(&server.url(), "timeout=500ms")).unwrap();
    let dedicated = db.dedicated();
    let (shared, pooled) = tokio::join!(db.incr("n"), dedicated.incr("n"));
    for result in [shared, pooled] {
        let text = full_text(&fails(result, ErrorKind::Timeout));
        assert!(text.contains("refused") && text.contains(&server.addr().to_string()), "{text}");
    }
}

#[tokio::test]
async fn a_connection_attempt_that_hangs_is_given_up_for_another() {
    let lab = Lab::start().await;
    lab.relay.hold_replies_after("SELECT");
    let db = Client::lazy(lab.url("timeout=1h&connect_timeout=300ms&db=1")).unwrap();
    assert_eq!(soon(db.incr("n")).await.unwrap(), 1);
    assert!(lab.relay.total_links() >= 2);
}

#[tokio::test]
async fn a_socket_that_has_gone_silent_is_replaced() {
    let lab = Lab::start().await;
    let db = Client::lazy(lab.url("timeout=300ms")).unwrap();
    for client in [db.clone(), db.dedicated()] {
        eventually("the client connects", async || client.ping().await.is_ok()).await;
        lab.relay.freeze();
        assert!(soon(client.incr("n")).await.unwrap_err().may_have_run());
        eventually("the client works again", async || client.ping().await.is_ok()).await;
    }
    assert!(!lab.admin.exists("n").await.unwrap());
}

#[tokio::test]
async fn a_silent_socket_is_replaced_even_if_every_caller_gives_up_early() {
    let lab = Lab::start().await;
    let db = Client::lazy(lab.url("timeout=300ms")).unwrap();
    eventually("the client connects", async || db.ping().await.is_ok()).await;
    lab.relay.freeze();
    let answered = async || matches!(tokio::time::timeout(ms(100), db.ping()).await, Ok(Ok(())));
    eventually("the client works again", answered).await;
}

#[tokio::test]
async fn a_socket_is_not_dead_while_its_oldest_request_still_has_time() {
    let lab = Lab::start().await;
    let db = Client::lazy(lab.url("timeout=100ms")).unwrap().with_timeout(secs(30));
    db.ping().await.unwrap();
    let links = lab.relay.total_links();
    lab.relay.delay(ms(200));
    assert_eq!(db.incr("n").await.unwrap(), 1);
    assert_eq!(lab.relay.total_links(), links);
}

#[tokio::test]
async fn a_slow_transfer_is_not_mistaken_for_a_dead_socket() {
    let lab = Lab::start().await;
    lab.admin.set("big", vec![b'x'; 150_000]).await.unwrap();
    let db = Client::lazy(lab.url("timeout=1s")).unwrap();
    let patient = db.with_timeout(secs(30));
    patient.ping().await.unwrap();
    let links = lab.relay.total_links();
    lab.relay.throttle(100_000);
    let (overdue, behind) = tokio::join!(db.get::<Vec<u8>>("big"), patient.incr("n"));
    fails(overdue, ErrorKind::Timeout);
    assert_eq!(behind.unwrap(), 1);
    assert_eq!(lab.relay.total_links(), links);
}

#[tokio::test]
async fn a_burst_of_timeouts_does_not_cost_a_live_socket() {
    let lab = Lab::start().await;
    let db = lab.connect(PATIENT).await;
    lab.relay.hold(Direction::Replies);
    let hasty = db.with_timeout(ms(20));
    for result in futures::future::join_all((0..100).map(|n| hasty.echo::<u32>(n))).await {
        fails(result, ErrorKind::Timeout);
    }
    lab.relay.release();
    assert_eq!(db.echo::<String>("after").await.unwrap(), "after");
    assert_eq!(lab.relay.total_links(), 1);
}
