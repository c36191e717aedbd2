//! Lists.

use super::Client;
use crate::{
    command::Cmd,
    convert::{Arg, ArgWriter, Args, FromReply, Written, seconds},
    exec::{Command, Spec, spec},
};
use std::time::Duration;

/// An end of a list.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum End {
    /// The head, at index 0.
    Left,
    /// The tail.
    Right,
}

impl Arg for End {
    fn write_arg(&self, out: ArgWriter<'_>) -> Written {
        out.bytes(if *self == Self::Left { b"LEFT" } else { b"RIGHT" })
    }
}

impl Client {
    /// Adds values at the head, and returns the new length. No values leave the list as it is.
    pub fn lpush(&self, key: impl Arg, values: impl Args) -> Cmd<'_, u64> {
        self.push(spec!("LPUSH"), key, values)
    }

    /// Adds values at the tail, and returns the new length. No values leave the list as it is.
    pub fn rpush(&self, key: impl Arg, values: impl Args) -> Cmd<'_, u64> {
        self.push(spec!("RPUSH"), key, values)
    }

    fn push(&self, spec: &Spec, key: impl Arg, values: impl Args) -> Cmd<'_, u64> {
        self.call(spec, |c| {
            if c.key(&key).arg(values).added_nothing() {
                *c = Command::new(spec!("LLEN"));
                c.key(key);
            }
            c
        })
    }

    /// The length of a list: 0 if it is missing.
    pub fn llen(&self, key: impl Arg) -> Cmd<'_, u64> {
        self.call(spec!("LLEN"), |c| c.key(key))
    }

    /// The elements from `start` to `stop`, both included. Negative indexes count from the tail.
    pub fn lrange<V: FromReply>(&self, key: impl Arg, start: i64, stop: i64) -> Cmd<'_, Vec<V>> {
        self.call(spec!("LRANGE"), |c| c.key(key).arg((start, stop)))
    }

    /// Takes the first element.
    pub fn lpop<V: FromReply>(&self, key: impl Arg) -> Cmd<'_, Option<V>> {
        self.call(spec!("LPOP"), |c| c.key(key))
    }

    /// Takes the last element.
    pub fn rpop<V: FromReply>(&self, key: impl Arg) -> Cmd<'_, Option<V>> {
        self.call(spec!("RPOP"), |c| c.key(key))
    }

    /// Like [`brpop`](Self::brpop), from the head.
    pub fn blpop<K: FromReply, V: FromReply>(
        &self,
        keys: impl Args,
        timeout: impl Into<Option<Duration>>,
    ) -> Cmd<'_, Option<(K, V)>> {
        self.blocking_pop(spec!("BLPOP"), keys, timeout.into())
    }

    /// Takes the last element of the first of these lists that has one, and returns it with its key.
    /// It waits for one until `timeout`, or with `None` for ever, on a connection of its own.
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, an element that it took is put back. A crash or a broken socket can
    /// still lose one; [`blmove`](Self::blmove) guards against that.
    pub fn brpop<K: FromReply, V: FromReply>(
        &self,
        keys: impl Args,
        timeout: impl Into<Option<Duration>>,
    ) -> Cmd<'_, Option<(K, V)>> {
        self.blocking_pop(spec!("BRPOP"), keys, timeout.into())
    }

    pub(super) fn blocking_pop<T: FromReply>(
        &self,
        spec: &Spec,
        keys: impl Args,
        timeout: Option<Duration>,
    ) -> Cmd<'_, T> {
        self.call(spec, |c| {
            c.keys(keys).or_reject("there is no key to wait on").arg(seconds(timeout))
        })
    }

    /// Moves an element from one list to another and returns it, waiting like [`brpop`](Self::brpop).
    pub fn blmove<V: FromReply>(
        &self,
        source: impl Arg,
        destination: impl Arg,
        from: End,
        to: End,
        timeout: impl Into<Option<Duration>>,
    ) -> Cmd<'_, Option<V>> {
        self.call(spec!("BLMOVE"), |c| {
            c.keys((source, destination)).arg((from, to, seconds(timeout.into())))
        })
    }
}
