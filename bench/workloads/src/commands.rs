//! Plain commands and pipelines.

use crate::{
    Command, Connect, Contender, Expected, Fixture, Job, Latencies, Probe, Shape, Workload,
    run_tasks, value,
};
use anyhow::{Result, bail, ensure};
use futures::FutureExt;
use std::{collections::HashMap, ops::Deref, sync::Arc, time::Duration};

pub trait Commands: Connect {
    /// The client's cheapest owned type for a string reply.
    type Blob: Deref<Target = [u8]> + Send;

    fn get(&mut self, key: &str) -> impl Future<Output = Result<Option<Self::Blob>>> + Send;
    fn set(&mut self, key: &str, value: &str) -> impl Future<Output = Result<()>> + Send;
    /// One GET for each key, in one pipeline.
    fn get_each(
        &mut self,
        keys: &[String],
    ) -> impl Future<Output = Result<Vec<Option<Self::Blob>>>> + Send;
    fn lrange(&mut self, key: &str) -> impl Future<Output = Result<Vec<String>>> + Send;
    fn hgetall(
        &mut self,
        key: &str,
    ) -> impl Future<Output = Result<HashMap<String, String>>> + Send;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Get,
    Set,
    Pipeline,
    Lrange,
    Hgetall,
}

const ITEM_BYTES: usize = 64;
const COLLECTION: &str = "collection";
const SMALL: &str = "small";
/// Prime, so that sampling does not fall in step with a client's batches.
const SAMPLE_STRIDE: usize = 31;

fn key(index: usize) -> String {
    format!("key:{index}")
}

fn items(count: usize) -> impl Iterator<Item = String> {
    (0..count).map(|index| value(index, ITEM_BYTES))
}

pub(crate) fn fixture(kind: Kind, shape: Shape) -> Fixture {
    let per_task = (0..shape.total_tasks()).map(|task| (key(task), value(task, shape.size)));
    let add = |name, args| Command { name, key: COLLECTION.into(), args };
    let mut fixture = Fixture::default();
    match kind {
        Kind::Get => fixture.setup.extend(per_task.map(|(key, value)| Command::set(key, value))),
        Kind::Set => {
            fixture.expected.extend(per_task.map(|(key, value)| (key, Expected::Text(value))));
        }
        Kind::Pipeline => fixture.setup.extend(
            items(shape.size).enumerate().map(|(index, item)| Command::set(key(index), item)),
        ),
        Kind::Lrange => {
            let items: Vec<_> = items(shape.size).collect();
            fixture.setup.extend(items.chunks(10_000).map(|chunk| add("RPUSH", chunk.to_vec())));
        }
        Kind::Hgetall => fixture.setup.extend((0..shape.size).map(|index| {
            let field = format!("field:{index}");
            add("HSET", vec![field.clone(), value(field, ITEM_BYTES)])
        })),
    }
    fixture
}

pub(crate) fn fixture_beside(kind: Kind, shape: Shape) -> Fixture {
    let mut fixture = fixture(kind, Shape { clients: 1, tasks: 1, ..shape });
    fixture.setup.push(Command::set(SMALL, SMALL));
    fixture
}

pub fn contender<C: Commands>(name: &'static str) -> Contender {
    Contender {
        name,
        supports: |workload| matches!(workload, Workload::Commands(_) | Workload::Beside(_)),
        run: |job| Box::pin(run::<C>(job)),
    }
}

async fn run<C: Commands>(job: Job) -> Result<Latencies> {
    let kind = match job.workload {
        Workload::Commands(kind) => kind,
        Workload::Beside(kind) => return run_beside::<C>(job, kind).await,
        _ => bail!("not a command workload"),
    };
    let size = job.shape.size;
    // A lone task waits a round trip for each reply, beside which the clock costs nothing.
    let stride = if job.shape.tasks < 16 { 1 } else { SAMPLE_STRIDE };
    let sampled = |mut probe: Probe| {
        probe.sample_every(stride);
        probe
    };
    match kind {
        Kind::Get => run_tasks(&job, |db, probe| get::<C>(db, sampled(probe), size)).await,
        Kind::Set => run_tasks(&job, |db, probe| set::<C>(db, sampled(probe), size)).await,
        Kind::Hgetall => run_tasks(&job, |db, probe| hgetall::<C>(db, sampled(probe), size)).await,
        Kind::Pipeline => run_tasks(&job, |db, probe| pipeline::<C>(db, probe, size)).await,
        Kind::Lrange => {
            let list: Arc<[String]> = items(size).collect();
            run_tasks(&job, |db, probe| lrange::<C>(db, sampled(probe), list.clone())).await
        }
    }
}

