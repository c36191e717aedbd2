//! Publishing and subscribing.

use super::Client;
use crate::{
    command::Cmd,
    convert::{Arg, Args},
    error::Result,
    exec::spec,
    pubsub::{Kind, Subscription},
    resp::Encoder,
};

impl Client {
    /// Sends a message, and returns how many subscriptions on that server it reached. All of one
    /// client's subscriptions to a channel count as one.
    pub fn publish(&self, channel: impl Arg, message: impl Arg) -> Cmd<'_, u64> {
        self.call(spec!("PUBLISH"), |c| c.arg((channel, message)))
    }

    /// Subscribes to channels, and returns once the server has confirmed: whatever is published from
    /// then on arrives, or is reported as a gap.
    pub async fn subscribe(&self, channels: impl Args) -> Result<Subscription> {
        Subscription::open(
            &self.services.hub,
            &self.handle,
            Kind::Channel,
            Encoder::to_names(&channels),
        )
        .await
    }

    /// Like [`subscribe`](Self::subscribe), for every channel that matches a glob pattern.
    pub async fn psubscribe(&self, patterns: impl Args) -> Result<Subscription> {
        Subscription::open(
            &self.services.hub,
            &self.handle,
            Kind::Pattern,
            Encoder::to_names(&patterns),
        )
        .await
    }

    /// Like [`subscribe`](Self::subscribe), for sharded channels (Redis 7 and later).
    pub async fn ssubscribe(&self, channels: impl Args) -> Result<Subscription> {
        Subscription::open(
            &self.services.hub,
            &self.handle,
            Kind::Shard,
            Encoder::to_names(&channels),
        )
        .await
    }
}
