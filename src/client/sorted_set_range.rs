//! Ranges of a sorted set: by rank, by score, or by the members themselves.

use super::Client;
use crate::{
    command::{Cmd, builder},
    convert::{Arg, Args, FromReply, Interval, Notation, signed},
    exec::{Choice, Command, spec},
};

impl Client {
    /// The members from rank `start` to `stop`, both included. Negative ranks count from the highest.
    #[doc(alias = "zrevrange")]
    pub fn zrange<V: FromReply>(&self, key: impl Arg, start: i64, stop: i64) -> ZRange<'_, Vec<V>> {
        ZRange(self.call(spec!("ZRANGE"), |c| c.key(key).arg((start, stop))))
    }

    /// The members whose scores are in a range, such as `10..=20`, lowest first.
    #[doc(alias = "zrevrangebyscore")]
    pub fn zrangebyscore<V: FromReply>(
        &self,
        key: impl Arg,
        scores: impl Interval,
    ) -> ZRange<'_, Vec<V>> {
        ZRange(self.call(spec!("ZRANGE"), |c| c.key(key).arg(by_score(&scores))))
    }

    /// The members in a range of byte strings, such as `"a".."c"`. All must have the same score.
    #[doc(alias = "zrevrangebylex")]
    pub fn zrangebylex<V: FromReply>(
        &self,
        key: impl Arg,
        members: impl Interval,
    ) -> ZRange<'_, Vec<V>> {
        ZRange(self.call(spec!("ZRANGE"), |c| c.key(key).arg(by_member(&members))))
    }

    /// Replaces `destination` with a [`zrange`](Self::zrange) of `source`, and returns its size.
    pub fn zrangestore(
        &self,
        destination: impl Arg,
        source: impl Arg,
        start: i64,
        stop: i64,
    ) -> ZRange<'_, u64> {
        self.store_range((destination, source), (start, stop))
    }

    /// The same for a [`zrangebyscore`](Self::zrangebyscore).
    pub fn zrangestorebyscore(
        &self,
        destination: impl Arg,
        source: impl Arg,
        scores: impl Interval,
    ) -> ZRange<'_, u64> {
        self.store_range((destination, source), by_score(&scores))
    }

    /// The same for a [`zrangebylex`](Self::zrangebylex).
    pub fn zrangestorebylex(
        &self,
        destination: impl Arg,
        source: impl Arg,
        members: impl Interval,
    ) -> ZRange<'_, u64> {
        self.store_range((destination, source), by_member(&members))
    }

    fn store_range(&self, keys: impl Args, range: impl Args) -> ZRange<'_, u64> {
        ZRange(self.call(spec!("ZRANGESTORE"), |c| c.keys(keys).arg(range)))
    }

    /// How many members have a score in this range.
    pub fn zcount(&self, key: impl Arg, scores: impl Interval) -> Cmd<'_, u64> {
        self.call(spec!("ZCOUNT"), |c| c.key(key).arg(Notation::Score.ends(&scores)))
    }

    /// How many members [`zrangebylex`](Self::zrangebylex) would return.
    pub fn zlexcount(&self, key: impl Arg, members: impl Interval) -> Cmd<'_, u64> {
        self.call(spec!("ZLEXCOUNT"), |c| c.key(key).arg(Notation::Member.ends(&members)))
    }

    /// Removes the members that [`zrange`](Self::zrange) would return, and counts them.
    pub fn zremrangebyrank(&self, key: impl Arg, start: i64, stop: i64) -> Cmd<'_, u64> {
        self.call(spec!("ZREMRANGEBYRANK"), |c| c.key(key).arg((start, stop)))
    }

    /// Removes the members whose scores are in a range, and counts them.
    pub fn zremrangebyscore(&self, key: impl Arg, scores: impl Interval) -> Cmd<'_, u64> {
        self.call(spec!("ZREMRANGEBYSCORE"), |c| c.key(key).arg(Notation::Score.ends(&scores)))
    }

    /// Removes the members that [`zrangebylex`](Self::zrangebylex) would return, and counts them.
    pub fn zremrangebylex(&self, key: impl Arg, members: impl Interval) -> Cmd<'_, u64> {
        self.call(spec!("ZREMRANGEBYLEX"), |c| c.key(key).arg(Notation::Member.ends(&members)))
    }
}

fn by_score(scores: &dyn Interval) -> impl Args {
    (Notation::Score.ends(scores), "BYSCORE")
}

fn by_member(members: &dyn Interval) -> impl Args {
    (Notation::Member.ends(members), "BYLEX")
}

builder! {
    /// A range of a sorted set with its options, from [`Client::zrange`] and its relatives.
    ZRange
}

impl<T> ZRange<'_, T> {
    /// Goes from high to low. Ranks then count from the highest; a range of scores or members is still
    /// written low to high.
    pub fn rev(self) -> Self {
        Self(self.0.choose(Choice::Order, "REV").edit(swap_ends))
    }

    /// Skips `offset` members and takes at most `count`. A range of ranks has no use for it.
    pub fn limit(self, offset: u64, count: u64) -> Self {
        Self(self.0.choose(Choice::Count, ("LIMIT", signed(offset), signed(count))))
    }
}

impl<'a, V: FromReply> ZRange<'a, Vec<V>> {
    /// Returns each member with its score. A range of members has no use for it.
    pub fn with_scores(self) -> ZRange<'a, Vec<(V, f64)>> {
        ZRange(self.0.choose(Choice::Shape, "WITHSCORES").read_with(FromReply::from_reply))
    }
}

/// In reverse, the server wants the upper end of a range of scores or members first.
fn swap_ends(command: &mut Command) -> &mut Command {
    let low = 1 + command.encoder.keys().count();
    if !matches!(command.word(low + 2), b"BYSCORE" | b"BYLEX") {
        return command;
    }
    let swapped = [low + 1, low].map(|end| command.word(end).to_vec());
    command.splice(low..low + 2, &swapped)
}
