//! Pipelines and transactions: one round trip, with results typed by their commands.

mod support;

use redlatch::Client;
use std::process::ExitCode;
use support::{Result, Sandbox};

#[tokio::main]
async fn main() -> ExitCode {
    support::run(example).await
}

async fn example(db: &Client, sandbox: &Sandbox) -> Result {
    let (hits, title) = (sandbox.key("hits"), sandbox.key("title"));

    let ((), count, text) =
        db.pipeline((db.set(&title, "Welcome"), db.incr(&hits), db.get::<String>(&title))).await?;
    println!("hits: {count}, title: {text:?}");

    // No other client's command runs between those of a transaction.
    let increments: Vec<_> = (0..3).map(|_| db.incr(&hits)).collect();
    println!("consecutive counts: {:?}", db.transaction(increments).await?);

    // A command that fails would fail the call. `catch` makes its error its own result.
    let (count, not_a_number) = db.transaction((db.incr(&hits), db.incr(&title).catch())).await?;
    println!("hits: {count}");
    if let Err(error) = not_a_number {
        println!("the title cannot be incremented: {error}");
    }
    Ok(())
}
