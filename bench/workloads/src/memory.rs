//! The heap that a client holds. The program must allocate through [`PeakAlloc`].

use crate::{
    Endpoint,
    commands::Commands,
    subscriber::{Subscriber, Topic},
    value,
};
use anyhow::{Result, ensure};
use futures::future::{LocalBoxFuture, try_join_all};
pub use peak_alloc::PeakAlloc;
use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
pub enum Load {
    /// For each of many clients that have made one call.
    IdleClient,
    /// For each of many clients with one channel.
    Subscriber,
    /// For each further channel of one client.
    Subscription,
    /// What is left of a SET and a GET of this many bytes.
    Value(usize),
    /// What is left of a pipeline of this many GETs.
    Pipeline(usize),
    /// What is left of this many GETs at once.
    Tasks(usize),
}

pub struct Scale {
    pub name: &'static str,
    /// Gives bytes. It needs a current-thread runtime on which nothing else runs.
    pub weigh: for<'a> fn(&'a Endpoint, Load) -> LocalBoxFuture<'a, Result<usize>>,
}

pub fn scale<C: Commands, S: Subscriber>(name: &'static str) -> Scale {
    Scale { name, weigh: |endpoint, load| Box::pin(weigh::<C, S>(endpoint, load)) }
}

const CLIENTS: usize = 100;
const CHANNELS: usize = 1000;
/// How long a client gets to give memory back.
pub const REST: Duration = Duration::from_secs(3);
const KEY: &str = "key";

/// What `work` has added to the heap, once it has rested and while its result lives.
async fn growth<T>(work: impl Future<Output = Result<T>>) -> Result<usize> {
    let before = PeakAlloc.current_usage();
    let _kept = work.await?;
    tokio::time::sleep(REST).await;
    Ok(PeakAlloc.current_usage().saturating_sub(before))
}

async fn used_once<C: Commands>(endpoint: &Endpoint) -> Result<C> {
    let mut db = C::connect(endpoint).await?;
    db.set(KEY, &value(KEY, 64)).await?;
    Ok(db)
}

async fn weigh<C: Commands, S: Subscriber>(endpoint: &Endpoint, load: Load) -> Result<usize> {
    // These also pay for whatever a process sets up once.
    let mut db = used_once::<C>(endpoint).await?;
    let subscribe = || S::subscribe(endpoint, Topic::Channel, "first");
    let mut subscriber = subscribe().await?;
    match load {
        Load::IdleClient => {
            let clients = (0..CLIENTS).map(|_| used_once::<C>(endpoint));
            Ok(growth(one_by_one(clients)).await? / CLIENTS)
        }
        Load::Subscriber => {
            Ok(growth(one_by_one((0..CLIENTS).map(|_| subscribe()))).await? / CLIENTS)
        }
        Load::Subscription => {
            let add_all = async {
                for channel in 0..CHANNELS {
                    subscriber.add(&format!("channel:{channel}")).await?;
                }
                Ok(())
            };
            Ok(growth(add_all).await? / CHANNELS)
        }
        burst => growth(run_burst(&mut db, burst)).await,
    }
}

async fn one_by_one<T>(
    futures: impl Iterator<Item = impl Future<Output = Result<T>>>,
) -> Result<Vec<T>> {
    let mut results = Vec::new();
    for future in futures {
        results.push(future.await?);
    }
    Ok(results)
}

async fn run_burst<C: Commands>(db: &mut C, burst: Load) -> Result<()> {
    let stored = value(KEY, if let Load::Value(bytes) = burst { bytes } else { 64 });
    db.set(KEY, &stored).await?;
    let replies = match burst {
        Load::Pipeline(gets) => db.get_each(&vec![KEY.into(); gets]).await?,
        Load::Tasks(tasks) => {
            let clones = std::iter::repeat_n(db.clone(), tasks);
            let tasks = clones.map(|mut db| tokio::spawn(async move { db.get(KEY).await }));
            try_join_all(tasks).await?.into_iter().collect::<Result<_>>()?
        }
        _ => vec![db.get(KEY).await?],
    };
    ensure!(replies.iter().all(|reply| reply.as_deref() == Some(stored.as_bytes())), "wrong value");
    Ok(())
}
