//! A distributed lock. It renews itself while held, and is released on drop.

mod support;

use redlatch::Client;
use std::{process::ExitCode, time::Duration};
use support::{Result, Sandbox};

#[tokio::main]
async fn main() -> ExitCode {
    support::run(example).await
}

async fn example(db: &Client, sandbox: &Sandbox) -> Result {
    let lock = db.lock(sandbox.key("report")).timeout(Duration::from_secs(30));

    let guard = lock.acquire().await?;
    assert!(lock.try_acquire().await?.is_none());
    println!("the lock is held, and a rival is turned away");

    // If the lock were lost, `run` would drop the work and fail with `ErrorKind::LockLost`.
    guard.run(tokio::time::sleep(Duration::from_millis(50))).await?;
    guard.release().await?;

    let next = lock.acquire().await?;
    println!("after the release, the next caller has it");
    next.release().await?;
    Ok(())
}
