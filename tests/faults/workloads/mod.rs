//! The features. Each workload runs on every client until the faults are over, and then audits itself.

mod consumer;
mod locks;
mod pops;
mod pubsub;
mod reads;
mod stock;
mod watch;
mod writes;

use crate::round::Round;
use futures::{FutureExt, StreamExt, stream::FuturesUnordered};

pub async fn prepare(round: &Round<'_>) {
    reads::prepare(round).await;
    stock::prepare(round).await;
}

pub async fn run(round: &Round<'_>) {
    together([
        consumer::run(round).boxed_local(),
        locks::run(round).boxed_local(),
        pops::run(round).boxed_local(),
        pubsub::run(round).boxed_local(),
        reads::run(round).boxed_local(),
        stock::run(round).boxed_local(),
        watch::run(round).boxed_local(),
        writes::run(round).boxed_local(),
    ])
    .await;
}

/// Polls each future only when it has been woken.
async fn together(futures: impl IntoIterator<Item: Future<Output = ()>>) {
    futures.into_iter().collect::<FuturesUnordered<_>>().count().await;
}
