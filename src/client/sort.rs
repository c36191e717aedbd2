//! SORT.

use super::Client;
use crate::{
    command::{Cmd, builder},
    convert::{Arg, FromReply, signed},
    exec::{Flags, spec},
};

impl Client {
    /// The elements of a list, set or sorted set, in numeric order.
    pub fn sort<V: FromReply>(&self, key: impl Arg) -> Sort<'_, Vec<V>> {
        Sort(self.call(spec!("SORT"), |c| {
            c.flags -= Flags::WRITES;
            c.key(key)
        }))
    }

    /// The same as a command that replicas and read-only users may run. Redis 7.
    pub fn sort_ro<V: FromReply>(&self, key: impl Arg) -> Sort<'_, Vec<V>> {
        Sort(self.call(spec!("SORT_RO"), |c| {
            c.flags -= Flags::UNKNOWN_KEYS;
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
        Self(self.0.option(("LIMIT", signed(offset), signed(count))))
    }

    /// Sorts from high to low.
    pub fn desc(self) -> Self {
        Self(self.0.option("DESC"))
    }

    /// Compares as text instead of as numbers.
    pub fn alpha(self) -> Self {
        Self(self.0.option("ALPHA"))
    }

    /// Stores the result as a list, and returns its length.
    pub fn store(self, key: impl Arg) -> Cmd<'a, u64> {
        let store = self.0.edit(|c| {
            if c.word(0) == b"SORT_RO" {
                c.reject("sort_ro cannot store its result; use sort");
            }
            c.arg("STORE").key(key).flag(Flags::WRITES)
        });
        store.read_with(u64::from_reply)
    }
}
