//! What the benchmark asks of a client. Each module holds one trait for clients to implement and
//! the work that is done through it, so that every client runs the same loop and the same checks.

pub mod call;
pub mod commands;
pub mod features;
pub mod helpers;
pub mod lock;
pub mod memory;
mod meter;
pub mod stock;
pub mod subscriber;
pub mod watch;

use anyhow::Result;
use futures::future::{BoxFuture, try_join_all};
pub use meter::{Meter, Phase, Probe};
use std::{sync::Arc, time::Duration};

/// Where a client connects.
#[derive(Clone, Default)]
pub struct Endpoint {
    /// Without parameters. In a Cluster, that of one node.
    pub url: String,
    /// The PEM text of the CA to trust, if the server speaks TLS.
    pub ca: Option<Vec<u8>>,
    pub is_cluster: bool,
    /// Otherwise each client speaks the protocol that it does by default.
    pub is_resp2: bool,
}

/// A client. Each task works through its own clone.
pub trait Connect: Clone + Send + 'static {
    fn connect(endpoint: &Endpoint) -> impl Future<Output = Result<Self>> + Send;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Workload {
    Commands(commands::Kind),
    /// The first task does the commands, which are counted. The others make small calls, which are timed.
    Beside(commands::Kind),
    Feature(features::Feature),
    Subscriber(subscriber::Topic),
    Lock,
    /// Each task takes a lock of its own, and commits as many INCRs under it as the row's size.
    OwnLock,
    Watch(watch::Kind),
    Stock,
}

/// How much of a workload runs at once.
#[derive(Clone, Copy)]
pub struct Shape {
    pub clients: usize,
    /// Tasks on each client.
    pub tasks: usize,
    /// Bytes in a value, items in a pipeline, list or hash, or orders in a stock at the start.
    pub size: usize,
}

impl Shape {
    pub fn total_tasks(self) -> usize {
        self.clients * self.tasks
    }
}

/// One run of one workload.
pub struct Job {
    pub workload: Workload,
    pub shape: Shape,
    pub endpoint: Endpoint,
    pub meter: Arc<Meter>,
}

/// A command that the harness sends, off the clock.
pub struct Command {
    pub name: &'static str,
    pub key: String,
    pub args: Vec<String>,
}

impl Command {
    fn set(key: impl Into<String>, value: impl ToString) -> Self {
        Self { name: "SET", key: key.into(), args: vec![value.to_string()] }
    }
}

/// The harness's side of a workload.
#[derive(Default)]
pub struct Fixture {
    /// Run once, on an empty server.
    pub setup: Vec<Command>,
    /// Sent again and again during a run. Each command causes one operation.
    pub feed: Vec<Command>,
    /// What string keys must hold after a run.
    pub expected: Vec<(String, Expected)>,
    /// A key that each operation sets once. With it, the harness counts commands per operation.
    pub marker: Option<&'static str>,
}

pub enum Expected {
    Text(String),
    /// The number of operations that all tasks finished.
    Operations,
    /// The number of operations that one task finished.
    OperationsOf(usize),
}

impl Workload {
    pub fn fixture(self, shape: Shape) -> Fixture {
        match self {
            Self::Commands(kind) => commands::fixture(kind, shape),
            Self::Beside(kind) => commands::fixture_beside(kind, shape),
            Self::Feature(feature) => features::fixture(feature, shape),
            Self::OwnLock => Fixture::default(),
            Self::Subscriber(topic) => subscriber::fixture(topic, shape),
            Self::Stock => stock::fixture(),
            Self::Lock => lock::fixture(),
            Self::Watch(kind) => watch::fixture(kind, shape),
        }
    }
}

/// The latencies that a run sampled.
pub type Latencies = Vec<Duration>;

/// A client's entry for one module of workloads.
pub struct Contender {
    pub name: &'static str,
    pub supports: fn(Workload) -> bool,
    /// Connects, then works until the meter says stop.
    pub run: fn(Job) -> BoxFuture<'static, Result<Latencies>>,
}

/// Connects the job's clients and runs `task` on each of their tasks.
async fn run_tasks<C, F>(job: &Job, task: impl Fn(C, Probe) -> F) -> Result<Latencies>
where
    C: Connect,
    F: Future<Output = Result<Latencies>> + Send + 'static,
{
    let clients = try_join_all((0..job.shape.clients).map(|_| C::connect(&job.endpoint))).await?;
    job.meter.enter(Phase::WarmUp);
    let handles = clients.iter().flat_map(|client| std::iter::repeat_n(client, job.shape.tasks));
    let tasks = handles.enumerate().map(|(index, client)| {
        let running = tokio::spawn(task(client.clone(), job.meter.probe(index)));
        async { running.await? }
    });
    Ok(try_join_all(tasks).await?.concat())
}

/// A value of exactly `size` bytes that ends with `label`, so that a misdelivered reply shows.
fn value(label: impl ToString, size: usize) -> String {
    let label = label.to_string();
    let tail = &label[label.len().saturating_sub(size)..];
    ".".repeat(size - tail.len()) + tail
}
