//! Unions, intersections and differences of sorted sets. A plain set counts as one with scores of 1.

use super::{
    Client,
    set::{InterCard, NO_SOURCE},
};
use crate::{
    command::{Cmd, builder},
    convert::{Arg, Args, FromReply},
    exec::{Choice, Local, Spec, spec},
};

impl Client {
    /// The members of the first key that are in none of the others. No keys give an empty list.
    pub fn zdiff<V: FromReply>(&self, keys: impl Args) -> Members<'_, Vec<V>> {
        Members(self.combine(spec!("ZDIFF"), keys))
    }

    /// The members that are in all of the keys, by the sum of their scores. No keys give an empty list.
    pub fn zinter<V: FromReply>(&self, keys: impl Args) -> Combine<'_, Vec<V>> {
        Combine(self.combine(spec!("ZINTER"), keys))
    }

    /// The members that are in any of the keys, by the sum of their scores. No keys give an empty list.
    pub fn zunion<V: FromReply>(&self, keys: impl Args) -> Combine<'_, Vec<V>> {
        Combine(self.combine(spec!("ZUNION"), keys))
    }

    fn combine<V: FromReply>(&self, spec: &Spec, keys: impl Args) -> Cmd<'_, Vec<V>> {
        self.call(spec, |c| c.counted_keys(keys).or_settle(Local::EmptyList))
    }

    /// How many members are in all of the keys. No keys give 0. Redis 7.
    pub fn zintercard(&self, keys: impl Args) -> InterCard<'_, u64> {
        InterCard(self.call(spec!("ZINTERCARD"), |c| c.counted_keys(keys).or_settle(Local::Zero)))
    }

    /// Replaces `destination` with the [`zdiff`](Self::zdiff), and returns its size. No keys are an error.
    pub fn zdiffstore(&self, destination: impl Arg, keys: impl Args) -> Cmd<'_, u64> {
        self.store_combined(spec!("ZDIFFSTORE"), destination, keys)
    }

    /// Like [`zdiffstore`](Self::zdiffstore), for the [`zinter`](Self::zinter).
    pub fn zinterstore(&self, destination: impl Arg, keys: impl Args) -> Combine<'_, u64> {
        Combine(self.store_combined(spec!("ZINTERSTORE"), destination, keys))
    }

    /// Like [`zdiffstore`](Self::zdiffstore), for the [`zunion`](Self::zunion).
    pub fn zunionstore(&self, destination: impl Arg, keys: impl Args) -> Combine<'_, u64> {
        Combine(self.store_combined(spec!("ZUNIONSTORE"), destination, keys))
    }

    fn store_combined(&self, spec: &Spec, destination: impl Arg, keys: impl Args) -> Cmd<'_, u64> {
        self.call(spec, |c| c.key(destination).counted_keys(keys).or_reject(NO_SOURCE))
    }
}

builder! {
    /// Members of a sorted set, from [`Client::zdiff`] or [`Client::zrandmember_count`].
    Members
}

impl<'a, V: FromReply> Members<'a, Vec<V>> {
    /// Returns each member with its score.
    pub fn with_scores(self) -> Cmd<'a, Vec<(V, f64)>> {
        self.0.choose(Choice::Shape, "WITHSCORES").read_with(FromReply::from_reply)
    }
}

/// How the scores that a member has in several keys become one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Aggregate {
    /// Their sum, which is the default.
    Sum,
    /// The lowest.
    Min,
    /// The highest.
    Max,
    /// The number of keys that have the member, or the sum of their weights. Redis 8.8.
    Count,
}

builder! {
    /// A union or intersection with its options, from [`Client::zunion`] and its relatives.
    Combine
}

impl<T> Combine<'_, T> {
    /// Multiplies the scores of each key by a number. There must be one for each key.
    pub fn weights(self, weights: &[f64]) -> Self {
        Self(self.0.edit(|c| {
            let destinations = usize::from(c.word(0).ends_with(b"STORE"));
            if c.encoder.keys().count() != destinations + weights.len() {
                c.reject("there must be one weight for each key");
            }
            c.arg(("WEIGHTS", weights))
        }))
    }

    /// Combines a member's scores in this way.
    pub fn aggregate(self, aggregate: Aggregate) -> Self {
        let word = match aggregate {
            Aggregate::Sum => "SUM",
            Aggregate::Min => "MIN",
            Aggregate::Max => "MAX",
            Aggregate::Count => "COUNT",
        };
        Self(self.0.choose(Choice::Aggregate, ("AGGREGATE", word)))
    }
}

impl<'a, V: FromReply> Combine<'a, Vec<V>> {
    /// Returns each member with its combined score.
    pub fn with_scores(self) -> Combine<'a, Vec<(V, f64)>> {
        Combine(Members(self.0).with_scores())
    }
}
