//! Work that must go on while its caller is not being polled.

use crate::error::{Error, Result};
use tokio::{runtime::Handle, task::JoinSet};

pub(crate) fn runtime() -> Result<Handle> {
    Handle::try_current().map_err(|_| Error::no_runtime())
}

/// Starts `work` now. Dropping the future aborts it.
pub(crate) fn in_own_task<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> impl Future<Output = Result<T>> + Send + 'static {
    let mut task = JoinSet::new();
    let started = runtime().map(|runtime| task.spawn_on(work, &runtime));
    async move {
        started?;
        let outcome = task.join_next().await.and_then(Result::ok);
        outcome.unwrap_or_else(|| Err(Error::connection("the runtime shut down")))
    }
}
