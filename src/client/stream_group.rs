//! The commands of consumer groups. `Client::consumer` puts them together.

use super::{
    Client,
    stream::{ByStream, XDelete, XRead, streams},
    stream_entry::{Deletion, Entry, GroupEntry, StreamId},
};
use crate::{
    command::{Cmd, Read, builder},
    convert::{Arg, Args, FromReply, millis, signed, unix_millis},
    error::Result,
    exec::{Choice, Local, spec},
    resp::Reply,
};
use std::time::{Duration, SystemTime};

impl Client {
    /// Creates a group that delivers the entries after an id: `0` for all, `"$"` for new ones. The
    /// error's code is `BUSYGROUP` if it exists.
    pub fn xgroup_create(
        &self,
        key: impl Arg,
        group: impl Arg,
        after: impl Arg,
    ) -> XGroupCreate<'_, ()> {
        XGroupCreate(self.call(spec!("XGROUP CREATE"), |c| c.key(key).arg((group, after))))
    }

    /// Makes a group go on after another id.
    pub fn xgroup_setid(
        &self,
        key: impl Arg,
        group: impl Arg,
        after: impl Arg,
    ) -> XGroupSetId<'_, ()> {
        XGroupSetId(self.call(spec!("XGROUP SETID"), |c| c.key(key).arg((group, after))))
    }

    /// Deletes a group, whatever it has pending, and says whether it existed.
    pub fn xgroup_destroy(&self, key: impl Arg, group: impl Arg) -> Cmd<'_, bool> {
        self.call(spec!("XGROUP DESTROY"), |c| c.key(key).arg(group))
    }

    /// Adds a consumer to a group, which reading does too, and says whether it is new.
    pub fn xgroup_createconsumer(
        &self,
        key: impl Arg,
        group: impl Arg,
        consumer: impl Arg,
    ) -> Cmd<'_, bool> {
        self.call(spec!("XGROUP CREATECONSUMER"), |c| c.key(key).arg((group, consumer)))
    }

    /// Removes a consumer, and returns how many entries it had pending. Those are never delivered again.
    pub fn xgroup_delconsumer(
        &self,
        key: impl Arg,
        group: impl Arg,
        consumer: impl Arg,
    ) -> Cmd<'_, u64> {
        self.call(spec!("XGROUP DELCONSUMER"), |c| c.key(key).arg((group, consumer)))
    }

    /// Like [`xread`](Self::xread), for one consumer of a group. The id `">"` asks for entries that the
    /// group has not delivered yet; any other, for this consumer's pending ones after it.
    ///
    /// # Cancel safety
    ///
    /// Entries that a dropped call was given stay pending for this consumer.
    pub fn xreadgroup<K: FromReply, F: FromReply>(
        &self,
        group: impl Arg,
        consumer: impl Arg,
        keys_and_ids: impl Args,
    ) -> XReadGroup<'_, ByStream<K, GroupEntry<F>>> {
        XReadGroup(self.call_with(
            spec!("XREADGROUP"),
            |reply| reply.list_or_nil(),
            |c| streams(c.arg(("GROUP", group, consumer)), &keys_and_ids),
        ))
    }

    /// Marks entries as handled, and returns how many were pending. No ids give 0.
    pub fn xack(&self, key: impl Arg, group: impl Arg, ids: impl Args) -> Cmd<'_, u64> {
        self.call(spec!("XACK"), |c| c.key(key).arg(group).arg(ids).or_settle(Local::Zero))
    }

    /// Acknowledges entries and deletes them, with an outcome for each. No ids give an empty list.
    /// Redis 8.2.
    pub fn xackdel(
        &self,
        key: impl Arg,
        group: impl Arg,
        ids: impl Args,
    ) -> XDelete<'_, Vec<Deletion>> {
        XDelete(self.call(spec!("XACKDEL"), |c| {
            c.key(key).arg(group).options_here().listed("IDS", &ids).or_settle(Local::EmptyList)
        }))
    }

    /// Hands pending entries back, so that any consumer can claim them at once, and returns how many.
    /// No ids give 0. Redis 8.8.
    pub fn xnack(
        &self,
        key: impl Arg,
        group: impl Arg,
        why: Nack,
        ids: impl Args,
    ) -> XNack<'_, u64> {
        let why = match why {
            Nack::Silent => "SILENT",
            Nack::Fail => "FAIL",
            Nack::Fatal => "FATAL",
        };
        XNack(self.call(spec!("XNACK"), |c| {
            c.key(key).arg((group, why)).listed("IDS", &ids).or_settle(Local::Zero)
        }))
    }

    /// Gives a consumer those of these pending entries that were last delivered at least `min_idle` ago,
    /// and returns them. Deleted ones are left out. No ids give an empty list.
    pub fn xclaim<F: FromReply>(
        &self,
        key: impl Arg,
        group: impl Arg,
        consumer: impl Arg,
        min_idle: Duration,
        ids: impl Args,
    ) -> XClaim<'_, Vec<Entry<F>>> {
        XClaim(self.claim(existing, key, (group, consumer, millis(min_idle)), ids))
    }

    /// Like [`xclaim`](Self::xclaim), but returns only ids, and does not count as a delivery.
    #[doc(alias = "JUSTID")]
    pub fn xclaim_ids(
        &self,
        key: impl Arg,
        group: impl Arg,
        consumer: impl Arg,
        min_idle: Duration,
        ids: impl Args,
    ) -> XClaim<'_, Vec<StreamId>> {
        XClaim(self.claim(existing, key, (group, consumer, millis(min_idle)), ids).option("JUSTID"))
    }

    pub(super) fn claim<T>(
        &self,
        read: Read<T>,
        key: impl Arg,
        terms: impl Args,
        ids: impl Args,
    ) -> Cmd<'_, T> {
        self.call_with(spec!("XCLAIM"), read, |c| {
            c.key(key).arg(terms).arg(ids).or_settle(Local::EmptyList)
        })
    }

    /// Like [`xclaim`](Self::xclaim), for one page of whatever is pending.
    pub fn xautoclaim<F: FromReply>(
        &self,
        key: impl Arg,
        group: impl Arg,
        consumer: impl Arg,
        min_idle: Duration,
    ) -> XAutoClaim<'_, Claimed<Entry<F>>> {
        XAutoClaim(self.autoclaim(key, (group, consumer, millis(min_idle))))
    }

    /// Like [`xautoclaim`](Self::xautoclaim), but returns only ids, and does not count as a delivery.
    pub fn xautoclaim_ids(
        &self,
        key: impl Arg,
        group: impl Arg,
        consumer: impl Arg,
        min_idle: Duration,
    ) -> XAutoClaim<'_, Claimed<StreamId>> {
        XAutoClaim(self.autoclaim(key, (group, consumer, millis(min_idle))).option("JUSTID"))
    }

    fn autoclaim<T: FromReply>(&self, key: impl Arg, terms: impl Args) -> Cmd<'_, T> {
        self.call(spec!("XAUTOCLAIM"), |c| c.key(key).arg((terms, 0)))
    }
}

