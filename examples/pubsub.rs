//! A subscription is a stream. It outlives reconnections, and says where messages may be missing.

mod support;

use futures::StreamExt;
use redlatch::{Client, Event};
use std::process::ExitCode;
use support::{Result, Sandbox};

#[tokio::main]
async fn main() -> ExitCode {
    support::run(example).await
}

async fn example(db: &Client, sandbox: &Sandbox) -> Result {
    let channel = sandbox.key("prices");

    // This returns once the server has confirmed, so it gets what is published from here on.
    let mut prices = db.subscribe(&channel).await?.take(3);
    for price in [120, 95, 80] {
        db.publish(&channel, price).await?;
    }
    while let Some(event) = prices.next().await {
        match event {
            Event::Message(message) => println!("the price is {}", message.parse::<u32>()?),
            Event::Gap(gap) => return Err(gap.to_string().into()),
        }
    }
    Ok(())
}
