//! Strings.

use super::{Client, lifetime::lifetime_options};
use crate::{
    command::{Cmd, builder},
    convert::{Arg, Args, FromReply},
    exec::{Choice, Local, spec},
    resp::KeyMarks,
};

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
    #[doc(alias("setex", "psetex", "setnx", "getset"))]
    #[inline]
    pub fn set(&self, key: impl Arg, value: impl Arg) -> Set<'_, ()> {
        Set(self.call(spec!("SET"), |c| c.key(key).arg(value)))
    }

    /// Stores pairs of keys and values, all at once. No pairs do nothing.
    pub fn mset(&self, keys_and_values: impl Args) -> Cmd<'_, ()> {
        self.call(spec!("MSET"), |c| c.keys_and_values(keys_and_values).or_settle(Local::Ok))
    }

    /// Like [`mset`](Self::mset) if none of the keys exists, and says whether it stored them. No pairs
    /// give true.
    pub fn msetnx(&self, keys_and_values: impl Args) -> Cmd<'_, bool> {
        self.call(spec!("MSETNX"), |c| c.keys_and_values(keys_and_values).or_settle(Local::Ok))
    }

    /// Like [`mset`](Self::mset), with a lifetime or a condition. Redis 8.4, Valkey 9.1.
    pub fn msetex(&self, keys_and_values: impl Args) -> MSetEx<'_, ()> {
        MSetEx(self.call(spec!("MSETEX"), |c| {
            c.counted(2, KeyMarks::KeyThenValue, &keys_and_values).in_pairs().or_settle(Local::Ok)
        }))
    }

    /// Deletes a key, and returns the value that it had.
    pub fn getdel<V: FromReply>(&self, key: impl Arg) -> Cmd<'_, Option<V>> {
        self.call(spec!("GETDEL"), |c| c.key(key))
    }

    /// Like [`get`](Self::get), with options that change the key's lifetime.
    pub fn getex<V: FromReply>(&self, key: impl Arg) -> GetEx<'_, Option<V>> {
        GetEx(self.call(spec!("GETEX"), |c| c.key(key)))
    }

    /// Deletes a key, with options that test its value, and says whether it did. Redis 8.4.
    pub fn delex(&self, key: impl Arg) -> DelEx<'_, bool> {
        DelEx(self.call(spec!("DELEX"), |c| c.key(key)))
    }

    /// Deletes a key if it has this value, and says whether it did. Valkey 9.
    pub fn delifeq(&self, key: impl Arg, value: impl Arg) -> Cmd<'_, bool> {
        self.call(spec!("DELIFEQ"), |c| c.key(key).arg(value))
    }

    /// A short hash of a key's value, for [`Set::if_digest_eq`] and the like. Redis 8.4.
    pub fn digest(&self, key: impl Arg) -> Cmd<'_, Option<String>> {
        self.call(spec!("DIGEST"), |c| c.key(key))
    }

    /// Adds bytes at the end, and returns the new length. A missing key counts as empty.
    pub fn append(&self, key: impl Arg, value: impl Arg) -> Cmd<'_, u64> {
        self.call(spec!("APPEND"), |c| c.key(key).arg(value))
    }

    /// The length of a value in bytes: 0 if it is missing.
    pub fn strlen(&self, key: impl Arg) -> Cmd<'_, u64> {
        self.call(spec!("STRLEN"), |c| c.key(key))
    }

    /// The bytes from `start` to `stop`, both included. Negative offsets count from the end.
    pub fn getrange<V: FromReply>(&self, key: impl Arg, start: i64, stop: i64) -> Cmd<'_, V> {
        self.call(spec!("GETRANGE"), |c| c.key(key).arg((start, stop)))
    }

    /// Overwrites bytes from an offset on, and returns the new length. A gap is filled with zeros.
    pub fn setrange(&self, key: impl Arg, offset: u64, value: impl Arg) -> Cmd<'_, u64> {
        self.call(spec!("SETRANGE"), |c| c.key(key).arg((offset, value)))
    }
}