/// Redis 6.2 answers nil for a claimed entry that has been deleted. Later servers leave it out.
fn existing<T: FromReply>(reply: Reply<'_>) -> Result<Vec<T>> {
    Ok(reply.parse::<Vec<Option<T>>>()?.into_iter().flatten().collect())
}

/// One page of [`Client::xautoclaim`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Claimed<T> {
    /// Where the next page starts, or `None` if this was the last.
    pub next: Option<StreamId>,
    /// What the consumer now has.
    pub entries: Vec<T>,
    /// Pending entries that had been deleted, and are pending no more. Redis 6.2 reports none.
    pub deleted: Vec<StreamId>,
}

impl<T: FromReply> FromReply for Claimed<T> {
    fn from_reply(reply: Reply<'_>) -> Result<Self> {
        let mut items = reply.items()?;
        Ok(Self {
            next: Some(items.next_as()?).filter(|&next| next != StreamId::ZERO),
            entries: existing(items.next_reply()?)?,
            deleted: if items.is_empty() { Vec::new() } else { items.next_as()? },
        })
    }
}

/// Why entries are handed back with [`Client::xnack`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Nack {
    /// They were not tried, so this delivery does not count.
    Silent,
    /// They were tried, and may work elsewhere.
    Fail,
    /// They can never work: their count of deliveries becomes the highest possible.
    Fatal,
}