async fn run_beside<C: Commands>(job: Job, kind: Kind) -> Result<Latencies> {
    let size = job.shape.size;
    run_tasks(&job, |db, probe| {
        let bulk = match kind {
            _ if probe.task > 0 => return small_gets::<C>(db, probe).boxed(),
            Kind::Get => get(db, probe, size).boxed(),
            Kind::Set => set(db, probe, size).boxed(),
            Kind::Pipeline => pipeline(db, probe, size).boxed(),
            Kind::Lrange => lrange(db, probe, items(size).collect()).boxed(),
            Kind::Hgetall => hgetall(db, probe, size).boxed(),
        };
        bulk.map(|latencies| latencies.map(|_| Latencies::new())).boxed()
    })
    .await
}

/// Without the pause, the many calls that fit between two stalls would hide those from the p99.
async fn small_gets<C: Commands>(mut db: C, mut probe: Probe) -> Result<Latencies> {
    while probe.begin() {
        ensure!(db.get(SMALL).await?.as_deref() == Some(SMALL.as_bytes()), "GET: wrong value");
        probe.end(0);
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    Ok(probe.latencies())
}

async fn get<C: Commands>(mut db: C, mut probe: Probe, size: usize) -> Result<Latencies> {
    let (key, expected) = (key(probe.task), value(probe.task, size));
    while probe.begin() {
        let Some(reply) = db.get(&key).await? else { bail!("GET {key} gave nil") };
        // Comparing all of a large value would cost as much as receiving it.
        let from = if probe.is_first() { 0 } else { size.saturating_sub(1024) };
        ensure!(reply.get(from..) == expected.as_bytes().get(from..), "GET {key}: wrong value");
        probe.end(1);
    }
    Ok(probe.latencies())
}

async fn set<C: Commands>(mut db: C, mut probe: Probe, size: usize) -> Result<Latencies> {
    let (key, value) = (key(probe.task), value(probe.task, size));
    while probe.begin() {
        db.set(&key, &value).await?;
        probe.end(1);
    }
    Ok(probe.latencies())
}

async fn pipeline<C: Commands>(mut db: C, mut probe: Probe, size: usize) -> Result<Latencies> {
    let keys: Vec<_> = (0..size).map(key).collect();
    let expected: Vec<_> = items(size).collect();
    while probe.begin() {
        let replies = db.get_each(&keys).await?;
        let replies = replies.iter().map(Option::as_deref);
        ensure!(replies.eq(expected.iter().map(|item| Some(item.as_bytes()))), "wrong replies");
        probe.end(size);
    }
    Ok(probe.latencies())
}

async fn lrange<C: Commands>(
    mut db: C,
    mut probe: Probe,
    expected: Arc<[String]>,
) -> Result<Latencies> {
    while probe.begin() {
        ensure!(db.lrange(COLLECTION).await? == *expected, "LRANGE: wrong items");
        probe.end(1);
    }
    Ok(probe.latencies())
}

async fn hgetall<C: Commands>(mut db: C, mut probe: Probe, size: usize) -> Result<Latencies> {
    // Looking each field up would add a hash computation that is not the client's.
    let paired =
        |(field, value): (&String, &String)| value.len() == ITEM_BYTES && value.ends_with(field);
    while probe.begin() {
        let hash = db.hgetall(COLLECTION).await?;
        ensure!(hash.len() == size && hash.iter().all(paired), "HGETALL: wrong fields");
        probe.end(1);
    }
    Ok(probe.latencies())
}
