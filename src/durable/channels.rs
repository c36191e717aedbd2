//! Subscriptions on a link, which end with it.

use super::Link;
use crate::{
    connection::{Answer, Connection, Deadline, Listener, Notice, Request},
    error::Result,
    exec::{Part, within},
    node::Kept,
    resp::Encoder,
};
use bytes::Bytes;
use parking_lot::Mutex;
use std::{collections::HashMap, sync::Arc};
use tokio::time::Instant;

pub(crate) enum Heard<'a> {
    Message(&'a [u8]),
    /// The channel's slot has moved.
    Ended,
}

/// Runs on the connection's task, so it must not wait.
type Ear = Arc<dyn Fn(Heard<'_>) + Send + Sync>;

#[derive(Clone, Default)]
struct Ears(Arc<Mutex<HashMap<Bytes, Ear>>>);

impl Listener for Ears {
    fn notice(&mut self, notice: Notice<'_>) {
        let (channel, heard) = match notice {
            Notice::Message { channel, payload } | Notice::ShardMessage { channel, payload } => {
                (channel, Heard::Message(payload))
            }
            Notice::ShardEnded { channel } => (channel, Heard::Ended),
            Notice::PatternMessage { .. } => return,
        };
        let ear = self.0.lock().get(channel).cloned();
        if let Some(ear) = ear {
            ear(heard);
        }
    }
}

pub(super) struct Channels {
    ears: Ears,
    /// Under RESP2 a subscribed connection can do nothing else, so it is a second one.
    apart: Option<Kept<Arc<Connection>>>,
}

impl Channels {
    pub(super) fn new(is_resp3: bool) -> Self {
        Self { ears: Ears::default(), apart: (!is_resp3).then(Kept::default) }
    }

    pub(super) fn main_listener(&self) -> Option<Box<dyn Listener>> {
        self.apart.is_none().then(|| Box::new(self.ears.clone()) as _)
    }

    fn second_connection(&self) -> Option<Arc<Connection>> {
        self.apart.as_ref()?.current()
    }

    pub(super) fn is_closed(&self) -> bool {
        self.second_connection().is_some_and(|connection| connection.is_closed())
    }

    pub(super) async fn closed(&self) {
        match self.second_connection() {
            Some(connection) => drop(connection.closed().await),
            None => std::future::pending().await,
        }
    }
}

/// One channel's subscription. Dropping it unsubscribes.
pub(crate) struct Listening {
    link: Arc<Link>,
    channel: Bytes,
    sharded: bool,
}

impl Link {
    /// Whether messages are sure to come from the server that answers this link's requests.
    pub(crate) fn hears_in_order(&self) -> bool {
        self.channels.apart.is_none()
    }

    /// Makes one attempt at `subscribe`, which is a SUBSCRIBE or SSUBSCRIBE of `channel` alone.
    pub(crate) async fn listen(
        self: &Arc<Self>,
        subscribe: Part<'_>,
        deadline: Instant,
        channel: &Bytes,
        sharded: bool,
        ear: impl Fn(Heard<'_>) + Send + Sync + 'static,
    ) -> Result<(Answer, Option<Listening>)> {
        let Channels { ears, apart } = &self.channels;
        let open = |_| {
            let (dialer, ears) = (Arc::clone(&self.node.dialer), Box::new(ears.clone()));
            async move { Connection::open(&dialer, Some(ears)).await.map(Arc::new) }
        };
        let second = match apart {
            // It is never replaced, because its subscriptions would vanish unseen.
            Some(apart) => Some(within(deadline, "a connection", apart.get(|_| true, open)).await?),
            None => None,
        };
        let connection = second.as_deref().unwrap_or(&self.connection);
        ears.0.lock().insert(channel.clone(), Arc::new(ear));
        let listening = Listening { link: Arc::clone(self), channel: channel.clone(), sharded };
        let answer = connection.send(subscribe.request(deadline)).await?;
        if answer.has_errors {
            // Refused, so there is nothing to unsubscribe from.
            ears.0.lock().remove(channel);
            return Ok((answer, None));
        }
        Ok((answer, Some(listening)))
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let Self { link, channel, sharded } = self;
        if link.channels.ears.0.lock().remove(channel).is_none() {
            return;
        }
        let deadline = Deadline::After(link.config().timeout);
        let request = match sharded {
            true => Request::sunsubscribe(channel, deadline),
            false => Request::of(Encoder::of([&b"UNSUBSCRIBE"[..], channel]), deadline),
        };
        let second = link.channels.second_connection();
        second.as_deref().unwrap_or(&link.connection).send(request).detach(drop);
    }
}
