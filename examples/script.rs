//! A Lua script as a rate limiter. The client loads it whenever the server lacks it.

mod support;

use redlatch::{Client, Script};
use std::process::ExitCode;
use support::{Result, Sandbox};

static ALLOW: Script = Script::new(
    "local calls = redis.call('INCR', KEYS[1])
     if calls == 1 then redis.call('EXPIRE', KEYS[1], ARGV[2]) end
     return calls <= tonumber(ARGV[1]) and 1 or 0",
);

#[tokio::main]
async fn main() -> ExitCode {
    support::run(example).await
}

async fn example(db: &Client, sandbox: &Sandbox) -> Result {
    let (limit, window_seconds) = (3, 60);
    for request in 1..=5 {
        let allowed: bool = db.eval(&ALLOW, sandbox.key("calls"), (limit, window_seconds)).await?;
        println!("request {request}: {}", if allowed { "allowed" } else { "refused" });
        assert_eq!(allowed, request <= limit);
    }
    Ok(())
}
