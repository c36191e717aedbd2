//! Deployments that take seconds to start, and so serve many tests. They end with the process.

use std::sync::LazyLock;
use tokio::{runtime::Runtime, sync::OnceCell};

/// A test's own runtime ends with the test, and would take a fixture's connections with it.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
});

pub struct Shared<T>(OnceCell<T>);

impl<T: Send + Sync + 'static> Shared<T> {
    pub const fn new() -> Self {
        Self(OnceCell::const_new())
    }

    pub async fn get(&self, start: impl Future<Output = T> + Send + 'static) -> &T {
        self.0.get_or_init(async || RUNTIME.spawn(start).await.unwrap()).await
    }
}
