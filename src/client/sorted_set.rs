//! The members of a sorted set, one by one.

use super::{Client, conditions::conditions, list_pop::MPop, sorted_set_algebra::Members};
use crate::{
    command::{Cmd, builder},
    convert::{Arg, ArgWriter, Args, FromReply, Written, signed},
    error::Result,
    exec::{Local, spec},
    resp::Reply,
};
use std::time::Duration;

/// An end of a sorted set.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Extreme {
    /// The lowest scores.
    Min,
    /// The highest scores.
    Max,
}

impl Arg for Extreme {
    fn write_arg(&self, out: ArgWriter<'_>) -> Written {
        out.bytes(if *self == Self::Min { b"MIN" } else { b"MAX" })
    }
}

/// A key, and members that were taken from it with their scores.
type Popped<K, V> = Option<(K, Vec<(V, f64)>)>;

impl Client {
    /// Stores pairs of scores and members, and returns how many members are new. No pairs give 0.
    pub fn zadd(&self, key: impl Arg, scores_and_members: impl Args) -> ZAdd<'_, u64> {
        ZAdd(self.call(spec!("ZADD"), |c| {
            c.key(key).options_here().arg(scores_and_members).in_pairs().or_settle(Local::Zero)
        }))
    }

    /// Like [`zincrby`](Self::zincrby), with the conditions of `zadd`. `None` if one is not met.
    pub fn zadd_incr(&self, key: impl Arg, by: f64, member: impl Arg) -> ZAdd<'_, Option<f64>> {
        ZAdd(self.call(spec!("ZADD"), |c| c.key(key).options_here().arg(("INCR", by, member))))
    }

    /// Adds to a member's score, and returns the new one. A missing member starts at 0.
    pub fn zincrby(&self, key: impl Arg, by: f64, member: impl Arg) -> Cmd<'_, f64> {
        self.call(spec!("ZINCRBY"), |c| c.key(key).arg((by, member)))
    }

    /// Removes members, and returns how many existed. No members give 0.
    pub fn zrem(&self, key: impl Arg, members: impl Args) -> Cmd<'_, u64> {
        self.call(spec!("ZREM"), |c| c.key(key).arg(members).or_settle(Local::Zero))
    }

    /// The number of members: 0 if the key is missing.
    pub fn zcard(&self, key: impl Arg) -> Cmd<'_, u64> {
        self.call(spec!("ZCARD"), |c| c.key(key))
    }

    /// A member's score, or `None` if it is missing.
    pub fn zscore(&self, key: impl Arg, member: impl Arg) -> Cmd<'_, Option<f64>> {
        self.call(spec!("ZSCORE"), |c| c.key(key).arg(member))
    }

    /// The score of each member, in order. No members give an empty list.
    pub fn zmscore(&self, key: impl Arg, members: impl Args) -> Cmd<'_, Vec<Option<f64>>> {
        self.call(spec!("ZMSCORE"), |c| c.key(key).arg(members).or_settle(Local::EmptyList))
    }

    /// A member's place, from 0 for the lowest score, or `None` if it is missing.
    pub fn zrank(&self, key: impl Arg, member: impl Arg) -> ZRank<'_, Option<u64>> {
        ZRank(self.call(spec!("ZRANK"), |c| c.key(key).arg(member)))
    }

    /// A member's place, from 0 for the highest score, or `None` if it is missing.
    pub fn zrevrank(&self, key: impl Arg, member: impl Arg) -> ZRank<'_, Option<u64>> {
        ZRank(self.call(spec!("ZREVRANK"), |c| c.key(key).arg(member)))
    }

    /// A member at random, or `None` if the key is missing.
    pub fn zrandmember<V: FromReply>(&self, key: impl Arg) -> Cmd<'_, Option<V>> {
        self.call(spec!("ZRANDMEMBER"), |c| c.key(key))
    }

    /// Up to `count` different members at random. A negative count gives exactly that many, with repeats.
    pub fn zrandmember_count<V: FromReply>(
        &self,
        key: impl Arg,
        count: i64,
    ) -> Members<'_, Vec<V>> {
        Members(self.call(spec!("ZRANDMEMBER"), |c| c.key(key).arg(count)))
    }

    /// Takes the member with the lowest score.
    pub fn zpopmin<V: FromReply>(&self, key: impl Arg) -> Cmd<'_, Option<(V, f64)>> {
        self.call_with(spec!("ZPOPMIN"), only_pair, |c| c.key(key))
    }

    /// Takes the member with the highest score.
    pub fn zpopmax<V: FromReply>(&self, key: impl Arg) -> Cmd<'_, Option<(V, f64)>> {
        self.call_with(spec!("ZPOPMAX"), only_pair, |c| c.key(key))
    }

    /// Takes up to `count` members, lowest score first.
    pub fn zpopmin_count<V: FromReply>(&self, key: impl Arg, count: u64) -> Cmd<'_, Vec<(V, f64)>> {
        self.call(spec!("ZPOPMIN"), |c| {
            c.key(key).arg(signed(count)).settle_if(count == 0, Local::EmptyList)
        })
    }

    /// Takes up to `count` members, highest score first.
    pub fn zpopmax_count<V: FromReply>(&self, key: impl Arg, count: u64) -> Cmd<'_, Vec<(V, f64)>> {
        self.call(spec!("ZPOPMAX"), |c| {
            c.key(key).arg(signed(count)).settle_if(count == 0, Local::EmptyList)
        })
    }

    /// Takes members from the first of these keys that has any, and returns them with that key. No keys
    /// give `None`. Redis 7.
    pub fn zmpop<K: FromReply, V: FromReply>(
        &self,
        keys: impl Args,
        from: Extreme,
    ) -> MPop<'_, Popped<K, V>> {
        MPop(self.call(spec!("ZMPOP"), |c| c.counted_keys(keys).or_settle(Local::Nil).arg(from)))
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

    /// Like [`zmpop`](Self::zmpop), waiting like [`brpop`](Self::brpop). Redis 7.
    pub fn bzmpop<K: FromReply, V: FromReply>(
        &self,
        keys: impl Args,
        from: Extreme,
        timeout: impl Into<Option<Duration>>,
    ) -> MPop<'_, Popped<K, V>> {
        self.blocking_mpop(spec!("BZMPOP"), keys, from, timeout.into())
    }
}

fn only_pair<V: FromReply>(reply: Reply<'_>) -> Result<Option<(V, f64)>> {
    reply.parse::<Vec<_>>().map(|mut pairs| pairs.pop())
}

builder! {
    /// A ZADD with its options, from [`Client::zadd`].
    ZAdd
}

conditions! { ZAdd:
    /// Only adds members, and changes no score.
    nx,
    /// Only changes scores, and adds no member.
    xx,
    /// Changes a score only if that raises it.
    gt,
    /// Changes a score only if that lowers it.
    lt,
}

impl ZAdd<'_, u64> {
    /// Also counts the members whose score has changed.
    #[doc(alias = "CH")]
    pub fn count_changed(self) -> Self {
        Self(self.0.option("CH"))
    }
}

builder! {
    /// A member's place, from [`Client::zrank`] or [`Client::zrevrank`].
    ZRank
}

impl<'a> ZRank<'a, Option<u64>> {
    /// Returns the score too. Redis 7.2.
    pub fn with_score(self) -> Cmd<'a, Option<(u64, f64)>> {
        self.0.option("WITHSCORE").read_with(FromReply::from_reply)
    }
}
