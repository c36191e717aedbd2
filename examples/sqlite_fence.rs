//! A store outside Redis that refuses a holder whose lock has passed to someone else.
//!
//! Each row remembers the highest fence that has read it, and accepts writes from that fence only.

mod support;

use redlatch::Client;
use rusqlite::{Connection, OptionalExtension};
use std::{process::ExitCode, time::Duration};
use support::{Result, Sandbox};

#[tokio::main]
async fn main() -> ExitCode {
    support::run(example).await
}

/// Raises the fence as it reads, so that no earlier holder can write between this and our write.
fn read_balance(store: &Connection, fence: u64) -> Result<Option<i64>> {
    let read = "UPDATE account SET fence = ?1 WHERE fence <= ?1 RETURNING balance";
    Ok(store.query_row(read, [i64::try_from(fence)?], |row| row.get(0)).optional()?)
}

fn write_balance(store: &Connection, fence: u64, balance: i64) -> Result<bool> {
    let write = "UPDATE account SET balance = ?2 WHERE fence = ?1";
    Ok(store.execute(write, [i64::try_from(fence)?, balance])? == 1)
}

async fn example(db: &Client, sandbox: &Sandbox) -> Result {
    let store = Connection::open_in_memory()?;
    store.execute_batch(
        "CREATE TABLE account (balance, fence); INSERT INTO account VALUES (100, 0)",
    )?;
    let lock = db.lock(sandbox.key("account"));

    // A lease that is not renewed stands in for a process that is paused.
    let paused = lock.clone().ttl(Duration::from_millis(300)).renew(false).acquire().await?;
    let stale = read_balance(&store, paused.fence())?.ok_or("fenced off")?;
    println!("the first holder reads {stale}, and stalls until its lease has run out");

    let guard = lock.acquire().await?;
    let balance = read_balance(&store, guard.fence())?.ok_or("fenced off")?;
    println!("the second holder reads {balance}");

    assert!(!write_balance(&store, paused.fence(), stale - 70)?);
    println!("the first holder wakes up, and the store refuses its write");

    assert!(write_balance(&store, guard.fence(), balance - 50)?);
    assert_eq!(read_balance(&store, guard.fence())?, Some(50));
    println!("the second holder's write leaves 50");
    Ok(guard.release().await?)
}
