//! One subscriber that receives what the harness publishes, in order and without loss.

use crate::{Command, Contender, Endpoint, Fixture, Job, Latencies, Phase, Shape, Workload, value};
use anyhow::{Result, ensure};

pub trait Subscriber: Sized + Send + 'static {
    /// Returns once the server has confirmed.
    fn subscribe(
        endpoint: &Endpoint,
        topic: Topic,
        name: &str,
    ) -> impl Future<Output = Result<Self>> + Send;
    /// Subscribes to one more channel, with a stream of its own if the client has those.
    fn add(&mut self, channel: &str) -> impl Future<Output = Result<()>> + Send;
    /// Waits for the next message, and says whether its payload is `expected`.
    fn next_is(&mut self, expected: &[u8]) -> impl Future<Output = Result<bool>> + Send;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Topic {
    Channel,
    Pattern,
    Shard,
}

const CHANNEL: &str = "channel";
/// The harness never has more than this many messages published and not yet received.
pub const MAX_BACKLOG: usize = 8192;

/// One batch of distinct payloads: at most 1,000, and about 256 KiB.
fn payloads(size: usize) -> Vec<String> {
    (0..((256 << 10) / size).clamp(2, 1000)).map(|index| value(index, size)).collect()
}

pub(crate) fn fixture(topic: Topic, shape: Shape) -> Fixture {
    let name = if topic == Topic::Shard { "SPUBLISH" } else { "PUBLISH" };
    let publish = |payload| Command { name, key: CHANNEL.into(), args: vec![payload] };
    Fixture { feed: payloads(shape.size).into_iter().map(publish).collect(), ..Fixture::default() }
}

pub fn contender<S: Subscriber>(name: &'static str) -> Contender {
    Contender {
        name,
        supports: |workload| matches!(workload, Workload::Subscriber(_)),
        run: |job| Box::pin(async { tokio::spawn(run::<S>(job)).await? }),
    }
}

async fn run<S: Subscriber>(job: Job) -> Result<Latencies> {
    ensure!(job.shape.total_tasks() == 1, "the subscriber workload has one task");
    let (topic, name) = match job.workload {
        Workload::Subscriber(Topic::Pattern) => (Topic::Pattern, "chan*"),
        Workload::Subscriber(Topic::Shard) => (Topic::Shard, CHANNEL),
        _ => (Topic::Channel, CHANNEL),
    };
    let mut subscriber = S::subscribe(&job.endpoint, topic, name).await?;
    let mut probe = job.meter.probe(0);
    job.meter.enter(Phase::WarmUp);
    for expected in payloads(job.shape.size).iter().cycle() {
        if job.meter.reached(Phase::Stopped) {
            break;
        }
        ensure!(subscriber.next_is(expected.as_bytes()).await?, "a message is wrong or missing");
        probe.end(1);
    }
    Ok(probe.latencies())
}
