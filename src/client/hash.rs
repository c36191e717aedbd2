//! Hashes.

use super::Client;
use crate::{
    command::Cmd,
    convert::{Arg, Args, FromReply},
    exec::{Local, spec},
};

impl Client {
    /// Stores pairs of fields and values, and returns how many fields are new. No pairs give 0.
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
}
