//! Optimistic increments. One operation is one commit, however many attempts it took.

use crate::{
    Command, Connect, Contender, Expected, Fixture, Job, Latencies, Probe, Shape, Workload,
    run_tasks,
};
use anyhow::{Result, bail};

pub trait Optimistic: Connect {
    /// Watches and reads `keys`, and sets the first to `decide` of their values, until that commits.
    fn update<const N: usize>(
        &mut self,
        keys: [&str; N],
        decide: fn([i64; N]) -> i64,
    ) -> impl Future<Output = Result<()>> + Send;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Every task increments the same key.
    HotKey,
    /// Every task increments its own key, by a step that all of them read from a shared one.
    OwnKey,
}

const HOT: &str = "{watch}:hot";
const STEP: &str = "{watch}:step";

fn own_key(task: usize) -> String {
    format!("{{watch}}:{task}")
}

pub(crate) fn fixture(kind: Kind, shape: Shape) -> Fixture {
    let expected: Vec<_> = match kind {
        Kind::HotKey => vec![(HOT.into(), Expected::Operations)],
        Kind::OwnKey => (0..shape.total_tasks())
            .map(|task| (own_key(task), Expected::OperationsOf(task)))
            .collect(),
    };
    let counters = expected.iter().map(|(key, _)| Command::set(key, 0));
    let setup = counters.chain([Command::set(STEP, 1)]).collect();
    Fixture { setup, expected, ..Fixture::default() }
}

pub fn contender<C: Optimistic>(name: &'static str) -> Contender {
    Contender {
        name,
        supports: |workload| matches!(workload, Workload::Watch(_)),
        run: |job| Box::pin(run::<C>(job)),
    }
}

async fn run<C: Optimistic>(job: Job) -> Result<Latencies> {
    let Workload::Watch(kind) = job.workload else { bail!("not a WATCH workload") };
    run_tasks(&job, |db, probe| commits::<C>(db, probe, kind)).await
}

async fn commits<C: Optimistic>(mut db: C, mut probe: Probe, kind: Kind) -> Result<Latencies> {
    let own = own_key(probe.task);
    while probe.begin() {
        match kind {
            Kind::HotKey => db.update([HOT], |[count]| count + 1).await?,
            Kind::OwnKey => db.update([&own, STEP], |[count, step]| count + step).await?,
        }
        probe.end(1);
    }
    Ok(probe.latencies())
}
