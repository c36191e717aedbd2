//! What an error tells: its kind, the code that the server gave, and which command failed.

mod support;

use redlatch::{Client, ErrorKind};
use std::process::ExitCode;
use support::{Result, Sandbox};

#[tokio::main]
async fn main() -> ExitCode {
    support::run(example).await
}

async fn example(db: &Client, sandbox: &Sandbox) -> Result {
    let name = sandbox.key("name");
    db.set(&name, "redlatch").await?;

    let error = db.lpush(&name, "x").await.expect_err("a string is not a list");
    assert_eq!((error.kind(), error.code()), (ErrorKind::Server, Some("WRONGTYPE")));
    println!("{error}");

    let error = db.get::<u32>(&name).await.expect_err("the value is not a number");
    assert_eq!(error.kind(), ErrorKind::Conversion);
    println!("{error}");

    let batch = (db.incr(sandbox.key("visits")), db.incr(&name));
    let error = db.pipeline(batch).await.expect_err("the value is not a number");
    assert_eq!(error.index(), Some(1));
    // The first command was applied, so sending the batch again would count a visit twice.
    assert!(error.may_have_run());
    println!("{error}");
    Ok(())
}
