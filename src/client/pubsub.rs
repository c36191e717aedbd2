//! Sharded publishing, and what the server knows about channels.

use super::Client;
use crate::{
    command::Cmd,
    convert::{Arg, Args, FromReply},
    exec::{Local, spec},
};

impl Client {
    /// Like [`publish`](Self::publish), to those who used [`ssubscribe`](Self::ssubscribe). In a Cluster
    /// the message stays within the channel's shard. Redis 7.
    pub fn spublish(&self, channel: impl Arg, message: impl Arg) -> Cmd<'_, u64> {
        self.call(spec!("SPUBLISH"), |c| c.key(channel).arg(message))
    }

    /// The channels that match a glob pattern and have a subscriber, not counting pattern subscribers.
    pub fn pubsub_channels<C: FromReply>(&self, pattern: impl Arg) -> Cmd<'_, Vec<C>> {
        self.call(spec!("PUBSUB CHANNELS"), |c| c.arg(pattern))
    }

    /// Each channel with its number of subscribers. The subscriptions of one `Client` count as one. No
    /// channels give an empty list.
    pub fn pubsub_numsub<C: FromReply>(&self, channels: impl Args) -> Cmd<'_, Vec<(C, u64)>> {
        self.call(spec!("PUBSUB NUMSUB"), |c| c.arg(channels).or_settle(Local::EmptyList))
    }

    /// How many different patterns have a subscriber.
    pub fn pubsub_numpat(&self) -> Cmd<'_, u64> {
        self.call(spec!("PUBSUB NUMPAT"), |c| c)
    }

    /// Like [`pubsub_channels`](Self::pubsub_channels), for sharded channels. Redis 7.
    pub fn pubsub_shardchannels<C: FromReply>(&self, pattern: impl Arg) -> Cmd<'_, Vec<C>> {
        self.call(spec!("PUBSUB SHARDCHANNELS"), |c| c.arg(pattern))
    }

    /// Like [`pubsub_numsub`](Self::pubsub_numsub), for sharded channels of one slot. Redis 7.
    pub fn pubsub_shardnumsub<C: FromReply>(&self, channels: impl Args) -> Cmd<'_, Vec<(C, u64)>> {
        self.call(spec!("PUBSUB SHARDNUMSUB"), |c| c.keys(channels).or_settle(Local::EmptyList))
    }
}
