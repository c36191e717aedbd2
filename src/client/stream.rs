//! Streams: adding, reading and deleting entries.

use super::{
    Client,
    stream_entry::{Deletion, Entry, StreamId},
};
use crate::{
    command::{Cmd, builder},
    convert::{
        Arg, ArgWriter, Args, ArgsWriter, FromReply, Interval, Notation, Written, signed,
        timeout_millis, whole_seconds,
    },
    exec::{Choice, Command, Local, Spec, spec},
    resp::Encoder,
};
use std::time::Duration;

/// For each stream that had any, its key and entries.
pub(super) type ByStream<K, E> = Vec<(K, Vec<E>)>;

impl Client {
    /// Appends an entry made of pairs of fields and values, and returns its id. No pairs are an error.
    pub fn xadd(&self, key: impl Arg, fields_and_values: impl Args) -> XAdd<'_, StreamId> {
        XAdd(self.call(spec!("XADD"), |c| {
            c.key(key).options_here().arg("*").arg(fields_and_values);
            c.in_pairs().or_reject("an entry needs at least one field")
        }))
    }

    /// The number of entries: 0 if the key is missing.
    pub fn xlen(&self, key: impl Arg) -> Cmd<'_, u64> {
        self.call(spec!("XLEN"), |c| c.key(key))
    }

    /// The entries in a range of ids, such as `..` or `id..`, oldest first.
    pub fn xrange<F: FromReply>(
        &self,
        key: impl Arg,
        ids: impl Interval,
    ) -> XRange<'_, Vec<Entry<F>>> {
        self.entries(spec!("XRANGE"), key, Notation::StreamId.ends(&ids))
    }

    /// Like [`xrange`](Self::xrange), newest first. The range is still written low to high.
    pub fn xrevrange<F: FromReply>(
        &self,
        key: impl Arg,
        ids: impl Interval,
    ) -> XRange<'_, Vec<Entry<F>>> {
        let [low, high] = Notation::StreamId.ends(&ids);
        self.entries(spec!("XREVRANGE"), key, [high, low])
    }

    fn entries<T: FromReply>(
        &self,
        spec: &Spec,
        key: impl Arg,
        ends: impl Args,
    ) -> XRange<'_, Vec<T>> {
        XRange(self.call_with(spec, |reply| reply.list_or_nil(), |c| c.key(key).arg(ends)))
    }

    /// Takes pairs of a key and an id, and returns the entries after that id for each stream that has
    /// any. The id `"$"` stands for the newest entry. No pairs are an error.
    ///
    /// ```
    /// # async fn example(db: redlatch::Client) -> redlatch::Result<()> {
    /// use std::{collections::HashMap, time::Duration};
    ///
    /// let read = db.xread::<String, HashMap<String, String>>([("orders", "0"), ("refunds", "0")]);
    /// for (stream, entries) in read.count(100).block(Duration::from_secs(5)).await? {
    ///     println!("{stream} has {} entries", entries.len());
    /// }
    /// # Ok(()) }
    /// ```
    pub fn xread<K: FromReply, F: FromReply>(
        &self,
        keys_and_ids: impl Args,
    ) -> XRead<'_, ByStream<K, Entry<F>>> {
        XRead(self.call_with(
            spec!("XREAD"),
            |reply| reply.list_or_nil(),
            |c| streams(c, &keys_and_ids),
        ))
    }

    /// Deletes entries, and returns how many existed. No ids give 0.
    pub fn xdel(&self, key: impl Arg, ids: impl Args) -> Cmd<'_, u64> {
        self.call(spec!("XDEL"), |c| c.key(key).arg(ids).or_settle(Local::Zero))
    }

    /// Like [`xdel`](Self::xdel), with a say in what happens to pending entries, and an outcome for each
    /// id. No ids give an empty list. Redis 8.2.
    pub fn xdelex(&self, key: impl Arg, ids: impl Args) -> XDelete<'_, Vec<Deletion>> {
        XDelete(self.call(spec!("XDELEX"), |c| {
            c.key(key).options_here().listed("IDS", &ids).or_settle(Local::EmptyList)
        }))
    }

    /// Deletes the oldest entries, and returns how many.
    pub fn xtrim(&self, key: impl Arg, trim: Trim) -> XDelete<'_, u64> {
        XDelete(self.call(spec!("XTRIM"), |c| c.key(key).arg(trim)))
    }

    /// Sets the id that new entries must exceed, as when a stream is rebuilt from a backup.
    pub fn xsetid(&self, key: impl Arg, last_id: impl Arg) -> XSetId<'_, ()> {
        XSetId(self.call(spec!("XSETID"), |c| c.key(key).arg(last_id)))
    }

    /// Changes how much a stream remembers for [`XAdd::idempotent`], and makes it forget what it has.
    /// It needs at least one option. Redis 8.6.
    pub fn xcfgset(&self, key: impl Arg) -> XCfgSet<'_, ()> {
        XCfgSet(self.call(spec!("XCFGSET"), |c| c.key(key)))
    }
}

