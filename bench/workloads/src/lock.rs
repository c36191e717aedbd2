//! Locks. The contended section reads a counter and writes it back, so two holders at once lose an
//! update.

use crate::{
    Command, Connect, Contender, Expected, Fixture, Job, Latencies, Probe, Workload,
    call::{Call, Verb},
    commands::Commands,
    features::key,
    run_tasks,
};
use anyhow::{Context, Result, ensure};

pub trait Locker: Connect {
    type Guard: Send;
    type Db: Commands;

    fn acquire(&mut self, name: &str) -> impl Future<Output = Result<Self::Guard>> + Send;
    fn release(guard: Self::Guard) -> impl Future<Output = Result<()>> + Send;
    /// Applies the commands in one step.
    fn commit(
        &mut self,
        guard: &Self::Guard,
        calls: &[Call],
    ) -> impl Future<Output = Result<Vec<i64>>> + Send;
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
        supports: |workload| matches!(workload, Workload::Lock | Workload::OwnLock),
        run: |job| Box::pin(run::<L>(job)),
    }
}

async fn run<L: Locker>(job: Job) -> Result<Latencies> {
    match job.workload {
        Workload::Lock => run_tasks(&job, sections::<L>).await,
        _ => {
            run_tasks(&job, |locker, probe| own_sections::<L>(locker, probe, job.shape.size)).await
        }
    }
}

async fn own_sections<L: Locker>(
    mut locker: L,
    mut probe: Probe,
    size: usize,
) -> Result<Latencies> {
    let (name, writes) =
        (key(probe.task, 1), vec![Call::new(Verb::Incr, &key(probe.task, 0)); size]);
    let mut last = None;
    while probe.begin() {
        let guard = locker.acquire(&name).await?;
        if size > 0 {
            let count = locker.commit(&guard, &writes).await?.pop().context("no replies")?;
            ensure!(
                last.replace(count).is_none_or(|last| count == last + size as i64),
                "wrong count"
            );
        }
        L::release(guard).await?;
        probe.end(1);
    }
    Ok(probe.latencies())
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
