//! Sorted sets.

use super::Client;
use crate::{
    command::{Cmd, builder},
    convert::{Arg, Args, FromReply},
    error::Result,
    exec::{Local, spec},
    resp::Reply,
};
use std::time::Duration;

impl Client {
    /// Stores pairs of scores and members, and returns how many members are new. No pairs give 0.
    pub fn zadd(&self, key: impl Arg, scores_and_members: impl Args) -> Cmd<'_, u64> {
        self.call(spec!("ZADD"), |c| {
            c.key(key).arg(scores_and_members).in_pairs().or_settle(Local::Zero)
        })
    }

    /// Removes members, and returns how many existed. No members give 0.
    pub fn zrem(&self, key: impl Arg, members: impl Args) -> Cmd<'_, u64> {
        self.call(spec!("ZREM"), |c| c.key(key).arg(members).or_settle(Local::Zero))
    }

    /// A member's score, or `None` if it is missing.
    pub fn zscore(&self, key: impl Arg, member: impl Arg) -> Cmd<'_, Option<f64>> {
        self.call(spec!("ZSCORE"), |c| c.key(key).arg(member))
    }

    /// The members from rank `start` to `stop`, both included. Negative ranks count from the highest.
    pub fn zrange<V: FromReply>(&self, key: impl Arg, start: i64, stop: i64) -> ZRange<'_, Vec<V>> {
        ZRange(self.call(spec!("ZRANGE"), |c| c.key(key).arg((start, stop))))
    }

    /// Takes the member with the lowest score.
    pub fn zpopmin<V: FromReply>(&self, key: impl Arg) -> Cmd<'_, Option<(V, f64)>> {
        self.call_with(spec!("ZPOPMIN"), only_pair, |c| c.key(key))
    }

    /// Takes up to `count` members, lowest score first.
    pub fn zpopmin_count<V: FromReply>(&self, key: impl Arg, count: u64) -> Cmd<'_, Vec<(V, f64)>> {
        self.call(spec!("ZPOPMIN"), |c| c.key(key).arg(count))
    }

    /// Takes the member with the lowest score, waiting like [`brpop`](Self::brpop).
    pub fn bzpopmin<K: FromReply, V: FromReply>(
        &self,
        keys: impl Args,
        timeout: impl Into<Option<Duration>>,
    ) -> Cmd<'_, Option<(K, V, f64)>> {
        self.blocking_pop(spec!("BZPOPMIN"), keys, timeout.into())
    }

    /// Takes the member with the highest score, waiting like [`brpop`](Self::brpop).
    pub fn bzpopmax<K: FromReply, V: FromReply>(
        &self,
        keys: impl Args,
        timeout: impl Into<Option<Duration>>,
    ) -> Cmd<'_, Option<(K, V, f64)>> {
        self.blocking_pop(spec!("BZPOPMAX"), keys, timeout.into())
    }
}

fn only_pair<V: FromReply>(reply: Reply<'_>) -> Result<Option<(V, f64)>> {
    reply.parse::<Vec<_>>().map(|mut pairs| pairs.pop())
}

builder! {
    /// A ZRANGE with its options, from [`Client::zrange`].
    ZRange
}

impl<'a, V: FromReply> ZRange<'a, Vec<V>> {
    /// Returns each member with its score.
    pub fn with_scores(self) -> Cmd<'a, Vec<(V, f64)>> {
        self.0.edit(|c| c.arg("WITHSCORES")).read_with(FromReply::from_reply)
    }
}
