//! Commands for keys of any type.

use super::Client;
use crate::{
    command::{Cmd, builder},
    convert::{Arg, Args, FromReply, millis},
    error::Result,
    exec::{Flags, Local, spec},
    resp::Reply,
};
use std::time::Duration;

/// How long a key has left.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ttl {
    /// There is no such key.
    Missing,
    /// It has no lifetime.
    Forever,
    /// It expires after this long.
    Left(Duration),
}

impl Ttl {
    fn from_millis(reply: Reply<'_>) -> Result<Self> {
        Ok(match reply.parse::<i64>()? {
            -1 => Self::Forever,
            left => u64::try_from(left)
                .map_or(Self::Missing, |left| Self::Left(Duration::from_millis(left))),
        })
    }
}

impl Client {
    /// Deletes keys, and returns how many existed. No keys give 0.
    pub fn del(&self, keys: impl Args) -> Cmd<'_, u64> {
        self.call(spec!("DEL"), |c| c.keys(keys).or_settle(Local::Zero))
    }

    /// Whether the key exists.
    pub fn exists(&self, key: impl Arg) -> Cmd<'_, bool> {
        self.call(spec!("EXISTS"), |c| c.key(key))
    }

    /// Gives a key a lifetime, rounded up to a millisecond; zero deletes it. False if it is missing.
    pub fn expire(&self, key: impl Arg, ttl: Duration) -> Cmd<'_, bool> {
        self.call(spec!("PEXPIRE"), |c| c.key(key).arg(millis(ttl)))
    }

    /// Removes a key's lifetime, and says whether it had one.
    pub fn persist(&self, key: impl Arg) -> Cmd<'_, bool> {
        self.call(spec!("PERSIST"), |c| c.key(key))
    }

    /// How long a key has left, to the millisecond.
    pub fn ttl(&self, key: impl Arg) -> Cmd<'_, Ttl> {
        self.call_with(spec!("PTTL"), Ttl::from_millis, |c| c.key(key))
    }

    /// The elements of a list, set or sorted set, in numeric order.
    pub fn sort<V: FromReply>(&self, key: impl Arg) -> Sort<'_, Vec<V>> {
        Sort(self.call(spec!("SORT"), |c| {
            c.flags -= Flags::WRITES;
            c.key(key)
        }))
    }
}

builder! {
    /// A SORT with its options, from [`Client::sort`].
    Sort
}

impl<'a, T> Sort<'a, T> {
    /// Sorts by the values of other keys: each element replaces the `*` of the pattern.
    pub fn by(self, pattern: impl Arg) -> Self {
        Self(self.0.edit(|c| c.arg(("BY", pattern)).flag(Flags::UNKNOWN_KEYS)))
    }

    /// Returns the values of other keys instead, or for `#` the element. Ask for an `Option` where
    /// one can be missing, and for tuples if this is given several times.
    pub fn get(self, pattern: impl Arg) -> Self {
        Self(self.0.edit(|c| c.arg(("GET", pattern)).flag(Flags::UNKNOWN_KEYS)))
    }

    /// Skips `offset` elements and returns at most `count`.
    pub fn limit(self, offset: u64, count: u64) -> Self {
        let signed = |number| i64::try_from(number).unwrap_or(i64::MAX);
        Self(self.0.edit(|c| c.arg(("LIMIT", signed(offset), signed(count)))))
    }

    /// Sorts from high to low.
    pub fn desc(self) -> Self {
        Self(self.0.edit(|c| c.arg("DESC")))
    }

    /// Compares as text instead of as numbers.
    pub fn alpha(self) -> Self {
        Self(self.0.edit(|c| c.arg("ALPHA")))
    }

    /// Stores the result as a list, and returns its length.
    pub fn store(self, key: impl Arg) -> Cmd<'a, u64> {
        self.0.edit(|c| c.arg("STORE").key(key).flag(Flags::WRITES)).read_with(u64::from_reply)
    }
}
