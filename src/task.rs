//! Starting tasks, and waiting for several futures. They are boxed first: tokio and futures compile
//! thousands of lines for each type that they are given.

use crate::error::{Error, Result};
use futures::future::{BoxFuture, MaybeDone};
use std::{future::poll_fn, pin::Pin, task::Poll};
use tokio::{runtime::Handle, sync::oneshot, task::AbortHandle};

pub(crate) struct Runtime(Handle);

impl Runtime {
    pub(crate) fn current() -> Result<Self> {
        let outside = |_| Error::usage("redlatch must be called inside a tokio runtime");
        Handle::try_current().map(Self).map_err(outside)
    }

    #[inline]
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        self.spawn_boxed(Box::pin(work))
    }

    pub(crate) fn workers(&self) -> usize {
        self.0.metrics().num_workers()
    }

    pub(crate) fn is_current(&self) -> bool {
        Handle::try_current().is_ok_and(|current| current.id() == self.0.id())
    }

    fn spawn_boxed(&self, work: BoxFuture<'static, ()>) -> AbortHandle {
        self.0.spawn(work).abort_handle()
    }
}

/// Outside a runtime, `work` is dropped.
pub(crate) fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Result<AbortHandle> {
    Ok(Runtime::current()?.spawn(work))
}

/// Aborts its task when it is dropped.
pub(crate) struct Owned(pub(crate) AbortHandle);

impl Owned {
    /// Starts a task in `place`, unless the one there still runs. A task ends with its runtime.
    pub(crate) fn keep_running<F>(place: &mut Option<Self>, work: impl FnOnce() -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        if place.as_ref().is_none_or(|task| task.0.is_finished()) {
            *place = spawn(work()).ok().map(Self);
        }
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Starts `work` now, so that it goes on while its caller is not polled. It outlives the future.
pub(crate) fn detached<T: Send + 'static>(
    work: BoxFuture<'static, Result<T>>,
) -> Result<(AbortHandle, impl Future<Output = Result<T>> + Send + 'static)> {
    let (report, outcome) = oneshot::channel();
    let task = spawn(async move { drop(report.send(work.await)) })?;
    let shut_down = |_| Err(Error::connection("the runtime shut down"));
    Ok((task, async move { outcome.await.unwrap_or_else(shut_down) }))
}

/// The same, but dropping the future aborts it.
pub(crate) fn in_own_task<T: Send + 'static>(
    work: BoxFuture<'static, Result<T>>,
) -> impl Future<Output = Result<T>> + Send + 'static {
    let started = detached(work).map(|(task, outcome)| (Owned(task), outcome));
    async move {
        let (_task, outcome) = started?;
        outcome.await
    }
}

/// For a few futures: each wake-up polls all that are unfinished.
pub(crate) async fn join_all<T>(futures: Vec<BoxFuture<'_, T>>) -> Vec<T> {
    let mut futures: Vec<_> = futures.into_iter().map(MaybeDone::Future).collect();
    poll_fn(|cx| {
        let mut are_done = true;
        for future in &mut futures {
            are_done &= Pin::new(future).poll(cx).is_ready();
        }
        if are_done { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
    futures.iter_mut().filter_map(|future| Pin::new(future).take_output()).collect()
}
