//! Typed commands, and `cmd` for those that have no method.

mod support;

use redlatch::Client;
use std::{collections::HashMap, process::ExitCode, time::Duration};
use support::{Result, Sandbox};

#[tokio::main]
async fn main() -> ExitCode {
    support::run(example).await
}

async fn example(db: &Client, sandbox: &Sandbox) -> Result {
    let (session, user) = (sandbox.key("session"), sandbox.key("user"));

    let created = db.set(&session, "open").ttl(Duration::from_mins(1)).nx().await?;
    let state: Option<String> = db.get(&session).await?;
    println!("created: {created}, state: {state:?}, expiry: {:?}", db.ttl(&session).await?);

    db.hset(&user, (("city", "Lisbon"), ("visits", 41))).await?;
    db.hincrby(&user, "visits", 1).await?;
    let fields: HashMap<String, String> = db.hgetall(&user).await?;
    println!("user: {fields:?}");

    let length: u64 = db.cmd("HSTRLEN").key(&user).arg("city").await?;
    println!("the city has {length} letters");
    Ok(())
}
