//! Strings that hold a number.

use super::{Client, lifetime::lifetime_options};
use crate::{
    command::{Cmd, builder},
    convert::{Arg, FromReply},
    error::Result,
    exec::spec,
    resp::Reply,
};

impl Client {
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

    /// Adds an amount that need not be whole, and returns the new value.
    pub fn incrbyfloat(&self, key: impl Arg, by: f64) -> Cmd<'_, f64> {
        self.call(spec!("INCRBYFLOAT"), |c| c.key(key).arg(by))
    }

    /// Like [`incrby`](Self::incrby), with options for bounds and a lifetime. Redis 8.8.
    pub fn increx(&self, key: impl Arg, by: i64) -> IncrEx<'_, Increment<i64>> {
        IncrEx(self.call(spec!("INCREX"), |c| c.key(key).arg(("BYINT", by))))
    }

    /// The same for a number that need not be whole. Redis 8.8.
    pub fn increx_float(&self, key: impl Arg, by: f64) -> IncrEx<'_, Increment<f64>> {
        IncrEx(self.call(spec!("INCREX"), |c| c.key(key).arg(("BYFLOAT", by))))
    }
}

/// The result of [`Client::increx`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Increment<N> {
    /// What the counter holds now.
    pub value: N,
    /// What was really added: 0 if a bound stood in the way.
    pub added: N,
}

impl<N: FromReply> FromReply for Increment<N> {
    fn from_reply(reply: Reply<'_>) -> Result<Self> {
        reply.parse().map(|(value, added)| Self { value, added })
    }
}

builder! {
    /// An INCREX with its options, from [`Client::increx`].
    IncrEx
}
lifetime_options!(IncrEx: persist);

impl<N: Arg> IncrEx<'_, Increment<N>> {
    /// Changes nothing if the result would be less than this.
    pub fn at_least(self, bound: N) -> Self {
        Self(self.0.option(("LBOUND", bound)))
    }

    /// Changes nothing if the result would be more than this.
    pub fn at_most(self, bound: N) -> Self {
        Self(self.0.option(("UBOUND", bound)))
    }

    /// Stops at a bound instead of changing nothing.
    pub fn saturate(self) -> Self {
        Self(self.0.option("SATURATE"))
    }

    /// Sets the lifetime only if the key has none yet, as a fixed window needs.
    pub fn enx(self) -> Self {
        Self(self.0.option("ENX"))
    }
}