builder! {
    /// A SET with its options, from [`Client::set`].
    Set
}
lifetime_options!(Set: keep_ttl);

impl<'a, T> Set<'a, T> {
    /// Stores only if the key is missing, and says whether it did.
    pub fn nx(self) -> Set<'a, bool> {
        self.only_if("NX")
    }

    /// Stores only if the key exists, and says whether it did.
    pub fn xx(self) -> Set<'a, bool> {
        self.only_if("XX")
    }

    /// Stores only if the key has this value, and says whether it did. Redis 8.4, Valkey 8.1.
    pub fn if_eq(self, value: impl Arg) -> Set<'a, bool> {
        self.only_if(("IFEQ", value))
    }

    /// Stores unless the key has this value, and says whether it did. Redis 8.4.
    pub fn if_ne(self, value: impl Arg) -> Set<'a, bool> {
        self.only_if(("IFNE", value))
    }

    /// Like [`if_eq`](Self::if_eq), by the value's [`digest`](Client::digest). Redis 8.4.
    pub fn if_digest_eq(self, digest: impl Arg) -> Set<'a, bool> {
        self.only_if(("IFDEQ", digest))
    }

    /// Like [`if_ne`](Self::if_ne), by the value's [`digest`](Client::digest). Redis 8.4.
    pub fn if_digest_ne(self, digest: impl Arg) -> Set<'a, bool> {
        self.only_if(("IFDNE", digest))
    }

    /// Returns the value that the key had before, whether or not a condition was met. This option comes
    /// last. Together with [`nx`](Self::nx) it needs Redis 7.
    pub fn get<V: FromReply>(self) -> Cmd<'a, Option<V>> {
        self.0.option("GET").read_with(FromReply::from_reply)
    }

    fn only_if(self, condition: impl Args) -> Set<'a, bool> {
        Set(self.0.choose(Choice::Condition, condition).read_with(|reply| Ok(!reply.is_nil())))
    }
}

builder! {
    /// An MSETEX with its options, from [`Client::msetex`].
    MSetEx
}
lifetime_options!(MSetEx: keep_ttl);

impl<'a, T> MSetEx<'a, T> {
    /// Stores only if none of the keys exists, and says whether it did.
    pub fn nx(self) -> MSetEx<'a, bool> {
        MSetEx(self.0.choose(Choice::Condition, "NX").read_with(bool::from_reply))
    }

    /// Stores only if all of the keys exist, and says whether it did.
    pub fn xx(self) -> MSetEx<'a, bool> {
        MSetEx(self.0.choose(Choice::Condition, "XX").read_with(bool::from_reply))
    }
}

builder! {
    /// A read that changes a lifetime, from [`Client::getex`] or [`Client::hgetex`].
    GetEx
}
lifetime_options!(GetEx: persist);

builder! {
    /// A DELEX with its condition, from [`Client::delex`].
    DelEx
}

impl<T> DelEx<'_, T> {
    /// Only if the key has this value.
    pub fn if_eq(self, value: impl Arg) -> Self {
        Self(self.0.choose(Choice::Condition, ("IFEQ", value)))
    }

    /// Only if the key has another value.
    pub fn if_ne(self, value: impl Arg) -> Self {
        Self(self.0.choose(Choice::Condition, ("IFNE", value)))
    }

    /// Only if the value has this [`digest`](Client::digest).
    pub fn if_digest_eq(self, digest: impl Arg) -> Self {
        Self(self.0.choose(Choice::Condition, ("IFDEQ", digest)))
    }

    /// Only if the value has another [`digest`](Client::digest).
    pub fn if_digest_ne(self, digest: impl Arg) -> Self {
        Self(self.0.choose(Choice::Condition, ("IFDNE", digest)))
    }
}
