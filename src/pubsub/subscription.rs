//! The stream that users read.

use super::{
    Hub,
    event::Event,
    keeper::Keeper,
    mailbox::Mailbox,
    topics::{Kind, Name, ReaderId},
};
use crate::{
    convert::Args,
    error::{Error, Result},
    exec::Handle,
    resp::Encoder,
    task::spawn,
};
use bytes::Bytes;
use futures::Stream;
use std::{
    collections::HashSet,
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};
use tokio::{sync::oneshot, time::timeout_at};

/// A [`Stream`] of the messages on some channels and patterns.
///
/// It subscribes again after a reconnect, and keeps a bounded
/// [buffer](crate::Config::subscription_buffer). Wherever messages may be missing it yields an
/// [`Event::Gap`]. It ends only when the client closes, and dropping it unsubscribes.
///
/// ```
/// use futures::StreamExt;
/// use redlatch::Event;
///
/// # async fn example(db: redlatch::Client) -> redlatch::Result<()> {
/// let mut news = db.subscribe(["news", "alerts"]).await?;
/// while let Some(event) = news.next().await {
///     match event {
///         Event::Message(message) => println!("{}", message.parse::<String>()?),
///         Event::Gap(gap) => eprintln!("{gap}"),
///     }
/// }
/// # Ok(()) }
/// ```
///
/// # Cancel safety
///
/// Waiting for the next item loses nothing. A `subscribe` that fails or is dropped adds none of its
/// channels.
pub struct Subscription {
    hub: Arc<Hub>,
    handle: Handle,
    id: ReaderId,
    mailbox: Arc<Mailbox>,
    names: HashSet<Name>,
}

impl Subscription {
    pub(crate) async fn open(
        hub: &Arc<Hub>,
        handle: &Handle,
        kind: Kind,
        names: Result<Vec<Bytes>>,
    ) -> Result<Self> {
        let mailbox =
            Arc::new(Mailbox::new(handle.core.config.subscription_buffer, handle.core.telemetry()));
        let id = hub.topics.lock().register(&mailbox);
        let mut subscription = Self {
            hub: Arc::clone(hub),
            handle: handle.clone(),
            id,
            mailbox,
            names: HashSet::new(),
        };
        subscription.add(kind, names).await?;
        Ok(subscription)
    }

    /// Adds channels, and returns once the server has confirmed.
    pub async fn subscribe(&mut self, channels: impl Args) -> Result<()> {
        self.add(Kind::Channel, Encoder::to_names(&channels)).await
    }

    /// Adds glob patterns, and returns once the server has confirmed.
    pub async fn psubscribe(&mut self, patterns: impl Args) -> Result<()> {
        self.add(Kind::Pattern, Encoder::to_names(&patterns)).await
    }

    /// Adds sharded channels, and returns once the server has confirmed.
    pub async fn ssubscribe(&mut self, channels: impl Args) -> Result<()> {
        self.add(Kind::Shard, Encoder::to_names(&channels)).await
    }

    /// Drops whatever goes by these names: channels, sharded channels or patterns. Messages that have
    /// already arrived stay in the stream.
    pub async fn unsubscribe(&mut self, channels: impl Args) -> Result<()> {
        self.remove(&[Kind::Channel, Kind::Shard, Kind::Pattern], Encoder::to_names(&channels))
            .await
    }

    /// Drops patterns, and leaves channels of the same name.
    pub async fn punsubscribe(&mut self, patterns: impl Args) -> Result<()> {
        self.remove(&[Kind::Pattern], Encoder::to_names(&patterns)).await
    }

    async fn add(&mut self, kind: Kind, names: Result<Vec<Bytes>>) -> Result<()> {
        self.handle.ensure_open()?;
        let deadline = self.handle.deadline();
        let mut new: Vec<Name> = names?.into_iter().map(|name| Name(kind, name)).collect();
        new.retain(|name| self.names.insert(name.clone()));
        let outcomes: Vec<_> = new.iter().map(|name| self.join(name)).collect();
        let mut joining = Joining { subscription: self, names: new };
        for (name, outcome) in joining.names.iter().zip(outcomes) {
            let Ok(outcome) = timeout_at(deadline, outcome).await else {
                let mut topics = joining.subscription.hub.topics.lock();
                let obstacle = topics.get(name).and_then(|topic| topic.obstacle.clone());
                drop(topics);
                return Err(Error::timeout("the subscription to be confirmed", obstacle.as_ref()));
            };
            outcome.map_err(|_| Error::closed())??;
        }
        joining.names.clear();
        Ok(())
    }

    fn join(&self, name: &Name) -> oneshot::Receiver<Result<()>> {
        let mut topics = self.hub.topics.lock();
        let (topic, is_new) = topics.get_or_add(name);
        let outcome = topic.join(self.id, &self.mailbox);
        let keeper = is_new.then(|| Keeper::new(&self.hub, &self.handle, name.clone(), topic));
        drop(topics);
        keeper.into_iter().for_each(|keeper| drop(spawn(keeper.run())));
        outcome
    }

    async fn remove(&mut self, kinds: &[Kind], names: Result<Vec<Bytes>>) -> Result<()> {
        let deadline = self.handle.deadline();
        let names = names?
            .into_iter()
            .flat_map(|name| kinds.iter().map(move |kind| Name(*kind, name.clone())));
        let confirmations: Vec<_> = names.filter_map(|name| self.leave(&name)).collect();
        // The stream is rid of them already, whatever the server does.
        for confirmation in confirmations {
            let _ = timeout_at(deadline, confirmation).await;
        }
        Ok(())
    }

    fn leave(&mut self, name: &Name) -> Option<oneshot::Receiver<()>> {
        self.names.take(name)?;
        self.hub.topics.lock().get(name).map(|topic| topic.leave(self.id))
    }
}

/// Takes back the names of a `subscribe` that did not get through.
struct Joining<'a> {
    subscription: &'a mut Subscription,
    names: Vec<Name>,
}

impl Drop for Joining<'_> {
    fn drop(&mut self) {
        self.names.iter().for_each(|name| drop(self.subscription.leave(name)));
    }
}

impl Stream for Subscription {
    type Item = Event;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        self.mailbox.poll_next(cx)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut topics = self.hub.topics.lock();
        self.names.iter().for_each(|name| drop(topics.get(name).map(|topic| topic.leave(self.id))));
        topics.unregister(self.id);
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").field("names", &self.names).finish_non_exhaustive()
    }
}
