//! Subscriptions.

use crate::support::{self, Lab, eventually, fails, next_message, next_text, soon};
use futures::{FutureExt, StreamExt};
use redlatch::{Client, ErrorKind};

async fn subscribers(db: &Client, channel: &str) -> u64 {
    db.cmd::<(String, u64)>("PUBSUB NUMSUB").arg(channel).await.unwrap().1
}

#[tokio::test]
async fn publish_counts_subscribers_and_a_late_one_misses_earlier_messages() {
    let (db, scope) = support::client().await;
    let channel = &scope.key("news");
    assert_eq!(db.publish(channel, "early").await.unwrap(), 0);
    let mut news = db.subscribe(channel).await.unwrap();
    assert_eq!(db.publish(channel, "late").await.unwrap(), 1);
    let message = next_message(&mut news).await;
    assert_eq!(
        (message.channel(), message.pattern(), message.payload()),
        (channel.as_bytes(), None, &b"late"[..])
    );
}

#[tokio::test]
async fn one_stream_holds_several_channels_and_drops_some() {
    let (db, scope) = support::client().await;
    let [a, b, c] = &scope.keys(["a", "b", "c"]);
    let publish_all = async || {
        db.pipeline([db.publish(a, "a"), db.publish(b, "b"), db.publish(c, "c")]).await.unwrap()
    };
    let mut stream = db.subscribe([a, b, a]).await.unwrap();
    assert_eq!(publish_all().await, [1, 1, 0]);
    assert_eq!([next_text(&mut stream).await, next_text(&mut stream).await], ["a", "b"]);

    stream.subscribe([b, c]).await.unwrap();
    stream.unsubscribe([a, &scope.key("never")]).await.unwrap();
    assert_eq!(publish_all().await, [0, 1, 1]);
    assert_eq!([next_text(&mut stream).await, next_text(&mut stream).await], ["b", "c"]);
}

#[tokio::test]
async fn a_stream_without_channels_stays_open() {
    let (db, scope) = support::client().await;
    let channel = &scope.key("news");
    let mut stream = soon(db.subscribe(())).await.unwrap();
    stream.subscribe(channel).await.unwrap();
    soon(stream.unsubscribe(())).await.unwrap();
    assert_eq!(db.publish(channel, "kept").await.unwrap(), 1);
    assert_eq!(next_text(&mut stream).await, "kept");

    stream.unsubscribe(channel).await.unwrap();
    assert!(stream.next().now_or_never().is_none());
    stream.subscribe(channel).await.unwrap();
    db.publish(channel, "again").await.unwrap();
    assert_eq!(next_text(&mut stream).await, "again");
}

#[tokio::test]
async fn a_pattern_delivers_with_the_channel_that_matched() {
    let (db, scope) = support::client().await;
    let [pattern, channel, end] = &scope.keys(["news.*", "news.sport", "end"]);
    let mut stream = db.psubscribe(pattern).await.unwrap();
    let mut plain = db.subscribe([channel, pattern]).await.unwrap();
    db.publish(channel, "goal").await.unwrap();
    let message = next_message(&mut stream).await;
    assert_eq!(
        (message.channel(), message.pattern()),
        (channel.as_bytes(), Some(pattern.as_bytes()))
    );

    stream.subscribe(end).await.unwrap();
    stream.punsubscribe(pattern).await.unwrap();
    db.pipeline([db.publish(pattern, "literal"), db.publish(end, "end")]).await.unwrap();
    assert_eq!(next_text(&mut stream).await, "end");
    assert_eq!([next_text(&mut plain).await, next_text(&mut plain).await], ["goal", "literal"]);
}

