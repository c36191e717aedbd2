//! One connection that many callers use, and open together.

use crate::{error::Result, task::in_own_task};
use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;
use std::time::Duration;
use tokio::time::Instant;

/// For this long a failure also answers those who ask next, of whom there may be thousands.
const FAILURE_STANDS: Duration = Duration::from_millis(50);

/// Gives its outcome, and when that came about.
type Attempt<T> = Shared<BoxFuture<'static, (Result<T>, Instant)>>;

/// An attempt to open it has a task of its own. So a caller that is not being polled holds nobody up,
/// and callers who give up sooner than a handshake takes still get a connection in the end.
pub(crate) struct Kept<T>(Mutex<Option<Attempt<T>>>);

impl<T> Default for Kept<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone + Send + Sync + 'static> Kept<T> {
    /// What is kept if it `is_fit`, or else the outcome of the attempt under way, or of a new one.
    /// `open` is given what was not fit. Cancel-safe.
    pub(crate) async fn get<F>(
        &self,
        is_fit: impl FnOnce(&T) -> bool,
        open: impl FnOnce(Option<T>) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let attempt = {
            let mut last = self.0.lock();
            match last.as_ref().map(|attempt| outcome(attempt).ok_or(attempt)) {
                Some(Ok((Ok(kept), _))) if is_fit(&kept) => return Ok(kept),
                Some(Ok((Err(error), at))) if at.elapsed() < FAILURE_STANDS => return Err(error),
                Some(Err(under_way)) => under_way.clone(),
                unfit => {
                    let unfit = unfit.and_then(|outcome| outcome.ok()?.0.ok());
                    last.insert(attempt(open(unfit))).clone()
                }
            }
        };
        attempt.await.0
    }

    pub(crate) fn current(&self) -> Option<T> {
        outcome(self.0.lock().as_ref()?)?.0.ok()
    }

    pub(crate) fn forget_if(&self, is_unwanted: impl FnOnce(&T) -> bool) {
        self.0.lock().take_if(|attempt| {
            drop(outcome(attempt));
            matches!(attempt.peek(), Some((Ok(kept), _)) if is_unwanted(kept))
        });
    }
}

fn attempt<T: Clone + Send + Sync + 'static>(
    open: impl Future<Output = Result<T>> + Send + 'static,
) -> Attempt<T> {
    let began = Instant::now();
    let task = in_own_task(open.map(|opened| Ok((opened, Instant::now()))).boxed());
    task.map(move |ended| ended.unwrap_or_else(|error| (Err(error), began))).boxed().shared()
}

/// Polls it too, because every caller may have gone.
fn outcome<T: Clone>(attempt: &Attempt<T>) -> Option<(Result<T>, Instant)> {
    attempt.peek().cloned().or_else(|| attempt.clone().now_or_never())
}
