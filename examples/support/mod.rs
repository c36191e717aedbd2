//! Gives an example a server: the one at `REDIS_URL`, or else a throw-away one.

use futures::TryStreamExt;
use redlatch::{Client, testing::Server};
use std::{error::Error, process::ExitCode};

pub type Result<T = ()> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// An example's share of the server.
pub struct Sandbox {
    pub url: String,
    prefix: String,
}

impl Sandbox {
    /// The name of a key or channel that nobody else uses. The braces make a hash tag, which keeps
    /// an example's keys together in a cluster.
    pub fn key(&self, name: &str) -> String {
        format!("{{{}}}:{name}", self.prefix)
    }
}

/// Runs `example`, deletes its keys, and reports any error with its causes.
pub async fn run(example: impl AsyncFnOnce(&Client, &Sandbox) -> Result) -> ExitCode {
    let Err(error) = in_sandbox(example).await else { return ExitCode::SUCCESS };
    eprintln!("Error: {error}");
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        eprintln!("  caused by: {cause}");
    }
    ExitCode::FAILURE
}

async fn in_sandbox(example: impl AsyncFnOnce(&Client, &Sandbox) -> Result) -> Result {
    let (url, _server) = match std::env::var("REDIS_URL") {
        Ok(url) if !url.is_empty() => (url, None),
        _ => {
            // Locks pause after a server starts, for holders that it forgot. This one had none.
            let server = Server::start().await?;
            (format!("{}?lock_restart_delay=0s", server.url()), Some(server))
        }
    };
    let sandbox = Sandbox { url, prefix: format!("redlatch-example-{:x}", fastrand::u64(..)) };
    let db = Client::connect(&sandbox.url).await?;
    let result = example(&db, &sandbox).await;
    let cleaned = delete_keys(&db, &sandbox).await;
    db.close().await;
    result.and(cleaned)
}

async fn delete_keys(db: &Client, sandbox: &Sandbox) -> Result {
    let keys: Vec<Vec<u8>> = db.scan(sandbox.key("*")).try_collect().await?;
    db.del(keys).await?;
    Ok(())
}
