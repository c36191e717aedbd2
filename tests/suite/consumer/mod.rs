//! The consumer-group stream.

mod deployments;
mod faults;
mod rules;

use crate::support::{secs, soon};
use futures::TryStreamExt;
use redlatch::{Client, Consumer, Delivery, StreamId, options::ConsumerOptions};
use std::time::Duration;

/// No test waits this long, so an entry that comes again did not come by being overdue.
const NEVER: Duration = secs(3600);

async fn add(db: &Client, key: &str, numbers: std::ops::Range<usize>) -> Vec<StreamId> {
    db.pipeline(Vec::from_iter(numbers.map(|n| db.xadd(key, ("n", n))))).await.unwrap()
}

async fn start(options: ConsumerOptions) -> Consumer {
    options.start().await.unwrap()
}

async fn next(consumer: &mut Consumer) -> Delivery {
    soon(consumer.try_next()).await.unwrap().unwrap()
}

/// An entry's number, and how often it has been delivered.
fn seen(job: &Delivery) -> (usize, u64) {
    (job.field("n").unwrap().unwrap(), job.deliveries())
}

async fn pending(db: &Client, key: &str) -> u64 {
    db.xpending(key, "g").await.unwrap().count
}
