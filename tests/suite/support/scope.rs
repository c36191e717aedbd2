//! A client and a key prefix, on whatever the environment names.

use super::environment::{Deployment, with_settings};
use futures::TryStreamExt;
use redlatch::{Client, Result};

/// A client, and the scope that names its keys and channels. Keep the scope until the test ends.
///
/// The server may be somebody else's: touch only what the scope names, and never flush it (scripts
/// included), pause it, reconfigure it or kill its clients.
pub async fn client() -> (Client, Scope) {
    let prefix = format!("{{redlatch-test-{:016x}}}:", getrandom::u64().unwrap());
    let scope = Scope { prefix, deployment: Deployment::start().await };
    (scope.connect("").await, scope)
}

/// One test's share of a server. Its keys have one `{tag}`, and are deleted on drop.
pub struct Scope {
    prefix: String,
    deployment: Deployment,
}

impl Scope {
    /// The name of a key or channel.
    pub fn key(&self, name: impl std::fmt::Display) -> String {
        format!("{}{name}", self.prefix)
    }

    pub fn keys<const N: usize>(&self, names: [&str; N]) -> [String; N] {
        names.map(|name| self.key(name))
    }

    pub fn url(&self, settings: &str) -> String {
        with_settings(&self.deployment.url(), settings)
    }

    /// Another client, with URL parameters such as `timeout=1s&watch_pool=1`.
    pub async fn connect(&self, settings: &str) -> Client {
        Client::connect(self.url(settings)).await.unwrap()
    }

    async fn delete_keys(&self) -> Result<()> {
        let db = Client::connect(self.url("")).await?;
        let keys: Vec<Vec<u8>> = db.scan(self.key("*")).try_collect().await?;
        db.del(keys).await.map(drop)
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        if !matches!(self.deployment, Deployment::Given(_)) {
            return;
        }
        // The test's own runtime cannot be blocked on from inside.
        let runtime =
            || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let deleted = std::thread::scope(|threads| {
            threads.spawn(|| runtime().block_on(self.delete_keys())).join()
        });
        if !std::thread::panicking() {
            deleted.unwrap().expect("the test's keys are deleted");
        }
    }
}
