//! Strings and counters.

use super::Client;
use crate::{
    command::{Cmd, builder},
    convert::{Arg, Args, FromReply, millis},
    exec::{Local, spec},
};
use std::time::Duration;

impl Client {
    /// The value of a key, or `None` if it is missing.
    #[inline]
    pub fn get<V: FromReply>(&self, key: impl Arg) -> Cmd<'_, Option<V>> {
        self.call(spec!("GET"), |c| c.key(key))
    }

    /// The value of each key, in order. No keys give an empty list.
    pub fn mget<V: FromReply>(&self, keys: impl Args) -> Cmd<'_, Vec<Option<V>>> {
        self.call(spec!("MGET"), |c| c.keys(keys).or_settle(Local::EmptyList))
    }

    /// Stores a value, and removes any lifetime that the key had.
    #[inline]
    pub fn set(&self, key: impl Arg, value: impl Arg) -> Set<'_, ()> {
        Set(self.call(spec!("SET"), |c| c.key(key).arg(value)))
    }

    /// Stores pairs of keys and values, all at once. No pairs do nothing.
    pub fn mset(&self, keys_and_values: impl Args) -> Cmd<'_, ()> {
        self.call(spec!("MSET"), |c| c.keys_and_values(keys_and_values).or_settle(Local::Ok))
    }

    /// Adds 1, and returns the new value. A missing key counts as 0.
    pub fn incr(&self, key: impl Arg) -> Cmd<'_, i64> {
        self.call(spec!("INCR"), |c| c.key(key))
    }

    /// Adds an amount, and returns the new value.
    pub fn incrby(&self, key: impl Arg, by: i64) -> Cmd<'_, i64> {
        self.call(spec!("INCRBY"), |c| c.key(key).arg(by))
    }

    /// Subtracts 1, and returns the new value.
    pub fn decr(&self, key: impl Arg) -> Cmd<'_, i64> {
        self.call(spec!("DECR"), |c| c.key(key))
    }

    /// Subtracts an amount, and returns the new value.
    pub fn decrby(&self, key: impl Arg, by: i64) -> Cmd<'_, i64> {
        self.call(spec!("DECRBY"), |c| c.key(key).arg(by))
    }
}

builder! {
    /// A SET with its options, from [`Client::set`].
    Set
}

impl<'a, T> Set<'a, T> {
    /// Gives the key a lifetime, rounded up to a millisecond.
    pub fn ttl(self, ttl: Duration) -> Self {
        Self(self.0.edit(|c| c.arg(("PX", millis(ttl)))))
    }

    /// Keeps the lifetime that the key has.
    pub fn keep_ttl(self) -> Self {
        Self(self.0.edit(|c| c.arg("KEEPTTL")))
    }

    /// Stores only if the key is missing, and says whether it did.
    pub fn nx(self) -> Set<'a, bool> {
        self.only_if("NX")
    }

    /// Stores only if the key exists, and says whether it did.
    pub fn xx(self) -> Set<'a, bool> {
        self.only_if("XX")
    }

    fn only_if(self, condition: &str) -> Set<'a, bool> {
        Set(self.0.edit(|c| c.arg(condition)).read_with(|reply| Ok(!reply.is_nil())))
    }
}
