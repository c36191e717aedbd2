//! Input that is past a stated limit is refused, and takes no memory in proportion to the excess.

use super::{Growth, MIB, ONE_TEST_AT_A_TIME, lazy};
use redlatch::{Client, ErrorKind, Result, Value, testing::Server};
use std::time::Duration;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, kind: ErrorKind, limit: &str) {
    let Err(error) = outcome else { panic!("the limit of {limit} was not enforced") };
    assert!(error.kind() == kind && error.to_string().contains(limit), "{error:?}");
}

#[tokio::test]
async fn a_request_is_encoded_only_as_far_as_its_limit() {
    let _alone = ONE_TEST_AT_A_TIME.lock().await;
    let server = Server::start().await.unwrap();
    let db = lazy(server.url(), "");
    // Pages of zeros that nobody writes to take no memory.
    let zeros = vec![0_u8; 512 * MIB + 1];

    let growth = Growth::from_now();
    assert_refused(db.set("k", &zeros).await, ErrorKind::Usage, "512 MiB");
    growth.assert_within(MIB, MIB);

    let empties = vec![[""; 1024]; 4096];
    let growth = Growth::from_now();
    assert_refused(db.rpush("k", &empties).await, ErrorKind::Usage, "1,048,576 arguments");
    growth.assert_within(16 * MIB, MIB);

    let growth = Growth::from_now();
    let fifty_gigabytes = [&zeros[..501 * MIB]; 100];
    assert_refused(db.rpush("k", fifty_gigabytes).await, ErrorKind::Usage, "1000 MiB");
    growth.assert_within(1000 * MIB, MIB);
    assert!(!db.exists("k").await.unwrap());
}

#[tokio::test]
async fn the_input_of_a_stock_or_a_commit_is_copied_at_most_a_few_times() {
    let _alone = ONE_TEST_AT_A_TIME.lock().await;
    let server = Server::start().await.unwrap();
    let db = lazy(server.url(), "lock_restart_delay=0s");
    let guard = db.lock("lock").acquire().await.unwrap();
    let (id, words) = (vec![b'x'; MIB], vec!["sixteen bytes .."; MIB / 16]);

    let growth = Growth::from_now();
    assert_refused(db.stock("stock").confirm(&id).await, ErrorKind::Usage, "4096");
    assert_refused(guard.commit(db.rpush("k", &words)).await, ErrorKind::Usage, "7,000 words");
    growth.assert_within(8 * MIB, MIB);
}

#[tokio::test]
async fn a_pool_past_its_limit_is_never_allocated() {
    let _alone = ONE_TEST_AT_A_TIME.lock().await;
    let growth = Growth::from_now();
    for setting in ["watch_pool=65536", "blocking_pool=4000000000"] {
        let client = Client::lazy(format!("redis://127.0.0.1:1?{setting}"));
        assert_refused(client, ErrorKind::Config, "65535");
    }
    growth.assert_within(MIB, MIB);
}

/// A client whose peer answers with `head`, then sends `filler` for as long as it is read.
async fn client_of_peer(head: &'static str, filler: &str, settings: &str) -> Client {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("redis://{}", listener.local_addr().unwrap());
    let filler = filler.repeat(16_384);
    tokio::spawn(async move {
        let (mut socket, _) = listener.accept().await?;
        socket.read_u8().await?;
        socket.write_all(head.as_bytes()).await?;
        while !filler.is_empty() {
            socket.write_all(filler.as_bytes()).await?;
        }
        socket.read_to_end(&mut Vec::new()).await
    });
    lazy(url, &format!("minimal_handshake=true&{settings}"))
}

#[tokio::test]
async fn a_reply_without_end_fails_once_it_is_past_the_size_limit() {
    let _alone = ONE_TEST_AT_A_TIME.lock().await;
    for (head, filler) in [
        ("+", "line"),
        ("$", "0000"),
        ("$900000000000\r\n", "blob"),
        ("*900000000000\r\n", ":1\r\n"),
        ("", "*1\r\n"),
        ("", "|0\r\n"),
    ] {
        let db = client_of_peer(head, filler, "max_reply_size=1MiB").await;
        let growth = Growth::from_now();
        let reply = db.with_timeout(Duration::from_secs(30)).cmd::<Value>("ENDLESS").await;
        assert_refused(reply, ErrorKind::Protocol, "max_reply_size");
        growth.assert_within(8 * MIB, 8 * MIB);
    }
}

#[tokio::test]
async fn a_reply_that_declares_more_than_the_default_limit_fails_before_it_comes() {
    let _alone = ONE_TEST_AT_A_TIME.lock().await;
    let db = client_of_peer("$1073741825\r\n", "", "").await.with_timeout(Duration::from_secs(30));
    let growth = Growth::from_now();
    assert_refused(db.cmd::<Value>("HUGE").await, ErrorKind::Protocol, "max_reply_size");
    growth.assert_within(8 * MIB, 8 * MIB);
}

#[tokio::test]
async fn a_reply_past_the_nesting_limit_builds_no_tree() {
    let _alone = ONE_TEST_AT_A_TIME.lock().await;
    let deep = ("*1\r\n".repeat(MIB / 4) + ":1\r\n").leak();
    let db = client_of_peer(deep, "", "").await;
    let growth = Growth::from_now();
    assert_refused(db.cmd::<Value>("DEEP").await, ErrorKind::Protocol, "128");
    growth.assert_within(4 * MIB, 4 * MIB);
}
