//! Hashes.

use super::Client;
use crate::{
    command::{Cmd, builder},
    convert::{Arg, Args, FromReply},
    exec::{Local, spec},
};

impl Client {
    /// Stores pairs of fields and values, and returns how many fields are new. No pairs give 0.
    #[doc(alias = "hmset")]
    pub fn hset(&self, key: impl Arg, fields_and_values: impl Args) -> Cmd<'_, u64> {
        self.call(spec!("HSET"), |c| {
            c.key(key).arg(fields_and_values).in_pairs().or_settle(Local::Zero)
        })
    }

    /// The value of a field, or `None` if it is missing.
    pub fn hget<V: FromReply>(&self, key: impl Arg, field: impl Arg) -> Cmd<'_, Option<V>> {
        self.call(spec!("HGET"), |c| c.key(key).arg(field))
    }

    /// The value of each field, in order. No fields give an empty list.
    pub fn hmget<V: FromReply>(&self, key: impl Arg, fields: impl Args) -> Cmd<'_, Vec<Option<V>>> {
        self.call(spec!("HMGET"), |c| c.key(key).arg(fields).or_settle(Local::EmptyList))
    }

    /// Every field and value, as a map or a list of pairs. A missing key gives an empty one.
    pub fn hgetall<M: FromReply>(&self, key: impl Arg) -> Cmd<'_, M> {
        self.call(spec!("HGETALL"), |c| c.key(key))
    }

    /// Adds an amount to a field, and returns its new value.
    pub fn hincrby(&self, key: impl Arg, field: impl Arg, by: i64) -> Cmd<'_, i64> {
        self.call(spec!("HINCRBY"), |c| c.key(key).arg((field, by)))
    }

    /// Deletes fields, and returns how many existed. No fields give 0.
    pub fn hdel(&self, key: impl Arg, fields: impl Args) -> Cmd<'_, u64> {
        self.call(spec!("HDEL"), |c| c.key(key).arg(fields).or_settle(Local::Zero))
    }

    /// Deletes fields, and returns the value that each had. No fields give an empty list. Redis 8,
    /// Valkey 9.1.
    pub fn hgetdel<V: FromReply>(
        &self,
        key: impl Arg,
        fields: impl Args,
    ) -> Cmd<'_, Vec<Option<V>>> {
        self.call(spec!("HGETDEL"), |c| {
            c.key(key).listed("FIELDS", &fields).or_settle(Local::EmptyList)
        })
    }

    /// Stores a field if it is missing, and says whether it did.
    pub fn hsetnx(&self, key: impl Arg, field: impl Arg, value: impl Arg) -> Cmd<'_, bool> {
        self.call(spec!("HSETNX"), |c| c.key(key).arg((field, value)))
    }

    /// Adds an amount that need not be whole to a field, and returns its new value.
    pub fn hincrbyfloat(&self, key: impl Arg, field: impl Arg, by: f64) -> Cmd<'_, f64> {
        self.call(spec!("HINCRBYFLOAT"), |c| c.key(key).arg((field, by)))
    }

    /// Whether the field exists.
    pub fn hexists(&self, key: impl Arg, field: impl Arg) -> Cmd<'_, bool> {
        self.call(spec!("HEXISTS"), |c| c.key(key).arg(field))
    }

    /// The number of fields: 0 if the key is missing.
    pub fn hlen(&self, key: impl Arg) -> Cmd<'_, u64> {
        self.call(spec!("HLEN"), |c| c.key(key))
    }

    /// The length of a field's value in bytes: 0 if it is missing.
    pub fn hstrlen(&self, key: impl Arg, field: impl Arg) -> Cmd<'_, u64> {
        self.call(spec!("HSTRLEN"), |c| c.key(key).arg(field))
    }

    /// Every field, without its value.
    pub fn hkeys<F: FromReply>(&self, key: impl Arg) -> Cmd<'_, Vec<F>> {
        self.call(spec!("HKEYS"), |c| c.key(key))
    }

    /// Every value, without its field.
    pub fn hvals<V: FromReply>(&self, key: impl Arg) -> Cmd<'_, Vec<V>> {
        self.call(spec!("HVALS"), |c| c.key(key))
    }

    /// A field at random, or `None` if the key is missing.
    pub fn hrandfield<F: FromReply>(&self, key: impl Arg) -> Cmd<'_, Option<F>> {
        self.call(spec!("HRANDFIELD"), |c| c.key(key))
    }

    /// Up to `count` different fields at random. A negative count gives exactly that many, with repeats.
    pub fn hrandfield_count<F: FromReply>(
        &self,
        key: impl Arg,
        count: i64,
    ) -> HRandField<'_, Vec<F>> {
        HRandField(self.call(spec!("HRANDFIELD"), |c| c.key(key).arg(count)))
    }
}

builder! {
    /// An HRANDFIELD with its option, from [`Client::hrandfield_count`].
    HRandField
}

impl<'a, F: FromReply> HRandField<'a, Vec<F>> {
    /// Returns each field with its value.
    pub fn with_values<V: FromReply>(self) -> Cmd<'a, Vec<(F, V)>> {
        self.0.option("WITHVALUES").read_with(FromReply::from_reply)
    }
}