#[tokio::test]
async fn channels_and_payloads_are_any_bytes() {
    let (db, scope) = support::client().await;
    let channel = [scope.key("").as_bytes(), b"\xff\r\n"].concat();
    let mut stream = db.subscribe(&channel).await.unwrap();
    db.pipeline([
        db.publish(&channel, b"\xfe"),
        db.publish(&channel, 42),
        db.publish(&channel, ""),
    ])
    .await
    .unwrap();
    let binary = next_message(&mut stream).await;
    assert_eq!((binary.channel(), binary.payload()), (&channel[..], &b"\xfe"[..]));
    fails(binary.parse::<String>(), ErrorKind::Conversion);
    assert_eq!(next_message(&mut stream).await.parse::<u16>().unwrap(), 42);
    assert_eq!(next_text(&mut stream).await, "");
}

#[tokio::test]
async fn streams_share_a_channel_until_the_last_one_is_dropped() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    let (mut first, mut second) =
        tokio::try_join!(db.subscribe("news"), db.subscribe("news")).unwrap();
    assert_eq!(db.publish("news", "both").await.unwrap(), 1);
    assert_eq!([next_text(&mut first).await, next_text(&mut second).await], ["both", "both"]);
    assert_eq!(lab.relay.total_links(), 2);

    drop(first);
    second.subscribe("other").await.unwrap();
    assert_eq!(db.publish("news", "second").await.unwrap(), 1);
    assert_eq!(next_text(&mut second).await, "second");
    drop(second);
    eventually("the channel is dropped", async || subscribers(&db, "news").await == 0).await;
}

#[tokio::test]
async fn a_channel_can_be_taken_again_right_after_it_was_dropped() {
    let (db, scope) = support::client().await;
    let channel = &scope.key("news");
    for round in 0..50 {
        let mut stream = db.subscribe(channel).await.unwrap();
        db.publish(channel, round).await.unwrap();
        assert_eq!(next_text(&mut stream).await, round.to_string());
    }
}

#[tokio::test]
async fn a_transaction_can_publish_to_the_clients_own_subscription() {
    let (db, scope) = support::client().await;
    let channel = &scope.key("news");
    let mut stream = db.subscribe(channel).await.unwrap();
    assert_eq!(
        db.transaction((db.publish(channel, "hi"), db.incr(scope.key("n")))).await.unwrap().1,
        1
    );
    assert_eq!(next_text(&mut stream).await, "hi");
}

#[tokio::test]
async fn no_message_is_lost_while_channels_change_and_receives_are_cancelled() {
    let (db, scope) = support::client().await;
    let [numbers, other] = &scope.keys(["numbers", "other"]);
    let mut stream = db.subscribe(numbers).await.unwrap();
    let publish = async {
        for number in 0..500 {
            db.publish(numbers, number).await.unwrap();
        }
    };
    let receive = async {
        for number in 0..500 {
            match number % 4 {
                0 => stream.subscribe(other).await.unwrap(),
                1 => stream.unsubscribe(other).await.unwrap(),
                2 => drop(stream.subscribe(other).now_or_never()),
                _ => drop(stream.unsubscribe(other).now_or_never()),
            }
            let text = loop {
                match next_text(&mut stream).now_or_never() {
                    Some(text) => break text,
                    None => tokio::task::yield_now().await,
                }
            };
            assert_eq!(text, number.to_string());
        }
    };
    soon(async { tokio::join!(publish, receive) }).await;
}

#[tokio::test]
async fn a_forbidden_channel_is_an_error_that_spares_the_others() {
    let lab = Lab::start().await;
    lab.run("ACL SETUSER app on >word +@all resetchannels &open*").await;
    let db = lab.connect("username=app&password=word").await;
    let mut stream = db.subscribe("open").await.unwrap();
    assert_eq!(stream.subscribe(["open2", "secret"]).await.unwrap_err().code(), Some("NOPERM"));
    assert_eq!(db.subscribe("secret").await.err().unwrap().code(), Some("NOPERM"));
    stream.subscribe("open2").await.unwrap();

    lab.relay.cut();
    support::next_gap(&mut stream).await;
    lab.admin
        .pipeline([lab.admin.publish("open", 1), lab.admin.publish("open2", 2)])
        .await
        .unwrap();
    assert_eq!([next_text(&mut stream).await, next_text(&mut stream).await], ["1", "2"]);
}
