//! The state of a stream and its groups.

use super::{
    Client,
    stream_entry::{Entry, StreamId},
};
use crate::{
    command::{Cmd, builder},
    convert::{Arg, FromReply, Interval, Notation, millis, record, signed},
    error::Result,
    exec::{Choice, spec},
    resp::Reply,
};
use std::time::{Duration, SystemTime};

impl Client {
    /// How much a group has delivered that is not yet acknowledged.
    pub fn xpending(&self, key: impl Arg, group: impl Arg) -> Cmd<'_, PendingSummary> {
        self.call(spec!("XPENDING"), |c| c.key(key).arg(group))
    }

    /// Up to `count` of a group's pending entries in a range of ids, oldest first.
    pub fn xpending_range(
        &self,
        key: impl Arg,
        group: impl Arg,
        ids: impl Interval,
        count: u64,
    ) -> XPending<'_, Vec<Pending>> {
        XPending(self.call(spec!("XPENDING"), |c| {
            c.key(key).arg(group).options_here().arg((Notation::StreamId.ends(&ids), signed(count)))
        }))
    }

    /// A stream's size and ends. A missing key is an error.
    pub fn xinfo_stream(&self, key: impl Arg) -> Cmd<'_, StreamInfo> {
        self.call(spec!("XINFO STREAM"), |c| c.key(key))
    }

    /// A stream's entries, groups and consumers, with no more than `count` (or one) in each list of
    /// entries.
    pub fn xinfo_stream_full(&self, key: impl Arg, count: u64) -> Cmd<'_, StreamDetails> {
        self.call(spec!("XINFO STREAM"), |c| {
            c.key(key).arg(("FULL", "COUNT", signed(count).max(1)))
        })
    }

    /// A stream's groups. A missing key is an error.
    pub fn xinfo_groups(&self, key: impl Arg) -> Cmd<'_, Vec<GroupInfo>> {
        self.call(spec!("XINFO GROUPS"), |c| c.key(key))
    }

    /// A group's consumers.
    pub fn xinfo_consumers(&self, key: impl Arg, group: impl Arg) -> Cmd<'_, Vec<ConsumerInfo>> {
        self.call(spec!("XINFO CONSUMERS"), |c| c.key(key).arg(group))
    }
}

builder! {
    /// An XPENDING with its options, from [`Client::xpending_range`].
    XPending
}

impl<T> XPending<'_, T> {
    /// Keeps the entries that were last delivered at least this long ago.
    pub fn min_idle(self, min_idle: Duration) -> Self {
        Self(self.0.choose(Choice::Delivery, ("IDLE", millis(min_idle))))
    }

    /// Keeps the entries of one consumer.
    pub fn consumer(self, consumer: impl Arg) -> Self {
        Self(self.0.edit(|c| c.choose(Choice::Condition).arg(consumer)))
    }
}

/// The result of [`Client::xpending`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PendingSummary {
    /// How many entries are pending.
    pub count: u64,
    /// The lowest of their ids.
    pub first: Option<StreamId>,
    /// The highest of their ids.
    pub last: Option<StreamId>,
    /// Each consumer that has any, and how many.
    pub consumers: Vec<(String, u64)>,
}

impl FromReply for PendingSummary {
    fn from_reply(reply: Reply<'_>) -> Result<Self> {
        let (count, first, last, consumers): (_, _, _, Option<_>) = reply.parse()?;
        Ok(Self { count, first, last, consumers: consumers.unwrap_or_default() })
    }
}

/// An entry that awaits its acknowledgement, from [`Client::xpending_range`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pending {
    /// Its id.
    pub id: StreamId,
    /// Who has it. Empty if it was handed back with [`xnack`](Client::xnack).
    pub consumer: String,
    /// How long ago it was last delivered, or `None` if it was handed back.
    pub idle: Option<Duration>,
    /// How often it has been delivered.
    pub deliveries: u64,
}

impl FromReply for Pending {
    fn from_reply(reply: Reply<'_>) -> Result<Self> {
        let mut items = reply.items()?;
        Ok(Self {
            id: items.next_as()?,
            consumer: items.next_as()?,
            idle: items.next_reply()?.duration()?,
            deliveries: items.next_as()?,
        })
    }
}

