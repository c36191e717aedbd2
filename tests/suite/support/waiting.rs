//! Waiting for conditions instead of sleeping.

use std::time::Duration;
use tokio::time::{sleep, timeout};

/// Long enough for a heavily loaded machine. Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(30);

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Polls until `condition` holds, and fails the test if it never does.
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let polling = async {
        while !condition().await {
            sleep(ms(5)).await;
        }
    };
    timeout(PATIENCE, polling).await.unwrap_or_else(|_| panic!("gave up waiting until {what}"));
}

/// Awaits `future`, and fails the test if it hangs.
pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    timeout(PATIENCE, future).await.expect("the future hangs")
}

/// Starts a call that cannot finish at once, and hands it back.
pub async fn poll_once<F: Future>(future: F) -> std::pin::Pin<Box<F>> {
    let mut future = Box::pin(future);
    assert!(futures::poll!(&mut future).is_pending(), "the call finished at once");
    future
}
