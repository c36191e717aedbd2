//! A work queue. Blocking pops stall no other command, and one that is cancelled loses nothing.

mod support;

use redlatch::Client;
use std::{process::ExitCode, time::Duration};
use support::{Result, Sandbox};

#[tokio::main]
async fn main() -> ExitCode {
    support::run(example).await
}

async fn example(db: &Client, sandbox: &Sandbox) -> Result {
    let queue = sandbox.key("jobs");

    let worker = async {
        for _ in 0..3 {
            let job: Option<(String, String)> = db.brpop(&queue, Duration::from_secs(30)).await?;
            let (_queue, job) = job.ok_or("no job came")?;
            println!("working on: {job}");
        }
        Result::Ok(())
    };
    // The same client pushes while the worker is blocked.
    let producer = async { Ok(db.lpush(&queue, ["resize", "upload", "notify"]).await?) };
    tokio::try_join!(worker, producer)?;
    Ok(())
}
