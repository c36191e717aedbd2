//! The next event of a subscription, when the test knows what it must be.

use super::soon;
use futures::StreamExt;
use redlatch::{Event, Gap, Message, Subscription};

pub async fn next_message(stream: &mut Subscription) -> Message {
    match soon(stream.next()).await {
        Some(Event::Message(message)) => message,
        other => panic!("expected a message, found {other:?}"),
    }
}

pub async fn next_text(stream: &mut Subscription) -> String {
    next_message(stream).await.parse().unwrap()
}

pub async fn next_gap(stream: &mut Subscription) -> Gap {
    match soon(stream.next()).await {
        Some(Event::Gap(gap)) => gap,
        other => panic!("expected a gap, found {other:?}"),
    }
}
