//! A member of a consumer group, as a stream of entries that are each handled at least once.

mod delivery;
mod member;
mod reader;
mod sweep;

pub use delivery::Delivery;

use super::Client;
use crate::{
    convert::Arg,
    error::{Error, Result},
    exec::Route,
    resp::Encoder,
};
use bytes::Bytes;
use futures::{Stream, StreamExt, stream::BoxStream};
use member::{GENERATED_NAME, Member};
use reader::Reader;
use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

impl Client {
    /// A worker for the stream at `key`. The workers of one group share its entries, and each entry is
    /// delivered until one of them acknowledges it.
    ///
    /// ```
    /// use futures::TryStreamExt;
    ///
    /// # async fn example(db: redlatch::Client) -> redlatch::Result<()> {
    /// let mut jobs = db.consumer("emails", "senders").start().await?;
    /// while let Some(job) = jobs.try_next().await? {
    ///     let address: Option<String> = job.field("to")?;
    ///     // Send the email, and only then:
    ///     job.ack().await?;
    /// }
    /// # Ok(()) }
    /// ```
    pub fn consumer(&self, key: impl Arg, group: impl Arg) -> ConsumerOptions {
        ConsumerOptions {
            client: self.routed(Route::Primaries),
            key: Encoder::to_name(&key),
            group: Encoder::to_name(&group),
            name: None,
            batch_size: 10,
            claim_after: Duration::from_secs(30),
            skip_existing: false,
        }
    }
}

/// The settings of a [`Consumer`] that is yet to start, from [`Client::consumer`].
#[derive(Clone)]
#[must_use = "a consumer does nothing until it is started"]
pub struct ConsumerOptions {
    client: Client,
    key: Result<Bytes>,
    group: Result<Bytes>,
    name: Option<Result<Bytes>>,
    batch_size: u32,
    claim_after: Duration,
    skip_existing: bool,
}

impl ConsumerOptions {
    /// A name that no other live worker has. A worker that restarts under its old name gets its pending
    /// entries back at once. By default the name is random, and is removed from the group once it is
    /// idle and has nothing pending.
    pub fn name(self, name: impl Arg) -> Self {
        Self { name: Some(Encoder::to_name(&name)), ..self }
    }

    /// How many entries one round trip fetches: 10 by default. More is faster for quick jobs, and fewer
    /// shares slow ones more evenly.
    pub fn batch_size(self, entries: u32) -> Self {
        Self { batch_size: entries, ..self }
    }

    /// How long an entry may go without an acknowledgement before it is delivered again, to any worker:
    /// 30 s by default. Give the whole group one value, and call [`Delivery::extend`] during a job that
    /// may take more than half of it.
    pub fn claim_after(self, idle: Duration) -> Self {
        Self { claim_after: idle, ..self }
    }

    /// If `start` creates the group, it leaves out the entries that the stream already has.
    pub fn skip_existing(self) -> Self {
        Self { skip_existing: true, ..self }
    }

    /// Creates the stream and the group unless they exist, and joins the group.
    pub async fn start(self) -> Result<Consumer> {
        if self.batch_size == 0 || self.claim_after.is_zero() {
            return Err(Error::usage(
                "a consumer's batch_size and claim_after must be more than zero",
            ));
        }
        let has_past = self.name.is_some();
        let name = self.name.unwrap_or_else(|| {
            let random = getrandom::u64().map_err(Error::no_randomness)?;
            Ok(format!("{GENERATED_NAME}{random:016x}").into())
        });
        let member = Member::new(self.client, self.key?, self.group?, name?, self.claim_after);
        member.create_group(if self.skip_existing { "$" } else { "0" }).await?;
        let reader = Reader::new(Arc::new(member), self.batch_size.into(), has_past);
        let deliveries = futures::stream::unfold(reader, |mut reader| async move {
            Some((reader.next().await?, reader))
        });
        Ok(Consumer(deliveries.fuse().boxed().into()))
    }
}

impl fmt::Debug for ConsumerOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConsumerOptions")
            .field("batch_size", &self.batch_size)
            .field("claim_after", &self.claim_after)
            .finish_non_exhaustive()
    }
}

/// The entries that one worker is to handle, from [`Client::consumer`]. It ends only when the client closes.
///
/// It yields new entries, and those that any worker has left unacknowledged for
/// [`claim_after`](ConsumerOptions::claim_after). So an entry can come more than once and out of order,
/// and handling it must be safe to repeat.
///
/// It waits out a lost connection, a restart or a failover, with a `tracing` warning for each failed
/// attempt. If the group has gone, it creates it again, from the stream's first entry. What waiting cannot
/// cure, such as a missing permission, is an error item; polling on tries again.
///
/// # Cancel safety
///
/// Dropping a call of `next` loses nothing. Entries that a dropped `Consumer` had fetched stay pending,
/// and come again after `claim_after`.
#[must_use = "a consumer fetches nothing until it is polled"]
pub struct Consumer(sync_wrapper::SyncWrapper<BoxStream<'static, Result<Delivery>>>);

impl Stream for Consumer {
    type Item = Result<Delivery>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.get_mut().0.get_mut().poll_next_unpin(cx)
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer").finish_non_exhaustive()
    }
}
