//! Large requests and replies, and the limits on them.

use crate::support::{self, Lab, eventually, fails, ms, poll_once, secs, soon};
use futures::future::{join_all, try_join_all};
use redlatch::{Bytes, Client, ErrorKind, Script, Value, testing::Direction};
use std::assert_matches;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

const MIB: usize = 1 << 20;

#[tokio::test]
async fn reading_goes_on_while_a_large_write_is_blocked() {
    let lab = Lab::start().await;
    let value = Bytes::from(vec![b'x'; 10 * MIB]);
    lab.admin.set("source", &value).await.unwrap();
    lab.relay.small_buffers();
    let db = lab.connect("timeout=30s&request_budget=64MiB").await;
    crate::support::open_second_socket(&db).await;
    let copy = async |n| tokio::try_join!(db.get::<Bytes>("source"), db.set(n, &value));
    for (read, ()) in try_join_all((0..3).map(copy)).await.unwrap() {
        assert!(read.unwrap() == value);
    }
    assert_eq!(lab.relay.total_links(), 2, "the shared socket and the one for bulk");
}

#[tokio::test]
async fn a_huge_reply_holds_up_neither_earlier_calls_nor_a_dedicated_connection() {
    let lab = Lab::start().await;
    lab.admin.set("big", vec![b'x'; 8 * MIB]).await.unwrap();
    let db = lab.connect("timeout=1h").await;
    let bulk = db.dedicated();
    lab.relay.throttle(10_000);

    lab.relay.record();
    let download = poll_once(bulk.get::<Bytes>("big")).await;
    tokio::select! {
        _ = download => panic!("the throttle let 8 MiB through"),
        () = async { lab.until_sent("big").await; soon(db.ping()).await.unwrap() } => {}
    }

    let earlier = poll_once(db.ping()).await;
    let download = poll_once(db.get::<Bytes>("big")).await;
    soon(earlier).await.unwrap();
    lab.relay.throttle(0);
    assert_eq!(soon(download).await.unwrap().unwrap().len(), 8 * MIB);
}

#[tokio::test]
async fn large_replies_that_arrive_in_many_pieces_are_read_whole() {
    let lab = Lab::start().await;
    lab.relay.small_buffers();
    let db = lab.connect("timeout=30s").await;
    lab.admin.cmd::<()>("SETRANGE").key("big").arg((50 * MIB - 3, "end")).await.unwrap();
    let big = db.get::<Bytes>("big").await.unwrap().unwrap();
    assert!(big.len() == 50 * MIB && big.ends_with(b"\0end"));

    static FILL: Script = Script::new("for n = 0, 249999 do redis.call('RPUSH', KEYS[1], n) end");
    lab.admin.eval::<()>(&FILL, "list", ()).await.unwrap();
    assert!(db.lrange::<u32>("list", 0, -1).await.unwrap().into_iter().eq(0..250_000));
}

#[tokio::test]
async fn callers_wait_for_room_in_the_request_budget() {
    let lab = Lab::start().await;
    let db = lab.connect("timeout=30s&request_budget=64KiB").await;
    let before = lab.relay.bytes(Direction::Requests);
    let sent = || lab.relay.bytes(Direction::Requests) - before;
    lab.relay.hold(Direction::Replies);
    let writes = try_join_all((0..200).map(|n| db.set(n, [b'x'; 4096])));
    let check = async {
        eventually("the budget is used", async || sent() > 32 * 1024).await;
        let error =
            fails(db.with_timeout(ms(100)).set("late", [b'x'; 8192]).await, ErrorKind::Timeout);
        assert!(!error.may_have_run());
        assert!(sent() < 72 * 1024, "{} bytes are unanswered", sent());
        lab.relay.release();
    };
    tokio::join!(writes, check).0.unwrap();
    assert_eq!(lab.admin.cmd::<u64>("DBSIZE").await.unwrap(), 200);
}

#[tokio::test]
async fn a_request_larger_than_the_budget_still_goes_through_in_its_turn() {
    let (_, scope) = support::client().await;
    let db = scope.connect("request_budget=1KiB").await;
    let key = &scope.key("k");
    let append = |len| db.cmd::<usize>("APPEND").key(key).arg(vec![b'x'; len]);
    assert_eq!(try_join_all([1, 100_000, 1].map(append)).await.unwrap(), [1, 100_001, 100_002]);
}

