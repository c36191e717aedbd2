//! The entries of a stream, and their ids.

use crate::{
    convert::{Arg, ArgWriter, FromReply, Written},
    error::{Error, Result},
    resp::Reply,
};
use bytes::Bytes;
use std::{fmt, str::FromStr, time::Duration};

/// The id of a stream's entry, written as `1700000000000-0`. Later entries have greater ids.
///
/// Commands take an id as any [`Arg`], so the server's special ids such as `"$"` fit too.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId {
    /// When the entry was added, in milliseconds since 1970, unless the id was chosen by hand.
    pub millis: u64,
    /// Tells the entries of one millisecond apart.
    pub sequence: u64,
}

impl StreamId {
    /// Comes before every entry.
    pub const ZERO: Self = Self::new(0, 0);

    /// The id `millis-sequence`.
    pub const fn new(millis: u64, sequence: u64) -> Self {
        Self { millis, sequence }
    }
}

impl fmt::Display for StreamId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.millis, self.sequence)
    }
}

impl fmt::Debug for StreamId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for StreamId {
    type Err = Error;

    /// The sequence may be left out, and is then 0.
    fn from_str(text: &str) -> Result<Self> {
        let (millis, sequence) = text.split_once('-').unwrap_or((text, "0"));
        match (millis.parse(), sequence.parse()) {
            (Ok(millis), Ok(sequence)) => Ok(Self { millis, sequence }),
            _ => Err(Error::usage("a stream id is two numbers with a dash, as in 1700000000000-0")),
        }
    }
}

impl Arg for StreamId {
    fn write_arg(&self, out: ArgWriter<'_>) -> Written {
        out.display(self)
    }
}

impl FromReply for StreamId {
    fn from_reply(reply: Reply<'_>) -> Result<Self> {
        reply.str()?.parse().map_err(|_| reply.mismatch("a stream id"))
    }
}

/// An entry of a stream.
///
/// `F` holds its fields: a map, a list of pairs (which keeps their order and any repeats), or with the
/// `serde` feature a struct in `Fields`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry<F = Vec<(Bytes, Bytes)>> {
    /// Its id.
    pub id: StreamId,
    /// Its fields and their values.
    pub fields: F,
}

impl<F: FromReply> FromReply for Entry<F> {
    fn from_reply(reply: Reply<'_>) -> Result<Self> {
        reply.parse().map(|(id, fields)| Self { id, fields })
    }
}

/// An entry as [`Client::xreadgroup`](crate::Client::xreadgroup) delivers it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupEntry<F> {
    /// Its id.
    pub id: StreamId,
    /// As in [`Entry`], or `None` if the entry was deleted while it was pending.
    pub fields: Option<F>,
    /// Its past, if the read had the option [`claim`](crate::options::XReadGroup::claim).
    pub past: Option<Past>,
}

/// What happened to a [`GroupEntry`] before this delivery. Both are zero for a new entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Past {
    /// How long ago it was last delivered.
    pub idle: Duration,
    /// How often it was delivered.
    pub deliveries: u64,
}

impl<F: FromReply> FromReply for GroupEntry<F> {
    fn from_reply(reply: Reply<'_>) -> Result<Self> {
        let mut items = reply.items()?;
        let (id, fields) = (items.next_as()?, items.next_as()?);
        let past = match items.len() {
            0 => None,
            _ => Some(Past { idle: items.next_reply()?.elapsed()?, deliveries: items.next_as()? }),
        };
        Ok(Self { id, fields, past })
    }
}

/// What became of an entry that was to be deleted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Deletion {
    /// There is no such entry, or for an acknowledgement, none that is pending.
    Missing,
    /// It is gone.
    Deleted,
    /// It stays, because a group has yet to acknowledge it.
    Kept,
}

impl FromReply for Deletion {
    fn from_reply(reply: Reply<'_>) -> Result<Self> {
        match reply.bytes()? {
            b"-1" => Ok(Self::Missing),
            b"1" => Ok(Self::Deleted),
            b"2" => Ok(Self::Kept),
            _ => Err(reply.mismatch("the outcome of a deletion")),
        }
    }
}
