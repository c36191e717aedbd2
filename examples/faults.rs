//! Testing your own code under faults, with `redlatch::testing`. This always starts its own server.

use redlatch::{
    Client,
    testing::{Relay, Server},
};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let server = Server::start().await?;
    let relay = Relay::start(server.addr()).await?;
    let db = Client::connect(relay.url()).await?;

    // A write whose reply is lost is never sent again: the caller learns that it may have run.
    relay.cut_before_reply("INCR");
    let error = db.incr("orders").await.expect_err("the reply was cut off");
    assert!(error.may_have_run());
    println!("{error}");

    // A read is repeated on a new connection, and the caller sees no fault.
    relay.cut_before_reply("GET");
    let orders: Option<u64> = db.get("orders").await?;
    assert_eq!(orders, Some(1));
    println!("the write ran once");
    Ok(())
}
