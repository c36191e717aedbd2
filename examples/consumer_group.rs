//! A reliable work queue on a stream. One worker dies with jobs in hand, and another takes them over.
//! A job that keeps failing is set aside.

mod support;

use futures::TryStreamExt;
use redlatch::Client;
use std::{process::ExitCode, time::Duration};
use support::{Result, Sandbox};

const ADDRESSES: [&str; 4] = ["a@example.com", "b@example.com", "no address", "c@example.com"];
const MAX_DELIVERIES: u64 = 3;

#[tokio::main]
async fn main() -> ExitCode {
    support::run(example).await
}

async fn example(db: &Client, sandbox: &Sandbox) -> Result {
    let [queue, sent, given_up] = &["queue", "sent", "given-up"].map(|name| sandbox.key(name));
    db.pipeline(ADDRESSES.map(|address| db.xadd(queue, ("to", address)))).await?;

    let worker = db.consumer(queue, "senders").claim_after(Duration::from_millis(200));
    if let Some(job) = worker.clone().start().await?.try_next().await? {
        println!("a worker dies during job {}", job.id());
    }

    let mut jobs = worker.start().await?;
    while let Some(job) = jobs.try_next().await? {
        let address: String = job.field("to")?.unwrap_or_default();
        let outcome = if address.contains('@') {
            sent
        } else if job.deliveries() >= MAX_DELIVERIES {
            given_up
        } else {
            println!("{address:?} failed on delivery {}, and will come again", job.deliveries());
            continue;
        };
        // The result and the acknowledgement count together or not at all.
        db.transaction((db.sadd(outcome, &address), job.ack(), db.xdel(queue, job.id()))).await?;

        // A real worker would wait for more.
        if db.xlen(queue).await? == 0 {
            break;
        }
    }
    println!("sent to {:?}", db.smembers::<String>(sent).await?);
    println!("gave up on {:?}", db.smembers::<String>(given_up).await?);
    Ok(())
}
