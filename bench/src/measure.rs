//! One run of one client: start it on threads of its own, time it from outside, check the result.

use crate::{
    deployment::Site,
    figures::Figures,
    monitor,
    placement::{CLIENT_THREAD, Placement, Runtime},
    rows::Row,
};
use anyhow::{Context, Result, ensure};
use cpu_time::{ProcessTime, ThreadTime};
use std::{
    cell::Cell,
    sync::Arc,
    time::{Duration, Instant},
};
use tokio::{
    sync::oneshot,
    time::{sleep, timeout},
};
use workloads::{
    Contender, Expected, Fixture, Job, Latencies, Meter, Phase, subscriber::MAX_BACKLOG,
};

/// How long a client may take, beyond the timed phase, before it counts as stuck.
const PATIENCE: Duration = Duration::from_secs(30);
const TICK: Duration = Duration::from_millis(1);

pub struct Trial<'a> {
    pub row: &'a Row,
    pub fixture: &'a Fixture,
    pub site: &'a Site,
    pub placement: &'a Placement,
    pub runtime: Runtime,
    pub timed: Duration,
}

/// The clocks and counters at one moment.
struct Mark {
    at: Instant,
    client_cpu: Duration,
    counts: Vec<u64>,
}

impl Mark {
    /// Waits for an operation to end first, so that slow ones are not counted in part.
    async fn next(meter: &Meter) -> Self {
        let before: u64 = meter.counts().sum();
        while meter.counts().sum::<u64>() == before {
            sleep(TICK).await;
        }
        let harness_cpu = ThreadTime::now().as_duration();
        let client_cpu = ProcessTime::now().as_duration() - harness_cpu;
        Self { at: Instant::now(), client_cpu, counts: meter.counts().collect() }
    }
}

impl Trial<'_> {
    pub async fn run(&self, contender: &Contender) -> Result<Figures> {
        let meter = Meter::new(self.row.shape.total_tasks());
        let client = self.start_client(contender, meter.clone())?;
        let is_over = Cell::new(false);
        let work = async {
            tokio::try_join!(self.keep_time(&meter), client).inspect(|_| is_over.set(true))
        };
        let all = async { tokio::try_join!(work, self.feed(&meter, &is_over)) };
        let result = timeout(self.timed + PATIENCE, all).await.context("it is stuck");
        meter.enter(Phase::Stopped);
        let (((start, end, commands), latencies), ()) = result??;
        self.check(&meter).await?;

        let counts: Vec<_> =
            end.counts.iter().zip(start.counts).map(|(end, start)| end - start).collect();
        let (elapsed, cpu) = (end.at - start.at, end.client_cpu.saturating_sub(start.client_cpu));
        Ok(Figures::new(elapsed, cpu, &counts, latencies, commands))
    }

    /// The future is ready once the client's runtime has shut down, so that runs never overlap.
    fn start_client(
        &self,
        contender: &Contender,
        meter: Arc<Meter>,
    ) -> Result<impl Future<Output = Result<Latencies>>> {
        let Row { workload, shape, .. } = *self.row;
        let work =
            (contender.run)(Job { workload, shape, endpoint: self.site.endpoint.clone(), meter });
        let (placement, runtime) = (self.placement.clone(), self.runtime);
        let (report, result) = oneshot::channel();
        std::thread::Builder::new().name(CLIENT_THREAD.into()).spawn(move || {
            let result =
                placement.client_runtime(runtime).and_then(|runtime| runtime.block_on(work));
            _ = report.send(result);
        })?;
        Ok(async { result.await.context("it panicked")? })
    }

    /// Returns the ends of the timed phase, and the commands that an operation sends.
    async fn keep_time(&self, meter: &Meter) -> Result<(Mark, Mark, Option<f64>)> {
        connected(meter).await;
        sleep((self.timed / 5).min(Duration::from_millis(200))).await;
        let start = Mark::next(meter).await;
        meter.enter(Phase::Timed);
        sleep(self.timed).await;
        let end = Mark::next(meter).await;
        meter.enter(Phase::Untimed);
        let commands = match self.fixture.marker {
            Some(key) => Some(monitor::commands_per_set(self.site.server_addr(), key).await?),
            None => None,
        };
        meter.enter(Phase::Stopped);
        Ok((start, end, commands))
    }

    /// Keeps the client supplied, without getting so far ahead that it would drop anything.
    /// It ends between batches, or the rest of one would reach the next run.
    async fn feed(&self, meter: &Meter, is_over: &Cell<bool>) -> Result<()> {
        let batch = &self.fixture.feed;
        if batch.is_empty() {
            return Ok(());
        }
        connected(meter).await;
        let (step, allowed) = (batch.len() as u64, (8 * batch.len()).min(MAX_BACKLOG) as u64);
        let mut sent = 0;
        while !is_over.get() {
            if sent + step > meter.counts().sum::<u64>() + allowed {
                sleep(TICK).await;
            } else {
                self.site.send(batch).await?;
                sent += step;
            }
        }
        Ok(())
    }

    /// Compares the keys that the run wrote with what it counted, then resets them for the next.
    async fn check(&self, meter: &Meter) -> Result<()> {
        let expected = &self.fixture.expected;
        if expected.is_empty() {
            return Ok(());
        }
        let counts: Vec<_> = meter.counts().collect();
        let stored = self.site.read(expected.iter().map(|(key, _)| key)).await?;
        for ((key, expected), stored) in expected.iter().zip(stored) {
            let expected = match expected {
                Expected::Text(text) => text.clone(),
                Expected::Operations => counts.iter().sum::<u64>().to_string(),
                Expected::OperationsOf(task) => counts[*task].to_string(),
            };
            let stored = stored.as_deref().unwrap_or("nothing");
            ensure!(stored == expected, "{key} holds {stored:.80}, not {expected:.80}");
        }
        self.reset().await
    }

    pub async fn reset(&self) -> Result<()> {
        self.site.clear().await?;
        self.site.send(&self.fixture.setup).await
    }
}

async fn connected(meter: &Meter) {
    while !meter.reached(Phase::WarmUp) {
        sleep(TICK).await;
    }
}