/// Adds the end of a read, where all the keys come before all the ids.
pub(super) fn streams<'c>(command: &'c mut Command, keys_and_ids: &dyn Args) -> &'c mut Command {
    let words = Encoder::to_names(keys_and_ids).unwrap_or_else(|error| {
        command.encoder.reject(error);
        Vec::new()
    });
    if !words.len().is_multiple_of(2) {
        command.reject("each stream needs a key and an id");
    }
    let every_second = |first| words.iter().skip(first).step_by(2).collect::<Vec<_>>();
    command.options_here().arg("STREAMS").keys(every_second(0));
    command.or_reject("there is no stream to read").arg(every_second(1))
}

/// Which of a stream's entries to keep, for [`Client::xtrim`] and [`XAdd::trim`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct Trim {
    keep: Keep,
    approximate: bool,
    limit: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Keep {
    Newest(u64),
    From(StreamId),
}

impl Trim {
    /// Keeps this many of the newest entries.
    pub const fn max_len(entries: u64) -> Self {
        Self { keep: Keep::Newest(entries), approximate: false, limit: None }
    }

    /// Keeps the entries from this id on.
    pub const fn min_id(id: StreamId) -> Self {
        Self { keep: Keep::From(id), approximate: false, limit: None }
    }

    /// Deletes only whole blocks of entries, which is much cheaper and keeps some more.
    pub const fn approximate(self) -> Self {
        Self { approximate: true, ..self }
    }

    /// Like [`approximate`](Self::approximate), and deletes no more than this many entries (or one).
    pub const fn limit(self, entries: u64) -> Self {
        Self { limit: Some(entries), ..self.approximate() }
    }
}

impl Args for Trim {
    fn write_args(&self, out: &mut ArgsWriter<'_>) {
        let precision = if self.approximate { "~" } else { "=" };
        match self.keep {
            Keep::Newest(entries) => ("MAXLEN", precision, signed(entries)).write_args(out),
            Keep::From(id) => ("MINID", precision, id).write_args(out),
        }
        if let Some(entries) = self.limit {
            ("LIMIT", signed(entries).max(1)).write_args(out);
        }
    }
}

/// What a deletion does about the groups that have yet to acknowledge an entry. Redis 8.2.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum References {
    /// The entry goes, and its id stays pending. This is the default.
    Keep,
    /// The entry goes, and is pending no more.
    Delete,
    /// The entry stays until every group has read and acknowledged it.
    Acked,
}

impl Arg for References {
    fn write_arg(&self, out: ArgWriter<'_>) -> Written {
        out.bytes(match self {
            Self::Keep => b"KEEPREF",
            Self::Delete => b"DELREF",
            Self::Acked => b"ACKED",
        })
    }
}

builder! {
    /// An XADD with its options, from [`Client::xadd`].
    XAdd
}

impl<'a, T> XAdd<'a, T> {
    /// Gives the entry this id instead of one from the server's clock. It must be the greatest so far.
    pub fn id(self, id: impl Arg) -> Self {
        Self(self.0.edit(|c| c.choose(Choice::Idempotence).replace_after_options(&id)))
    }

