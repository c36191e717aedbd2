//! Each feature's loop, and its check of every result.

use super::{
    Feature, Featured, Way,
    data::{Data, JOBS, key, score},
};
use crate::{
    Endpoint, Latencies, Probe,
    call::{Call, Calls, Verb},
    helpers::Profile,
};
use anyhow::{Result, bail, ensure};
use futures::future::BoxFuture;
use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

pub(super) struct Task<C> {
    pub db: C,
    /// For commands that block, and for WATCH.
    pub own: C,
    pub data: Arc<Data>,
    pub probe: Probe,
}

/// Says whether the reply is right for a task's data, as the reply with this number of its run.
type Check<R> = fn(&Data, usize, &R) -> bool;

impl<C: Featured> Task<C> {
    /// Boxed, so that a task is no larger than its own loop needs.
    pub(super) fn work(
        self,
        feature: Feature,
        endpoint: Endpoint,
    ) -> BoxFuture<'static, Result<Latencies>> {
        match feature {
            Feature::Command(verb, way) => self.command(verb, way),
            Feature::Pop(verb) => Box::pin(self.pop(verb)),
            Feature::Watch => Box::pin(self.watch()),
            Feature::Scan => Box::pin(self.scan()),
            Feature::Consumer => Box::pin(self.consume()),
            Feature::Json => Box::pin(self.json()),
            Feature::Timeout | Feature::Clone => Box::pin(self.get_through_view(feature)),
            Feature::Connect => Box::pin(self.connect(endpoint)),
        }
    }

    fn command(self, verb: Verb, way: Way) -> BoxFuture<'static, Result<Latencies>> {
        match verb {
            Verb::Get | Verb::Raw(_) => self.repeat::<Option<String>>(way, |data, nth, value| {
                value.as_ref() == Some(&data.values[nth % data.values.len()])
            }),
            // The harness reads the keys afterwards.
            Verb::Set | Verb::Mset => self.repeat::<()>(way, |_, _, ()| true),
            Verb::Mget => self.repeat::<Vec<Option<String>>>(way, |data, _, values| {
                values.iter().map(Option::as_ref).eq(data.values.iter().map(Some))
            }),
            Verb::Incr | Verb::Evalsha => {
                self.repeat::<i64>(way, |_, nth, &count| count == nth as i64 + 1)
            }
            Verb::Hset | Verb::Zadd | Verb::Publish => self.repeat::<u64>(way, |_, _, &n| n == 0),
            Verb::Lrange => self.repeat::<Vec<String>>(way, |data, _, items| *items == data.values),
            Verb::Zrange => self.repeat::<Vec<(String, f64)>>(way, |data, _, members| {
                let expected = data.values.iter().zip((0..).map(score));
                members.iter().map(|(member, score)| (member, *score)).eq(expected)
            }),
            Verb::Xrange => self.repeat::<Vec<C::Entry>>(way, |data, _, entries| {
                entries.iter().map(|entry| C::fields(entry).get(1)).eq(data.values.iter().map(Some))
            }),
            Verb::Xadd => Box::pin(self.append()),
            Verb::Rpush | Verb::Lpop | Verb::Rpop | Verb::Blpop => {
                Box::pin(async { bail!("a queue is a feature of its own") })
            }
        }
    }

    /// An operation is one command.
    fn repeat<R: Send + 'static>(
        mut self,
        way: Way,
        is_right: Check<R>,
    ) -> BoxFuture<'static, Result<Latencies>>
    where
        C: Calls<R>,
    {
        Box::pin(async move {
            let (data, mut nth) = (&*self.data, 0);
            let (calls, name) = (&data.calls[..], data.calls[0].name);
            while self.probe.begin() {
                if way == Way::Alone {
                    let reply = Calls::<R>::call(&mut self.db, &calls[0]).await?;
                    ensure!(is_right(data, nth, &reply), "{name}: wrong reply");
                } else {
                    let is_atomic = matches!(way, Way::Transaction(_));
                    let replies = Calls::<R>::batch(&mut self.db, calls, is_atomic).await?;
                    let right =
                        replies.iter().zip(nth..).filter(|(r, nth)| is_right(data, *nth, r));
                    ensure!(right.count() == calls.len(), "{name}: wrong replies");
                }
                nth += calls.len();
                self.probe.end(calls.len());
            }
            Ok(self.probe.latencies())
        })
    }

    async fn append(mut self) -> Result<Latencies> {
        let mut last = None;
        while self.probe.begin() {
            let id = Some(Calls::<C::StreamId>::call(&mut self.db, &self.data.calls[0]).await?);
            ensure!(id != last, "XADD gave an id twice");
            last = id;
            self.probe.end(1);
        }
        Ok(self.probe.latencies())
    }

    async fn pop(mut self, verb: Verb) -> Result<Latencies> {
        let Data { calls, values, .. } = &*self.data;
        let (push, pop) = (&calls[0], &calls[1]);
        loop {
            let length = Calls::<u64>::call(&mut self.db, push).await?;
            ensure!(length == values.len() as u64, "the queue was not empty");
            for expected in values {
                if !self.probe.begin() {
                    return Ok(self.probe.latencies());
                }
                let popped: Option<String> = if verb == Verb::Blpop {
                    let popped =
                        Calls::<Option<(String, String)>>::call(&mut self.own, pop).await?;
                    popped.map(|(_, element)| element)
                } else {
                    Calls::<Option<String>>::call(&mut self.db, pop).await?
                };
                ensure!(popped.as_ref() == Some(expected), "{}: wrong element", pop.name);
                self.probe.end(1);
            }
        }
    }

    /// An operation is one commit.
    async fn watch(mut self) -> Result<Latencies> {
        let (read, mut count) = (Call::new(Verb::Get, &key(self.probe.task, 0)), 0);
        while self.probe.begin() {
            let (seen, counts) = C::attempt(&mut self.own, &read, &self.data.calls).await?;
            ensure!(seen.map_or(Ok(0), |seen| seen.parse()) == Ok(count), "WATCH: wrong read");
            count += self.data.calls.len() as i64;
            ensure!(counts.last() == Some(&count), "EXEC: wrong replies");
            self.probe.end(1);
        }
        Ok(self.probe.latencies())
    }

    /// An operation is one key.
    async fn scan(mut self) -> Result<Latencies> {
        while self.probe.begin() {
            let mut seen = vec![false; self.data.size];
            self.db
                .scan(|key| key.parse().into_iter().for_each(|key: usize| seen[key] = true))
                .await?;
            ensure!(!seen.contains(&false), "SCAN missed a key");
            self.probe.end(seen.len());
        }
        Ok(self.probe.latencies())
    }

    /// Each task has a group to itself, and so knows which job comes next.
    async fn consume(self) -> Result<Latencies> {
        static GROUPS: AtomicUsize = AtomicUsize::new(0);
        let Self { mut db, mut own, data, mut probe } = self;
        while probe.begin() {
            let (group, mut next) = (GROUPS.fetch_add(1, Relaxed).to_string(), 0);
            let each = |job: &str| {
                ensure!(job.parse() == Ok(next), "a job is wrong or missing");
                next += 1;
                probe.end(1);
                Ok(next < data.size && probe.begin())
            };
            db.consume(&mut own, JOBS, &group, each).await?;
        }
        Ok(probe.latencies())
    }

    async fn json(mut self) -> Result<Latencies> {
        let (id, key) = (self.probe.task, key(self.probe.task, 0));
        let profile = Profile { id, name: "Ada Lovelace".into(), tags: self.data.values.clone() };
        while self.probe.begin() {
            let stored = self.db.set_and_get(&key, &profile).await?;
            ensure!(stored.as_ref() == Some(&profile), "wrong JSON");
            self.probe.end(1);
        }
        Ok(self.probe.latencies())
    }

    async fn get_through_view(mut self, feature: Feature) -> Result<Latencies> {
        let key = key(self.probe.task, 0);
        while self.probe.begin() {
            let value = match feature {
                Feature::Timeout => self.db.get_within(&key, Duration::from_secs(3)).await?,
                _ => self.db.clone().get(&key).await?,
            };
            self.end_get(value)?;
        }
        Ok(self.probe.latencies())
    }

    async fn connect(mut self, endpoint: Endpoint) -> Result<Latencies> {
        let key = key(self.probe.task, 0);
        while self.probe.begin() {
            let value = C::connect(&endpoint).await?.get(&key).await?;
            self.end_get(value)?;
        }
        Ok(self.probe.latencies())
    }

    fn end_get(&mut self, value: Option<C::Blob>) -> Result<()> {
        ensure!(value.as_deref() == Some(self.data.values[0].as_bytes()), "GET: wrong value");
        self.probe.end(1);
        Ok(())
    }
}
