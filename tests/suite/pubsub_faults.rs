//! Subscriptions when sockets break and readers fall behind.

use crate::support::{
    Lab, eventually, fails, ms, next_gap, next_message, next_text, poll_once, soon,
};
use futures::{FutureExt, StreamExt};
use redlatch::{Client, ErrorKind, Event, testing::Direction};
use tokio::time::timeout;

#[tokio::test]
async fn channels_and_patterns_are_subscribed_again_unprompted() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    let mut stream = db.subscribe(["news", "dropped"]).await.unwrap();
    stream.psubscribe("alert.*").await.unwrap();
    stream.unsubscribe("dropped").await.unwrap();
    lab.run("CLIENT KILL TYPE pubsub").await;

    eventually("the pattern is back", async || db.cmd::<u64>("PUBSUB NUMPAT").await.unwrap() == 1)
        .await;
    assert_eq!(next_gap(&mut stream).await.dropped(), None);
    let published = db
        .pipeline([db.publish("news", 1), db.publish("dropped", 2), db.publish("alert.fire", 3)])
        .await;
    assert_eq!(published.unwrap(), [1, 0, 1]);
    assert_eq!([next_text(&mut stream).await, next_text(&mut stream).await], ["1", "3"]);
}

#[tokio::test]
async fn the_gap_comes_only_once_the_subscriptions_are_confirmed_again() {
    let lab = Lab::start().await;
    let db = lab.connect("timeout=30s").await;
    let mut stream = db.subscribe("news").await.unwrap();
    lab.relay.record();
    lab.relay.hold_replies_after("SUBSCRIBE");
    lab.relay.cut();
    lab.until_sent("SUBSCRIBE").await;
    assert!(timeout(ms(50), stream.next()).await.is_err());
    lab.relay.release();
    next_gap(&mut stream).await;
    lab.admin.publish("news", "after").await.unwrap();
    assert_eq!(next_text(&mut stream).await, "after");
}

#[tokio::test]
async fn a_stream_survives_a_restart_and_keeps_what_came_before() {
    let mut lab = Lab::start().await;
    let db = lab.connect("").await;
    let mut stream = db.subscribe("news").await.unwrap();
    db.publish("news", "before").await.unwrap();
    stream.subscribe("confirmed behind the message").await.unwrap();
    lab.server.restart_empty().await.unwrap();
    assert_eq!(next_text(&mut stream).await, "before");
    next_gap(&mut stream).await;
    db.ping().await.unwrap();
    db.publish("news", "after").await.unwrap();
    assert_eq!(next_text(&mut stream).await, "after");
}

#[tokio::test]
async fn an_idle_subscriber_notices_a_dead_socket() {
    let lab = Lab::start().await;
    let db = Client::lazy(lab.url("timeout=500ms")).unwrap();
    let mut stream = db.with_timeout(ms(30_000)).subscribe("news").await.unwrap();
    lab.relay.record();
    lab.relay.freeze();
    next_gap(&mut stream).await;
    assert!(lab.relay.times_sent("PING") > 0);
    lab.admin.publish("news", "after").await.unwrap();
    assert_eq!(next_text(&mut stream).await, "after");
}

#[tokio::test]
async fn answered_pings_leave_an_idle_subscriber_undisturbed() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    let mut stream = db.subscribe("news").await.unwrap();
    let received = lab.relay.bytes(Direction::Replies);
    tokio::time::pause();
    tokio::time::advance(ms(3_000)).await;
    tokio::time::resume();
    eventually("a ping is answered", async || lab.relay.bytes(Direction::Replies) > received).await;
    stream.subscribe("other").await.unwrap();
    db.publish("news", "still here").await.unwrap();
    assert_eq!(next_text(&mut stream).await, "still here");
    assert_eq!(lab.relay.total_links(), 2);
}

#[tokio::test]
async fn subscribe_returns_only_once_the_server_has_confirmed() {
    let lab = Lab::start().await;
    let db = lab.connect("timeout=30s").await;
    lab.relay.record();
    lab.relay.hold_replies_after("SUBSCRIBE");
    let mut first = poll_once(db.subscribe("news")).await;
    tokio::select! {
        _ = &mut first => panic!("nothing was confirmed"),
        () = lab.until_sent("SUBSCRIBE") => {}
    }
    fails(db.with_timeout(ms(50)).subscribe("news").await, ErrorKind::Timeout);
    assert!((&mut first).now_or_never().is_none());
    lab.relay.release();
    let mut stream = first.await.unwrap();
    db.publish("news", "hi").await.unwrap();
    assert_eq!(next_text(&mut stream).await, "hi");
}

#[tokio::test]
async fn a_cancelled_subscribe_leaves_no_subscription() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    let _other = db.subscribe("other").await.unwrap();
    lab.relay.hold(Direction::Replies);
    let reached = async || lab.admin.publish("news", 1).await.unwrap();
    tokio::select! {
        _ = db.subscribe("news") => panic!("nothing was confirmed"),
        () = eventually("the server subscribes", async || reached().await == 1) => lab.relay.release(),
    }
    eventually("the server unsubscribes", async || reached().await == 0).await;
}

