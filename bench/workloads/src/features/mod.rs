//! The other features of a client, each on keys that belong to one task.

mod data;
mod loops;

pub(crate) use data::{fixture, key};

use crate::{
    Contender, Job, Latencies, Probe, Workload,
    call::{Call, Calls, SCRIPT, Verb},
    helpers::Helpers,
    run_tasks,
};
use anyhow::{Result, bail};
use data::Data;
use futures::future::try_join_all;
use loops::Task;
use std::sync::Arc;

/// A row's size is the bytes in a value for GET, SET and PUBLISH, and else a number of items.
#[derive(Clone, Copy, PartialEq)]
pub enum Feature {
    /// One command, again and again. A raw one must be GET.
    Command(Verb, Way),
    /// Takes what the task has pushed, a hundred at a time, one by one.
    Pop(Verb),
    /// An attempt that reads one key and commits INCRs.
    Watch,
    Scan,
    Consumer,
    Json,
    /// GET with a time limit of its own.
    Timeout,
    /// GET on a new clone of the client.
    Clone,
    /// GET on a new client.
    Connect,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Alone,
    /// Of this many commands.
    Pipeline(usize),
    Transaction(usize),
}

impl Way {
    fn commands(self) -> usize {
        match self {
            Self::Alone => 1,
            Self::Pipeline(commands) | Self::Transaction(commands) => commands,
        }
    }
}

/// A client that reads every kind of reply that the features need.
pub trait Featured:
    Helpers
    + Sync
    + Calls<()>
    + Calls<i64>
    + Calls<u64>
    + Calls<Option<String>>
    + Calls<Option<(String, String)>>
    + Calls<Vec<Option<String>>>
    + Calls<Vec<String>>
    + Calls<Vec<(String, f64)>>
    + Calls<<Self as Helpers>::StreamId>
    + Calls<Vec<<Self as Helpers>::Entry>>
{
}

pub fn contender<C: Featured>(name: &'static str) -> Contender {
    Contender {
        name,
        supports: |workload| matches!(workload, Workload::Feature(_)),
        run: |job| Box::pin(run::<C>(job)),
    }
}

async fn run<C: Featured>(job: Job) -> Result<Latencies> {
    let Workload::Feature(feature) = job.workload else { bail!("not a feature") };
    let tasks = 0..job.shape.total_tasks();
    let data: Vec<_> =
        tasks.clone().map(|task| Arc::new(Data::new(feature, task, job.shape.size))).collect();
    let helper = C::connect(&job.endpoint).await?;
    try_join_all(tasks.clone().map(|task| reset(helper.clone(), feature, task))).await?;
    drop(helper);

    let blocks = matches!(feature, Feature::Pop(Verb::Blpop) | Feature::Watch | Feature::Consumer);
    let owners = tasks.filter(|_| blocks && C::NEEDS_OWN_CONNECTION);
    let own = try_join_all(owners.map(|_| C::connect(&job.endpoint))).await?;
    run_tasks(&job, |db: C, mut probe: Probe| {
        probe.sample_every(31);
        let own = own.get(probe.task).unwrap_or(&db).clone();
        let task = Task { db, own, data: data[probe.task].clone(), probe };
        task.work(feature, job.endpoint.clone())
    })
    .await
}

/// Undoes what an earlier run did, and loads the script where a peer will need it.
async fn reset<C: Calls<i64>>(mut db: C, feature: Feature, task: usize) -> Result<()> {
    let key = key(task, 0);
    match feature {
        Feature::Command(Verb::Evalsha, _) => {
            db.call(&Call::new(Verb::Raw("EVAL"), &key).after(&[SCRIPT, "1"])).await?;
        }
        Feature::Command(Verb::Incr, _) | Feature::Pop(_) | Feature::Watch => {}
        _ => return Ok(()),
    }
    db.call(&Call::new(Verb::Raw("DEL"), &key)).await.map(drop)
}
