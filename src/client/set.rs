//! Sets.

use super::Client;
use crate::{
    command::{Cmd, builder},
    convert::{Arg, Args, FromReply, signed},
    exec::{Local, Spec, spec},
};

/// Storing the empty result would delete the destination, which an empty list rarely means.
pub(super) const NO_SOURCE: &str = "there is no key to read from";

impl Client {
    /// Adds members, and returns how many are new. No members give 0.
    pub fn sadd(&self, key: impl Arg, members: impl Args) -> Cmd<'_, u64> {
        self.call(spec!("SADD"), |c| c.key(key).arg(members).or_settle(Local::Zero))
    }

    /// Removes members, and returns how many existed. No members give 0.
    pub fn srem(&self, key: impl Arg, members: impl Args) -> Cmd<'_, u64> {
        self.call(spec!("SREM"), |c| c.key(key).arg(members).or_settle(Local::Zero))
    }

    /// The number of members: 0 if the key is missing.
    pub fn scard(&self, key: impl Arg) -> Cmd<'_, u64> {
        self.call(spec!("SCARD"), |c| c.key(key))
    }

    /// Whether this is a member.
    pub fn sismember(&self, key: impl Arg, member: impl Arg) -> Cmd<'_, bool> {
        self.call(spec!("SISMEMBER"), |c| c.key(key).arg(member))
    }

    /// Whether each of these is a member. No members give an empty list.
    pub fn smismember(&self, key: impl Arg, members: impl Args) -> Cmd<'_, Vec<bool>> {
        self.call(spec!("SMISMEMBER"), |c| c.key(key).arg(members).or_settle(Local::EmptyList))
    }

    /// Every member, in no order.
    pub fn smembers<V: FromReply>(&self, key: impl Arg) -> Cmd<'_, Vec<V>> {
        self.call(spec!("SMEMBERS"), |c| c.key(key))
    }

    /// Moves a member from one set to another. False if it is not in the source.
    pub fn smove(
        &self,
        source: impl Arg,
        destination: impl Arg,
        member: impl Arg,
    ) -> Cmd<'_, bool> {
        self.call(spec!("SMOVE"), |c| c.keys((source, destination)).arg(member))
    }

    /// Takes a member at random. Unlike a list's element, it is not put back if the call is dropped.
    pub fn spop<V: FromReply>(&self, key: impl Arg) -> Cmd<'_, Option<V>> {
        self.call(spec!("SPOP"), |c| c.key(key))
    }

    /// Like [`spop`](Self::spop), for up to `count` members.
    pub fn spop_count<V: FromReply>(&self, key: impl Arg, count: u64) -> Cmd<'_, Vec<V>> {
        self.call(spec!("SPOP"), |c| c.key(key).arg(signed(count)))
    }

    /// A member at random, or `None` if the key is missing.
    pub fn srandmember<V: FromReply>(&self, key: impl Arg) -> Cmd<'_, Option<V>> {
        self.call(spec!("SRANDMEMBER"), |c| c.key(key))
    }

    /// Up to `count` different members at random. A negative count gives exactly that many, with repeats.
    pub fn srandmember_count<V: FromReply>(&self, key: impl Arg, count: i64) -> Cmd<'_, Vec<V>> {
        self.call(spec!("SRANDMEMBER"), |c| c.key(key).arg(count))
    }

    /// The members of the first set that are in none of the others. No keys give an empty list.
    pub fn sdiff<V: FromReply>(&self, keys: impl Args) -> Cmd<'_, Vec<V>> {
        self.call(spec!("SDIFF"), |c| c.keys(keys).or_settle(Local::EmptyList))
    }

    /// The members that are in all of the sets. No keys give an empty list.
    pub fn sinter<V: FromReply>(&self, keys: impl Args) -> Cmd<'_, Vec<V>> {
        self.call(spec!("SINTER"), |c| c.keys(keys).or_settle(Local::EmptyList))
    }

    /// The members that are in any of the sets. No keys give an empty list.
    pub fn sunion<V: FromReply>(&self, keys: impl Args) -> Cmd<'_, Vec<V>> {
        self.call(spec!("SUNION"), |c| c.keys(keys).or_settle(Local::EmptyList))
    }

    /// How many members are in all of the sets. No keys give 0. Redis 7.
    pub fn sintercard(&self, keys: impl Args) -> InterCard<'_, u64> {
        InterCard(self.call(spec!("SINTERCARD"), |c| c.counted_keys(keys).or_settle(Local::Zero)))
    }

    /// Replaces `destination` with the [`sdiff`](Self::sdiff), and returns its size. No keys are an error.
    pub fn sdiffstore(&self, destination: impl Arg, keys: impl Args) -> Cmd<'_, u64> {
        self.store_set(spec!("SDIFFSTORE"), destination, keys)
    }

    /// Like [`sdiffstore`](Self::sdiffstore), for the [`sinter`](Self::sinter).
    pub fn sinterstore(&self, destination: impl Arg, keys: impl Args) -> Cmd<'_, u64> {
        self.store_set(spec!("SINTERSTORE"), destination, keys)
    }

    /// Like [`sdiffstore`](Self::sdiffstore), for the [`sunion`](Self::sunion).
    pub fn sunionstore(&self, destination: impl Arg, keys: impl Args) -> Cmd<'_, u64> {
        self.store_set(spec!("SUNIONSTORE"), destination, keys)
    }

    fn store_set(&self, spec: &Spec, destination: impl Arg, keys: impl Args) -> Cmd<'_, u64> {
        self.call(spec, |c| c.key(destination).keys(keys).or_reject(NO_SOURCE))
    }
}

builder! {
    /// The size of an intersection, from [`Client::sintercard`] or [`Client::zintercard`].
    InterCard
}

impl<T> InterCard<'_, T> {
    /// Stops counting here.
    pub fn limit(self, limit: u64) -> Self {
        Self(self.0.edit(|c| c.arg(("LIMIT", signed(limit))).settle_if(limit == 0, Local::Zero)))
    }
}
