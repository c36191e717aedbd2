//! Fields of a hash that expire by themselves.

use super::{
    Client,
    lifetime::{Expire, Expiry, Ttl, lifetime_options},
    string::GetEx,
};
use crate::{
    command::{Cmd, Read, builder},
    convert::{Arg, Args, FromReply, millis, unix_millis},
    error::Result,
    exec::{Choice, Local, Spec, spec},
    resp::{KeyMarks, Reply},
};
use std::time::{Duration, SystemTime};

/// What [`Client::hexpire`] did to one field.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FieldExpiry {
    /// There is no such field.
    Missing,
    /// The condition was not met.
    Unchanged,
    /// It has the new lifetime.
    Set,
    /// The new lifetime is already over, so the field is gone.
    Deleted,
}

impl FromReply for FieldExpiry {
    fn from_reply(reply: Reply<'_>) -> Result<Self> {
        match reply.bytes()? {
            b"-2" => Ok(Self::Missing),
            b"0" => Ok(Self::Unchanged),
            b"1" => Ok(Self::Set),
            b"2" => Ok(Self::Deleted),
            _ => Err(reply.mismatch("the outcome for a field")),
        }
    }
}

/// These take any number of fields and answer for each in order, so no fields give an empty list.
impl Client {
    /// Gives fields a lifetime, rounded up to a millisecond; zero deletes them. Redis 7.4, Valkey 9.
    #[doc(alias = "hpexpire")]
    pub fn hexpire(
        &self,
        key: impl Arg,
        fields: impl Args,
        ttl: Duration,
    ) -> Expire<'_, Vec<FieldExpiry>> {
        Expire(self.per_field(spec!("HPEXPIRE"), FromReply::from_reply, key, millis(ttl), fields))
    }

    /// Like [`hexpire`](Self::hexpire), until a moment of the server's clock.
    #[doc(alias("hexpireat", "hpexpireat"))]
    pub fn hexpire_at(
        &self,
        key: impl Arg,
        fields: impl Args,
        time: SystemTime,
    ) -> Expire<'_, Vec<FieldExpiry>> {
        Expire(self.per_field(
            spec!("HPEXPIREAT"),
            FromReply::from_reply,
            key,
            unix_millis(time),
            fields,
        ))
    }

    /// Removes the lifetimes of fields, and says for each whether it had one. Redis 7.4, Valkey 9.
    pub fn hpersist(&self, key: impl Arg, fields: impl Args) -> Cmd<'_, Vec<bool>> {
        let read = |reply: Reply<'_>| reply.each(|had| Ok(had.bytes()? == b"1"));
        self.per_field(spec!("HPERSIST"), read, key, (), fields)
    }

    /// How long fields have left, to the millisecond. Redis 7.4, Valkey 9.
    #[doc(alias = "hpttl")]
    pub fn httl(&self, key: impl Arg, fields: impl Args) -> Cmd<'_, Vec<Ttl>> {
        self.per_field(spec!("HPTTL"), |reply| reply.each(Ttl::read), key, (), fields)
    }

    /// When fields expire, to the millisecond. Redis 7.4, Valkey 9.
    #[doc(alias = "hpexpiretime")]
    pub fn hexpiretime(&self, key: impl Arg, fields: impl Args) -> Cmd<'_, Vec<Expiry>> {
        self.per_field(spec!("HPEXPIRETIME"), |reply| reply.each(Expiry::read), key, (), fields)
    }

    /// Like [`hmget`](Self::hmget), with options that change the fields' lifetimes. Redis 8, Valkey 9.
    pub fn hgetex<V: FromReply>(
        &self,
        key: impl Arg,
        fields: impl Args,
    ) -> GetEx<'_, Vec<Option<V>>> {
        GetEx(self.per_field(spec!("HGETEX"), FromReply::from_reply, key, (), fields))
    }

    fn per_field<T>(
        &self,
        spec: &Spec,
        read: Read<Vec<T>>,
        key: impl Arg,
        time: impl Args,
        fields: impl Args,
    ) -> Cmd<'_, Vec<T>> {
        self.call_with(spec, read, |c| {
            c.key(key)
                .arg(time)
                .options_here()
                .listed("FIELDS", &fields)
                .or_settle(Local::EmptyList)
        })
    }
}

impl Client {
    /// Like [`hset`](Self::hset), with a lifetime for the fields or a condition. No pairs do nothing.
    /// Redis 8, Valkey 9.
    pub fn hsetex(&self, key: impl Arg, fields_and_values: impl Args) -> HSetEx<'_, ()> {
        HSetEx(self.call(spec!("HSETEX"), |c| {
            c.key(key).options_here().arg("FIELDS");
            c.counted(2, KeyMarks::None, &fields_and_values).in_pairs().or_settle(Local::Ok)
        }))
    }
}

builder! {
    /// An HSETEX with its options, from [`Client::hsetex`].
    HSetEx
}
lifetime_options!(HSetEx: keep_ttl);

impl<'a, T> HSetEx<'a, T> {
    /// Stores only if none of the fields exists, and says whether it did.
    pub fn fnx(self) -> HSetEx<'a, bool> {
        self.only_if(Choice::FieldCondition, "FNX")
    }

    /// Stores only if all of the fields exist, and says whether it did.
    pub fn fxx(self) -> HSetEx<'a, bool> {
        self.only_if(Choice::FieldCondition, "FXX")
    }

    /// Stores only if the key is missing, and says whether it did. Valkey 9.1.
    pub fn nx(self) -> HSetEx<'a, bool> {
        self.only_if(Choice::Condition, "NX")
    }

    /// Stores only if the key exists, and says whether it did. Valkey 9.1.
    pub fn xx(self) -> HSetEx<'a, bool> {
        self.only_if(Choice::Condition, "XX")
    }

    fn only_if(self, choice: Choice, condition: &str) -> HSetEx<'a, bool> {
        HSetEx(self.0.choose(choice, condition).read_with(bool::from_reply))
    }
}
