//! One consumer's identity, and the commands that it sends.

use crate::{
    client::{Client, Entry, StreamId, replies::Pending},
    command::Script,
    convert::{FromReply, millis},
    error::Result,
    exec::Flags,
    resp::{Encoder, Reply},
    task::in_own_task,
};
use bytes::Bytes;
use futures::TryFutureExt;
use parking_lot::Mutex;
use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};
use tokio::time::Instant;
use tracing::Instrument;

/// How the names start that we make up, and so may remove.
pub(super) const GENERATED_NAME: &str = "redlatch-";

static FORGET_IDLE: Script = Script::new(include_str!("forget_idle.lua"));

/// An entry's fields and values as one frame, which can be converted later and more than once.
pub(super) struct Frame(pub(super) Encoder);

impl FromReply for Frame {
    fn from_reply(reply: Reply<'_>) -> Result<Self> {
        let (mut frame, mut items) = (Encoder::empty(), reply.items()?);
        while !items.is_empty() {
            frame.push(items.next_reply()?.bytes()?);
        }
        Ok(Self(frame))
    }
}

/// An entry, and how often it has been delivered, this time included.
pub(super) type Fetched = (Entry<Frame>, u64);

pub(super) struct Member {
    pub(super) client: Client,
    pub(super) key: Bytes,
    pub(super) group: Bytes,
    pub(super) name: Bytes,
    pub(super) claim_after: Duration,
    /// The entries whose `Delivery` still exists, which this consumer must not be given again.
    pub(super) in_hand: Mutex<HashSet<StreamId>>,
}

impl Member {
    pub(super) fn new(
        client: Client,
        key: Bytes,
        group: Bytes,
        name: Bytes,
        claim_after: Duration,
    ) -> Self {
        Self { client, key, group, name, claim_after, in_hand: Mutex::default() }
    }

    pub(super) async fn create_group(&self, after: &str) -> Result<()> {
        let create = self.client.xgroup_create(&self.key, &self.group, after).mkstream();
        match create.0.edit(|c| c.flag(Flags::REPEATABLE)).await {
            Err(error) if error.code() == Some("BUSYGROUP") => Ok(()),
            // A full server refuses even if the group exists, as does an ACL that only allows consuming.
            Err(error) if matches!(error.code(), Some("OOM" | "NOPERM")) => {
                self.client.xpending(&self.key, &self.group).await.map(drop).or(Err(error))
            }
            outcome => outcome,
        }
    }

    /// Without `wait`, it shares the connection of plain calls.
    pub(super) async fn read_new(
        &self,
        count: u64,
        wait: Option<Duration>,
    ) -> Result<Vec<Fetched>> {
        let read = self.client.xreadgroup::<(), ()>(&self.group, &self.name, (&self.key, ">"));
        let entries = |reply: Reply<'_>| {
            let streams = reply.list_or_nil::<((), Vec<Entry<Frame>>)>()?;
            Ok(streams
                .into_iter()
                .flat_map(|(_, entries)| entries)
                .map(|entry| (entry, 1))
                .collect())
        };
        let read = read.count(count);
        match wait {
            Some(wait) => read.block(wait).0.read_with(entries).await,
            None => read.0.read_with(entries).await,
        }
    }

    /// Takes those of these entries that have still been idle for `min_idle`.
    pub(super) async fn claim(
        &self,
        pending: &[Pending],
        min_idle: Duration,
    ) -> Result<Vec<Fetched>> {
        let ids = Vec::from_iter(pending.iter().map(|entry| entry.id));
        let terms = (&self.group, &self.name, millis(min_idle));
        let claimed: Vec<Option<Entry<Frame>>> =
            self.client.claim(FromReply::from_reply, &self.key, terms, &ids).await?;
        let mut unclaimed: HashMap<_, _> =
            pending.iter().map(|entry| (entry.id, entry.deliveries)).collect();
        let has_deleted = claimed.iter().any(Option::is_none);
        let fetched = claimed.into_iter().flatten().map(|entry| {
            let earlier = unclaimed.remove(&entry.id).unwrap_or_default();
            (entry, earlier.saturating_add(1))
        });
        let fetched = fetched.collect();
        if has_deleted {
            self.acknowledge_deleted(unclaimed.into_keys().collect()).await?;
        }
        Ok(fetched)
    }

    /// Redis 6.2 would keep a deleted entry pending for ever, and does not say which one it is.
    async fn acknowledge_deleted(&self, suspects: Vec<StreamId>) -> Result<()> {
        let looks = suspects.iter().map(|id| self.client.xrange::<()>(&self.key, id..=id));
        let found = self.client.pipeline(Vec::from_iter(looks)).await?;
        let deleted = suspects.iter().zip(found).filter(|(_, found)| found.is_empty());
        self.client
            .xack(&self.key, &self.group, Vec::from_iter(deleted.map(|(id, _)| id)))
            .await
            .map(drop)
    }

    /// Restarts the idle time of those of these entries that are still this consumer's, and returns them.
    pub(super) async fn renew(&self, ids: &[StreamId]) -> Result<Vec<StreamId>> {
        let Self { client, key, group, name, claim_after, .. } = self;
        let looks =
            ids.iter().map(|id| client.xpending_range(key, group, id..=id, 1).consumer(name));
        let own = client.pipeline(Vec::from_iter(looks)).await?.concat();
        // Another worker can only claim an entry between the two steps if it is nearly overdue.
        let least_idle = own.iter().filter_map(|entry| entry.idle).min().unwrap_or_default();
        let min_idle = least_idle.saturating_sub(*claim_after / 2);
        let ids = Vec::from_iter(own.iter().map(|entry| entry.id));
        client.xclaim_ids(key, group, name, min_idle, ids).await
    }

    /// Runs `work` to its end even if the caller stops polling, and says when that was. Work that stood
    /// still would hold up `close`, and then go on from what is no longer true.
    pub(super) async fn perform<T, F>(
        self: &Arc<Self>,
        work: impl FnOnce(Arc<Self>) -> F,
    ) -> Result<(T, Instant)>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        in_own_task(Box::pin(
            work(Arc::clone(self)).map_ok(|done| (done, Instant::now())).in_current_span(),
        ))
        .await
    }

    /// Without this, a group would gain a name with each restart of a worker.
    pub(super) async fn forget_idle_names(&self) -> Result<()> {
        let args = (&self.group, GENERATED_NAME, millis(self.claim_after), &self.name);
        self.client.eval(&FORGET_IDLE, &self.key, args).await
    }
}