#[tokio::test]
async fn a_request_past_a_limit_fails_alone_and_unsent() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    let too_long = fails(db.set("k", vec![0_u8; 512 * MIB + 1]).await, ErrorKind::Usage);
    assert!(too_long.to_string().contains("512"), "{too_long}");
    let too_many = fails(db.rpush("k", vec![""; MIB]).await, ErrorKind::Usage);
    assert!(too_many.to_string().contains("arguments"), "{too_many}");
    assert!(!too_long.may_have_run() && !too_many.may_have_run());
    assert!(!db.exists("k").await.unwrap());
    assert_eq!(lab.relay.total_links(), 1);
}

#[tokio::test]
async fn a_reply_past_the_size_limit_fails_alone() {
    let lab = Lab::start().await;
    // Wherever the client stops reading it, the rest of this looks like a push.
    lab.admin.set("big", vec![b'>'; MIB]).await.unwrap();
    lab.admin.rpush("list", vec!["0123456789"; 10_000]).await.unwrap();
    let db = lab.connect("max_reply_size=64KiB").await;
    let (before, string, between, list, after) = tokio::join!(
        db.incr("n"),
        db.get::<Bytes>("big"),
        db.incr("n"),
        db.lrange::<Bytes>("list", 0, -1),
        db.incr("n")
    );
    assert_eq!([before.unwrap(), between.unwrap(), after.unwrap()], [1, 2, 3]);
    for error in [string.unwrap_err(), list.unwrap_err()] {
        assert!(error.to_string().contains("max_reply_size"), "{error}");
    }
    assert_eq!(lab.relay.total_links(), 1);
}

#[tokio::test]
async fn a_reply_nested_too_deeply_fails_alone() {
    static NEST: Script =
        Script::new("local t = 1 for _ = 1, tonumber(ARGV[1]) do t = {t} end return t");
    let (db, scope) = support::client().await;
    db.eval::<Value>(&NEST, (), 100).await.unwrap();
    let (deep, after) = tokio::join!(db.eval::<Value>(&NEST, (), 1_000), db.incr(scope.key("n")));
    let error = deep.unwrap_err();
    assert!(error.may_have_run() && error.to_string().contains("128"), "{error}");
    assert_eq!(after.unwrap(), 1);
}

/// A client whose peer answers the first request of every connection with `reply`, and then stays silent.
async fn client_of_peer_that_sends(reply: Vec<u8>) -> Client {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("redis://{}?minimal_handshake=true", listener.local_addr().unwrap());
    tokio::spawn(async move {
        let mut open = Vec::new();
        while let Ok((mut socket, _)) = listener.accept().await {
            if socket.read_u8().await.is_ok() && socket.write_all(&reply).await.is_ok() {
                open.push(socket);
            }
        }
    });
    Client::lazy(url).unwrap()
}

#[tokio::test]
async fn bottomless_nesting_of_any_aggregate_is_an_error_and_not_a_crash() {
    for level in ["*1\r\n", "~1\r\n", "%1\r\n+key\r\n"] {
        let db =
            client_of_peer_that_sends([level.repeat(200_000), ":1\r\n".into()].concat().into())
                .await;
        fails(db.with_timeout(secs(30)).cmd::<Value>("DEEP").await, ErrorKind::Protocol);
    }
}

#[tokio::test]
async fn a_declared_length_alone_allocates_nothing() {
    let claims = [
        "$9000000000000000000\r\n",
        "*9000000000000000000\r\n",
        "%9223372036854775807\r\n",
        "*900000000\r\n",
    ];
    let calls = claims.map(async |claim| {
        let db = client_of_peer_that_sends(claim.into()).await;
        db.with_timeout(ms(200)).cmd::<Vec<Value>>("HUGE").await.unwrap_err().kind()
    });
    for kind in join_all(calls).await {
        assert_matches!(kind, ErrorKind::Protocol | ErrorKind::Timeout);
    }
}

#[tokio::test]
async fn a_peer_that_is_not_a_redis_server_is_a_protocol_error() {
    let db = client_of_peer_that_sends("HTTP/1.1 400 Bad Request\r\n\r\n".into()).await;
    assert!(fails(db.incr("n").await, ErrorKind::Protocol).may_have_run());
}