#[tokio::test]
async fn a_subscribe_that_is_cut_is_sent_again() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    lab.relay.cut_before_reply("SUBSCRIBE");
    let mut stream = db.subscribe("news").await.unwrap();
    db.publish("news", "hi").await.unwrap();
    let mut messages =
        (&mut stream).filter(|event| std::future::ready(matches!(event, Event::Message(_))));
    assert!(soon(messages.next()).await.is_some());
}

#[tokio::test]
async fn a_slow_reader_loses_its_oldest_messages_and_is_told_how_many() {
    const MESSAGES: u64 = 2_000;
    let lab = Lab::start().await;
    let db = lab.connect("subscription_buffer=256KiB").await;
    let (mut slow, mut fast) =
        (db.subscribe("feed").await.unwrap(), db.subscribe("feed").await.unwrap());
    for start in (0..MESSAGES).step_by(100) {
        let numbers = start..start + 100;
        db.pipeline(
            numbers.clone().map(|n| db.publish("feed", format!("{n:01000}"))).collect::<Vec<_>>(),
        )
        .await
        .unwrap();
        for number in numbers {
            assert_eq!(next_text(&mut fast).await, format!("{number:01000}"));
        }
    }
    let gap = next_gap(&mut slow).await;
    let dropped = gap.dropped().unwrap();
    assert!((100..=262).contains(&(MESSAGES - dropped)), "{gap}");
    assert!(gap.to_string().contains(&dropped.to_string()), "{gap}");
    for number in dropped..MESSAGES {
        assert_eq!(next_text(&mut slow).await, format!("{number:01000}"));
    }
}

#[tokio::test]
async fn a_message_larger_than_the_buffer_is_delivered_or_counted() {
    let lab = Lab::start().await;
    let db = lab.connect("subscription_buffer=4KiB").await;
    let mut stream = db.subscribe("feed").await.unwrap();
    db.publish("feed", vec![b'x'; 100_000]).await.unwrap();
    match soon(stream.next()).await.unwrap() {
        Event::Message(message) => assert_eq!(message.payload().len(), 100_000),
        Event::Gap(gap) => assert_eq!(gap.dropped(), Some(1)),
    }
    db.publish("feed", "small").await.unwrap();
    assert_eq!(next_message(&mut stream).await.payload(), b"small");
}

#[tokio::test]
async fn a_message_past_the_reply_limit_leaves_a_gap() {
    let lab = Lab::start().await;
    let db = lab.connect("max_reply_size=4KiB").await;
    let mut stream = db.subscribe("feed").await.unwrap();
    db.publish("feed", vec![b'x'; 100_000]).await.unwrap();
    next_gap(&mut stream).await;
    db.publish("feed", "small").await.unwrap();
    assert_eq!(next_text(&mut stream).await, "small");
}

#[tokio::test]
async fn a_revoked_channel_does_not_hold_back_the_gap_and_returns_with_its_permission() {
    for revoked in ["a", "b"] {
        let kept = if revoked == "a" { "b" } else { "a" };
        let lab = Lab::start().await;
        lab.run("ACL SETUSER app on >word +@all allchannels").await;
        let db = lab.connect("username=app&password=word").await;
        let mut stream = db.subscribe(["a", "b"]).await.unwrap();
        lab.relay.refuse(true);
        lab.relay.cut();
        lab.run(&format!("ACL SETUSER app resetchannels &{kept}")).await;
        lab.relay.refuse(false);
        next_gap(&mut stream).await;
        assert_eq!(lab.admin.publish(kept, "kept").await.unwrap(), 1);
        assert_eq!(next_text(&mut stream).await, "kept");

        lab.run("ACL SETUSER app allchannels").await;
        next_gap(&mut stream).await;
        lab.admin.publish(revoked, "back").await.unwrap();
        assert_eq!(next_text(&mut stream).await, "back");
    }
}

#[tokio::test]
async fn subscriptions_that_cannot_be_restored_report_a_gap_and_keep_trying() {
    let lab = Lab::start().await;
    lab.run("ACL SETUSER reader on >word +@all allchannels").await;
    let url = format!("redis://reader:word@{}", lab.relay.addr());
    let db = Client::connect(crate::support::with_settings(&url, "")).await.unwrap();
    let mut stream = db.subscribe(["a", "b"]).await.unwrap();
    for (revoke, restore) in [("resetchannels", "allchannels"), ("off", "on")] {
        lab.run(&format!("ACL SETUSER reader {revoke}")).await;
        lab.relay.cut();
        assert_eq!(next_gap(&mut stream).await.dropped(), None);
        lab.run(&format!("ACL SETUSER reader {restore}")).await;
        eventually("one is back", async || lab.admin.publish("a", 1).await.unwrap() == 1).await;
        assert_eq!(next_gap(&mut stream).await.dropped(), None);
        while !matches!(soon(stream.next()).await, Some(Event::Message(_))) {}
        eventually("both are back", async || lab.admin.publish("b", 2).await.unwrap() == 1).await;
        while !matches!(soon(stream.next()).await, Some(Event::Message(_))) {}
    }
}
