//! What two strings have in common.

use super::Client;
use crate::{
    command::{Cmd, builder},
    convert::{Arg, FromReply, record, signed},
    error::Result,
    exec::spec,
    resp::Reply,
};
use std::ops::RangeInclusive;

impl Client {
    /// The longest sequence of bytes that two values share, in order but with gaps. Redis 7.
    pub fn lcs<V: FromReply>(&self, first: impl Arg, second: impl Arg) -> Cmd<'_, V> {
        self.call(spec!("LCS"), |c| c.keys((first, second)))
    }

    /// The length of [`lcs`](Self::lcs).
    pub fn lcs_len(&self, first: impl Arg, second: impl Arg) -> Cmd<'_, u64> {
        self.call(spec!("LCS"), |c| c.keys((first, second)).arg("LEN"))
    }

    /// Where the runs of [`lcs`](Self::lcs) are in the two values.
    pub fn lcs_idx(&self, first: impl Arg, second: impl Arg) -> LcsIdx<'_, LcsMatches> {
        LcsIdx(self.call(spec!("LCS"), |c| c.keys((first, second)).arg(("IDX", "WITHMATCHLEN"))))
    }
}

builder! {
    /// An LCS that returns positions, from [`Client::lcs_idx`].
    LcsIdx
}

impl<T> LcsIdx<'_, T> {
    /// Leaves out the runs that are shorter than this.
    pub fn min_len(self, bytes: u64) -> Self {
        Self(self.0.option(("MINMATCHLEN", signed(bytes))))
    }
}

/// The result of [`Client::lcs_idx`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct LcsMatches {
    /// The runs, from the last to the first.
    pub matches: Vec<LcsMatch>,
    /// The length of the whole sequence, with any runs that were left out.
    pub len: u64,
}

/// A run of bytes that two values share.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LcsMatch {
    /// Its offsets in the first value.
    pub first: RangeInclusive<u64>,
    /// Its offsets in the second value.
    pub second: RangeInclusive<u64>,
    /// Its length.
    pub len: u64,
}

record!(LcsMatches { "matches" => matches, "len" => len });

impl FromReply for LcsMatch {
    fn from_reply(reply: Reply<'_>) -> Result<Self> {
        let ((start, stop), (other_start, other_stop), len) = reply.parse()?;
        Ok(Self { first: start..=stop, second: other_start..=other_stop, len })
    }
}
