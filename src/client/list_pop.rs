//! Taking elements from lists, with or without waiting.

use super::{Client, list::End};
use crate::{
    command::{Cmd, builder},
    convert::{Arg, Args, FromReply, seconds, signed},
    exec::{Choice, Local, Spec, spec},
};
use std::time::Duration;

const NO_KEY: &str = "there is no key to wait on";

impl Client {
    /// Takes the first element.
    pub fn lpop<V: FromReply>(&self, key: impl Arg) -> Cmd<'_, Option<V>> {
        self.call(spec!("LPOP"), |c| c.key(key))
    }

    /// Takes the last element.
    pub fn rpop<V: FromReply>(&self, key: impl Arg) -> Cmd<'_, Option<V>> {
        self.call(spec!("RPOP"), |c| c.key(key))
    }

    /// Takes up to `count` elements from the head, in that order.
    pub fn lpop_count<V: FromReply>(&self, key: impl Arg, count: u64) -> Cmd<'_, Vec<V>> {
        self.call_with(
            spec!("LPOP"),
            |reply| reply.list_or_nil(),
            |c| c.key(key).arg(signed(count)),
        )
    }

    /// Takes up to `count` elements from the tail, the last one first.
    pub fn rpop_count<V: FromReply>(&self, key: impl Arg, count: u64) -> Cmd<'_, Vec<V>> {
        self.call_with(
            spec!("RPOP"),
            |reply| reply.list_or_nil(),
            |c| c.key(key).arg(signed(count)),
        )
    }

    /// Takes elements from the first of these lists that has any, and returns them with its key. No
    /// keys give `None`. Redis 7.
    pub fn lmpop<K: FromReply, V: FromReply>(
        &self,
        keys: impl Args,
        from: End,
    ) -> MPop<'_, Option<(K, Vec<V>)>> {
        MPop(self.call(spec!("LMPOP"), |c| c.counted_keys(keys).or_settle(Local::Nil).arg(from)))
    }

    /// Moves an element from one list to another and returns it, or `None` if the source is missing.
    #[doc(alias = "rpoplpush")]
    pub fn lmove<V: FromReply>(
        &self,
        source: impl Arg,
        destination: impl Arg,
        from: End,
        to: End,
    ) -> Cmd<'_, Option<V>> {
        self.call(spec!("LMOVE"), |c| c.keys((source, destination)).arg((from, to)))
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
        self.call(spec, |c| c.keys(keys).or_reject(NO_KEY).arg(seconds(timeout)))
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

    /// Like [`lmpop`](Self::lmpop), waiting like [`brpop`](Self::brpop). Redis 7.
    pub fn blmpop<K: FromReply, V: FromReply>(
        &self,
        keys: impl Args,
        from: End,
        timeout: impl Into<Option<Duration>>,
    ) -> MPop<'_, Option<(K, Vec<V>)>> {
        self.blocking_mpop(spec!("BLMPOP"), keys, from, timeout.into())
    }

    pub(super) fn blocking_mpop<T: FromReply>(
        &self,
        spec: &Spec,
        keys: impl Args,
        from: impl Arg,
        timeout: Option<Duration>,
    ) -> MPop<'_, T> {
        MPop(
            self.call(spec, |c| {
                c.arg(seconds(timeout)).counted_keys(keys).or_reject(NO_KEY).arg(from)
            }),
        )
    }
}

builder! {
    /// A pop from one of several keys, from [`Client::lmpop`], [`Client::zmpop`] or their blocking forms.
    MPop
}

impl<T> MPop<'_, T> {
    /// Takes up to this many elements instead of one. With 0 the result is `None` at once.
    pub fn count(self, count: u64) -> Self {
        let command = self.0.choose(Choice::Count, ("COUNT", signed(count)));
        Self(command.edit(|c| c.settle_if(count == 0, Local::Nil)))
    }
}
