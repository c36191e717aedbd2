//! A critical section that reads a counter and writes it back. Two holders at once lose an update.

use crate::{
    Command, Connect, Contender, Expected, Fixture, Latencies, Probe, Workload, commands::Commands,
    run_tasks,
};
use anyhow::{Context, Result};

pub trait Locker: Connect {
    type Guard: Send;
    type Db: Commands;

    fn acquire(&mut self, name: &str) -> impl Future<Output = Result<Self::Guard>> + Send;
    fn release(guard: Self::Guard) -> impl Future<Output = Result<()>> + Send;
    /// The client for the work inside the section.
    fn db(&mut self) -> &mut Self::Db;
}

const COUNTER: &str = "sections";

pub(crate) fn fixture() -> Fixture {
    Fixture {
        setup: vec![Command::set(COUNTER, 0)],
        expected: vec![(COUNTER.into(), Expected::Operations)],
        marker: Some(COUNTER),
        ..Fixture::default()
    }
}

pub fn contender<L: Locker>(name: &'static str) -> Contender {
    Contender {
        name,
        supports: |workload| workload == Workload::Lock,
        run: |job| Box::pin(async move { run_tasks(&job, sections::<L>).await }),
    }
}

async fn sections<L: Locker>(mut locker: L, mut probe: Probe) -> Result<Latencies> {
    while probe.begin() {
        let guard = locker.acquire("lock").await?;
        let count = locker.db().get(COUNTER).await?.context("the counter is missing")?;
        let count: u64 = str::from_utf8(&count)?.parse()?;
        locker.db().set(COUNTER, &(count + 1).to_string()).await?;
        L::release(guard).await?;
        probe.end(1);
    }
    Ok(probe.latencies())
}