/// The result of [`Client::xinfo_stream`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StreamInfo {
    /// The number of entries.
    pub length: u64,
    /// The number of groups.
    pub groups: u64,
    /// The id that new entries must exceed.
    pub last_id: StreamId,
    /// How many entries it has ever had. Redis 7.
    pub entries_added: Option<u64>,
    /// The greatest id that has been deleted. Redis 7.
    pub max_deleted_id: Option<StreamId>,
    /// The oldest entry.
    pub first_entry: Option<Entry>,
    /// The newest entry.
    pub last_entry: Option<Entry>,
    /// How long an idempotence key is remembered, in seconds. Redis 8.6.
    pub idempotence_seconds: Option<u64>,
    /// How many idempotence keys are remembered for each producer. Redis 8.6.
    pub idempotence_keys: Option<u64>,
}

record!(StreamInfo {
    "length" => length,
    "groups" => groups,
    "last-generated-id" => last_id,
    "entries-added" => entries_added,
    "max-deleted-entry-id" => max_deleted_id,
    "first-entry" => first_entry,
    "last-entry" => last_entry,
    "idmp-duration" => idempotence_seconds,
    "idmp-maxsize" => idempotence_keys,
});

/// A group, from [`Client::xinfo_groups`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupInfo {
    /// Its name.
    pub name: String,
    /// The number of consumers.
    pub consumers: u64,
    /// The number of pending entries.
    pub pending: u64,
    /// The id after which it goes on.
    pub last_delivered: StreamId,
    /// How many entries lie behind it, if the server knows. Redis 7.
    pub entries_read: Option<u64>,
    /// How many entries it has yet to deliver, if the server knows. Redis 7.
    pub lag: Option<u64>,
}

record!(GroupInfo {
    "name" => name,
    "consumers" => consumers,
    "pending" => pending,
    "last-delivered-id" => last_delivered,
    "entries-read" => entries_read,
    "lag" => lag,
});

/// A consumer, from [`Client::xinfo_consumers`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConsumerInfo {
    /// Its name.
    pub name: String,
    /// The number of its pending entries.
    pub pending: u64,
    /// How long ago it last asked for entries, or before Redis 7.2 last got any.
    pub idle: Duration,
    /// How long ago it last got any, if it ever has. Redis 7.2.
    pub inactive: Option<Duration>,
}

record!(ConsumerInfo {
    "name" => name,
    "pending" => pending,
    "idle" => idle by elapsed,
    "inactive" => inactive by duration,
});

/// The result of [`Client::xinfo_stream_full`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StreamDetails {
    /// The number of entries.
    pub length: u64,
    /// The id that new entries must exceed.
    pub last_id: StreamId,
    /// The oldest entries.
    pub entries: Vec<Entry>,
    /// The groups.
    pub groups: Vec<GroupDetails>,
}

record!(StreamDetails {
    "length" => length,
    "last-generated-id" => last_id,
    "entries" => entries,
    "groups" => groups,
});

/// A group, in [`StreamDetails`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupDetails {
    /// Its name.
    pub name: String,
    /// The id after which it goes on.
    pub last_delivered: StreamId,
    /// The number of pending entries.
    pub pending_count: u64,
    /// The oldest of them.
    pub pending: Vec<PendingDetails>,
    /// Its consumers.
    pub consumers: Vec<ConsumerDetails>,
}

record!(GroupDetails {
    "name" => name,
    "last-delivered-id" => last_delivered,
    "pel-count" => pending_count,
    "pending" => pending,
    "consumers" => consumers,
});

/// A consumer, in [`GroupDetails`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConsumerDetails {
    /// Its name.
    pub name: String,
    /// The moment that [`ConsumerInfo::idle`] counts from.
    pub seen_at: Option<SystemTime>,
    /// The moment that [`ConsumerInfo::inactive`] counts from.
    pub active_at: Option<SystemTime>,
    /// The number of its pending entries.
    pub pending_count: u64,
    /// The oldest of them.
    pub pending: Vec<PendingDetails>,
}

record!(ConsumerDetails {
    "name" => name,
    "seen-time" => seen_at by moment,
    "active-time" => active_at by moment,
    "pel-count" => pending_count,
    "pending" => pending,
});

/// A pending entry, in [`GroupDetails`] or [`ConsumerDetails`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PendingDetails {
    /// Its id.
    pub id: StreamId,
    /// Who has it. Only a group's list says so.
    pub consumer: Option<String>,
    /// When it was last delivered.
    pub delivered_at: Option<SystemTime>,
    /// How often it has been delivered.
    pub deliveries: u64,
}

impl FromReply for PendingDetails {
    fn from_reply(reply: Reply<'_>) -> Result<Self> {
        let mut items = reply.items()?;
        Ok(Self {
            id: items.next_as()?,
            consumer: (items.len() > 2).then(|| items.next_as()).transpose()?,
            delivered_at: items.next_reply()?.moment()?,
            deliveries: items.next_as()?,
        })
    }
}
