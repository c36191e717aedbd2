//! Lists.

use super::Client;
use crate::{
    command::{Cmd, builder},
    convert::{Arg, ArgWriter, Args, FromReply, Written, signed},
    exec::{Choice, Command, Local, Spec, spec},
    resp::Reply,
};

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

    /// Like [`lpush`](Self::lpush), but a missing list stays missing and gives 0.
    pub fn lpushx(&self, key: impl Arg, values: impl Args) -> Cmd<'_, u64> {
        self.push(spec!("LPUSHX"), key, values)
    }

    /// Like [`rpush`](Self::rpush), but a missing list stays missing and gives 0.
    pub fn rpushx(&self, key: impl Arg, values: impl Args) -> Cmd<'_, u64> {
        self.push(spec!("RPUSHX"), key, values)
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

    /// The element at an index, or `None` past either end.
    pub fn lindex<V: FromReply>(&self, key: impl Arg, index: i64) -> Cmd<'_, Option<V>> {
        self.call(spec!("LINDEX"), |c| c.key(key).arg(index))
    }

    /// The index of the first element that equals this value.
    pub fn lpos(&self, key: impl Arg, value: impl Arg) -> LPos<'_, Option<u64>> {
        LPos(self.call(spec!("LPOS"), |c| c.key(key).arg(value)))
    }

    /// Replaces the element at an index. It is an error if there is none.
    pub fn lset(&self, key: impl Arg, index: i64, value: impl Arg) -> Cmd<'_, ()> {
        self.call(spec!("LSET"), |c| c.key(key).arg((index, value)))
    }

    /// Adds a value in front of the first element that equals `pivot`, and returns the new length, or
    /// `None` if there is no such element.
    #[doc(alias = "linsert")]
    pub fn linsert_before(
        &self,
        key: impl Arg,
        pivot: impl Arg,
        value: impl Arg,
    ) -> Cmd<'_, Option<u64>> {
        self.insert(key, ("BEFORE", pivot, value))
    }

    /// Like [`linsert_before`](Self::linsert_before), behind the pivot.
    pub fn linsert_after(
        &self,
        key: impl Arg,
        pivot: impl Arg,
        value: impl Arg,
    ) -> Cmd<'_, Option<u64>> {
        self.insert(key, ("AFTER", pivot, value))
    }

    fn insert(&self, key: impl Arg, insertion: impl Args) -> Cmd<'_, Option<u64>> {
        let length = |reply: Reply<'_>| Ok(reply.unless_negative()?.filter(|&length| length > 0));
        self.call_with(spec!("LINSERT"), length, |c| c.key(key).arg(insertion))
    }

    /// Removes every element that equals this value, and returns how many there were.
    pub fn lrem(&self, key: impl Arg, value: impl Arg) -> LRem<'_, u64> {
        LRem(self.call(spec!("LREM"), |c| c.key(key).options_here().arg((0, value))))
    }

    /// Keeps only the elements that [`lrange`](Self::lrange) would return.
    pub fn ltrim(&self, key: impl Arg, start: i64, stop: i64) -> Cmd<'_, ()> {
        self.call(spec!("LTRIM"), |c| c.key(key).arg((start, stop)))
    }
}

builder! {
    /// An LPOS with its options, from [`Client::lpos`].
    LPos
}

impl<'a, T> LPos<'a, T> {
    /// Starts at this match, counting from 1. A negative rank searches from the tail.
    pub fn rank(self, rank: i64) -> Self {
        Self(self.0.option(("RANK", rank)))
    }

    /// Looks at no more than this many elements, and at least one.
    pub fn max_len(self, elements: u64) -> Self {
        Self(self.0.option(("MAXLEN", signed(elements).max(1))))
    }

    /// Returns the indexes of up to `count` matches.
    pub fn count(self, count: u64) -> LPos<'a, Vec<u64>> {
        let command = self.0.choose(Choice::Count, ("COUNT", signed(count)));
        LPos(
            command
                .edit(|c| c.settle_if(count == 0, Local::EmptyList))
                .read_with(FromReply::from_reply),
        )
    }

    /// Returns the indexes of all the matches.
    pub fn all(self) -> LPos<'a, Vec<u64>> {
        self.count(u64::MAX)
    }
}

builder! {
    /// An LREM with its options, from [`Client::lrem`].
    LRem
}

impl<T> LRem<'_, T> {
    /// Removes only the first `count` matches.
    pub fn first(self, count: u64) -> Self {
        self.only(signed(count))
    }

    /// Removes only the last `count` matches.
    pub fn last(self, count: u64) -> Self {
        self.only(-signed(count))
    }

    fn only(self, count: i64) -> Self {
        Self(self.0.edit(|c| {
            c.choose(Choice::Count).replace_after_options(&count).settle_if(count == 0, Local::Zero)
        }))
    }
}