    /// Also deletes the oldest entries.
    #[doc(alias("MAXLEN", "MINID"))]
    pub fn trim(self, trim: Trim) -> Self {
        Self(self.0.choose(Choice::Trim, trim))
    }

    /// What [`trim`](Self::trim) does about pending entries. Redis 8.2.
    pub fn references(self, references: References) -> Self {
        Self(self.0.choose(Choice::Policy, references))
    }

    /// Adds nothing if this producer has lately added an entry with the same key, and returns that
    /// entry's id. Redis 8.6.
    #[doc(alias = "IDMP")]
    pub fn idempotent(self, producer: impl Arg, key: impl Arg) -> Self {
        Self(self.0.choose(Choice::Idempotence, ("IDMP", producer, key)))
    }

    /// Like [`idempotent`](Self::idempotent), with the entry's content as the key. Redis 8.6.
    #[doc(alias = "IDMPAUTO")]
    pub fn idempotent_by_content(self, producer: impl Arg) -> Self {
        Self(self.0.choose(Choice::Idempotence, ("IDMPAUTO", producer)))
    }

    /// Adds nothing, and returns `None`, if the stream is missing.
    pub fn nomkstream(self) -> XAdd<'a, Option<StreamId>> {
        XAdd(self.0.option("NOMKSTREAM").read_with(FromReply::from_reply))
    }
}

builder! {
    /// A range of entries, from [`Client::xrange`] or [`Client::xrevrange`].
    XRange
}

impl<T> XRange<'_, T> {
    /// Returns no more than this many entries.
    pub fn count(self, count: u64) -> Self {
        Self(self.0.choose(Choice::Count, ("COUNT", signed(count))))
    }
}

builder! {
    /// An XREAD with its options, from [`Client::xread`].
    XRead
}

impl<T> XRead<'_, T> {
    /// Returns no more than this many entries of each stream. With 0 the result is empty at once.
    pub fn count(self, count: u64) -> Self {
        let command = self.0.choose(Choice::Count, ("COUNT", signed(count)));
        Self(command.edit(|c| c.settle_if(count == 0, Local::Nil)))
    }

    /// If there is no entry, waits for one until `timeout`, or with `None` for ever, on a connection of
    /// its own.
    pub fn block(self, timeout: impl Into<Option<Duration>>) -> Self {
        Self(self.0.choose(Choice::Timeout, ("BLOCK", timeout_millis(timeout.into()))))
    }
}

builder! {
    /// A deletion of entries, from [`Client::xtrim`], [`Client::xdelex`] or [`Client::xackdel`].
    XDelete
}

impl<T> XDelete<'_, T> {
    /// What to do about pending entries. Redis 8.2.
    pub fn references(self, references: References) -> Self {
        Self(self.0.choose(Choice::Policy, references))
    }
}

builder! {
    /// An XSETID with its options, from [`Client::xsetid`]. They need Redis 7.
    XSetId
}

impl<T> XSetId<'_, T> {
    /// Sets how many entries the stream has ever had.
    pub fn entries_added(self, entries: u64) -> Self {
        Self(self.0.option(("ENTRIESADDED", entries)))
    }

    /// Sets the greatest id that has been deleted.
    pub fn max_deleted_id(self, id: impl Arg) -> Self {
        Self(self.0.option(("MAXDELETEDID", id)))
    }
}

builder! {
    /// An XCFGSET with its settings, from [`Client::xcfgset`].
    XCfgSet
}

impl<T> XCfgSet<'_, T> {
    /// How long an idempotence key is remembered, rounded up to a second.
    pub fn idempotence_ttl(self, ttl: Duration) -> Self {
        Self(self.0.option(("IDMP-DURATION", whole_seconds(ttl))))
    }

    /// How many idempotence keys are remembered for each producer.
    pub fn idempotence_keys(self, keys: u64) -> Self {
        Self(self.0.option(("IDMP-MAXSIZE", keys)))
    }
}