builder! {
    /// An XGROUP CREATE with its options, from [`Client::xgroup_create`].
    XGroupCreate
}

impl<T> XGroupCreate<'_, T> {
    /// Creates the stream if it is missing, which is otherwise an error.
    pub fn mkstream(self) -> Self {
        Self(self.0.option("MKSTREAM"))
    }

    /// See [`XGroupSetId::entries_read`].
    pub fn entries_read(self, entries: u64) -> Self {
        Self(XGroupSetId(self.0).entries_read(entries).0)
    }
}

builder! {
    /// An XGROUP SETID with its option, from [`Client::xgroup_setid`].
    XGroupSetId
}

impl<T> XGroupSetId<'_, T> {
    /// Says how many entries lie behind the group, so that the server can work out its lag. Redis 7.
    pub fn entries_read(self, entries: u64) -> Self {
        Self(self.0.option(("ENTRIESREAD", entries)))
    }
}

builder! {
    /// An XREADGROUP with its options, from [`Client::xreadgroup`].
    XReadGroup
}

impl<T> XReadGroup<'_, T> {
    /// See [`XRead::count`].
    pub fn count(self, count: u64) -> Self {
        Self(XRead(self.0).count(count).0)
    }

    /// See [`XRead::block`].
    pub fn block(self, timeout: impl Into<Option<Duration>>) -> Self {
        Self(XRead(self.0).block(timeout).0)
    }

    /// Counts the entries as handled at once, so that they are lost if this consumer fails.
    pub fn noack(self) -> Self {
        Self(self.0.option("NOACK"))
    }

    /// First takes over the entries that have been pending for at least this long. Redis 8.4.
    pub fn claim(self, min_idle: Duration) -> Self {
        Self(self.0.option(("CLAIM", millis(min_idle))))
    }
}

builder! {
    /// An XNACK with its options, from [`Client::xnack`].
    XNack
}

impl<T> XNack<'_, T> {
    /// See [`XClaim::deliveries`].
    pub fn deliveries(self, deliveries: u64) -> Self {
        Self(XClaim(self.0).deliveries(deliveries).0)
    }

    /// See [`XClaim::force`].
    pub fn force(self) -> Self {
        Self(XClaim(self.0).force().0)
    }
}

builder! {
    /// An XCLAIM with its options, from [`Client::xclaim`].
    XClaim
}

impl<T> XClaim<'_, T> {
    /// Counts the entries as delivered this long ago, instead of now.
    pub fn idle(self, idle: Duration) -> Self {
        Self(self.0.choose(Choice::Delivery, ("IDLE", millis(idle))))
    }

    /// Counts the entries as delivered at this moment, instead of now.
    #[doc(alias = "TIME")]
    pub fn delivered_at(self, time: SystemTime) -> Self {
        Self(self.0.choose(Choice::Delivery, ("TIME", unix_millis(time))))
    }

    /// Sets how often the entries have been delivered.
    #[doc(alias = "RETRYCOUNT")]
    pub fn deliveries(self, deliveries: u64) -> Self {
        Self(self.0.option(("RETRYCOUNT", signed(deliveries))))
    }

    /// Also applies to entries that are in the stream but not pending.
    pub fn force(self) -> Self {
        Self(self.0.option("FORCE"))
    }

    /// Moves the group's last delivered id forward to this one.
    pub fn last_id(self, id: impl Arg) -> Self {
        Self(self.0.option(("LASTID", id)))
    }
}

builder! {
    /// An XAUTOCLAIM with its options, from [`Client::xautoclaim`].
    XAutoClaim
}

impl<T> XAutoClaim<'_, T> {
    /// Starts at this id, such as [`Claimed::next`], instead of at the oldest pending entry.
    pub fn starting_at(self, id: impl Arg) -> Self {
        Self(self.0.edit(|c| c.splice(5..6, &id)))
    }

    /// Claims no more than this many entries, instead of 100. It must not be 0.
    pub fn count(self, count: u64) -> Self {
        Self(self.0.choose(Choice::Count, ("COUNT", count)))
    }
}
