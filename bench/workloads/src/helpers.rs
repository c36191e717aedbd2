//! What redlatch has a feature for, and how a peer's user writes the same by hand.

use crate::{
    call::{Call, Calls, Verb},
    commands::Commands,
};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub id: usize,
    pub name: String,
    pub tags: Vec<String>,
}

/// The one field of a job.
pub const JOB_FIELD: &str = "job";

pub trait Helpers: Commands {
    type StreamId: PartialEq + Send;
    type Entry: Send;
    /// Whether a task must connect anew to block or to WATCH. That connection is `own`, below.
    const NEEDS_OWN_CONNECTION: bool;

    fn fields(entry: &Self::Entry) -> &[String];
    fn get_within(
        &mut self,
        key: &str,
        limit: Duration,
    ) -> impl Future<Output = Result<Option<Self::Blob>>> + Send;
    /// Stores the value as JSON, then reads it back.
    fn set_and_get(
        &mut self,
        key: &str,
        value: &Profile,
    ) -> impl Future<Output = Result<Option<Profile>>> + Send;
    /// Goes through all keys, 1,000 to a page.
    fn scan(&mut self, each: impl FnMut(String) + Send) -> impl Future<Output = Result<()>> + Send;
    /// One attempt that must commit: watches and runs `read`, then runs `writes` in a transaction.
    fn attempt(
        own: &mut Self,
        read: &Call,
        writes: &[Call],
    ) -> impl Future<Output = Result<(Option<String>, Vec<i64>)>> + Send;
    /// Creates a group, reads ten jobs at a time and acknowledges each, until `each` gives false.
    fn consume(
        &mut self,
        own: &mut Self,
        stream: &str,
        group: &str,
        each: impl FnMut(&str) -> Result<bool> + Send,
    ) -> impl Future<Output = Result<()>> + Send;
}

type Entry = (String, Vec<String>);
type Page = (String, Vec<String>);
type EntriesByStream = Vec<(String, Vec<Entry>)>;

/// A client that leaves these features to its user.
pub trait ByHand:
    Commands + Calls<i64> + Calls<Option<String>> + Calls<Page> + Calls<EntriesByStream>
{
}

impl<C: ByHand> Helpers for C {
    type StreamId = String;
    type Entry = Entry;
    const NEEDS_OWN_CONNECTION: bool = true;

    fn fields((_, fields): &Entry) -> &[String] {
        fields
    }

    async fn get_within(&mut self, key: &str, limit: Duration) -> Result<Option<C::Blob>> {
        tokio::time::timeout(limit, self.get(key)).await?
    }

    async fn set_and_get(&mut self, key: &str, value: &Profile) -> Result<Option<Profile>> {
        self.set(key, &serde_json::to_string(value)?).await?;
        Ok(self.get(key).await?.map(|json| serde_json::from_slice(&json)).transpose()?)
    }

    async fn scan(&mut self, mut each: impl FnMut(String) + Send) -> Result<()> {
        let mut scan = Call::keyless(Verb::Raw("SCAN")).after(&["0", "COUNT", "1000"]);
        loop {
            let (cursor, keys) = Calls::<Page>::call(self, &scan).await?;
            keys.into_iter().for_each(&mut each);
            if cursor == "0" {
                return Ok(());
            }
            scan.leading[0] = cursor;
        }
    }

    async fn attempt(
        own: &mut Self,
        read: &Call,
        writes: &[Call],
    ) -> Result<(Option<String>, Vec<i64>)> {
        let reads = [Call::new(Verb::Raw("WATCH"), &read.keys[0]), read.clone()];
        let mut seen = Calls::<Option<String>>::batch(own, &reads, false).await?;
        Ok((seen.pop().flatten(), Calls::<i64>::batch(own, writes, true).await?))
    }

    async fn consume(
        &mut self,
        own: &mut Self,
        stream: &str,
        group: &str,
        mut each: impl FnMut(&str) -> Result<bool> + Send,
    ) -> Result<()> {
        let on_stream = |name| Call::new(Verb::Raw(name), stream);
        let create = on_stream("XGROUP").after(&["CREATE"]).with([group.into(), "0".into()]);
        Calls::<Option<String>>::call(self, &create).await?;
        let terms = ["GROUP", group, "worker", "COUNT", "10", "BLOCK", "1000", "STREAMS"];
        let read = on_stream("XREADGROUP").after(&terms).with([">".into()]);
        let mut ack = on_stream("XACK").with([group.into(), String::new()]);
        loop {
            let streams = Calls::<EntriesByStream>::call(own, &read).await?;
            for (id, fields) in streams.into_iter().flat_map(|(_, entries)| entries) {
                ack.args[1] = id;
                let acknowledged = Calls::<i64>::call(self, &ack).await?;
                ensure!(acknowledged == 1, "the job was not pending");
                if !each(fields.get(1).context("the job has no field")?)? {
                    return Ok(());
                }
            }
        }
    }
}
