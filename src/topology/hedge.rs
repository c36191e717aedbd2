//! Tries servers one after the other without waiting out any of them.

use crate::error::{Error, ErrorKind, Result};
use futures::future::select_all;
use std::time::Duration;
use tokio::time::timeout;

/// How long an attempt has before the next starts beside it.
const HEAD_START: Duration = Duration::from_millis(100);

/// The first success, or else the most telling failure.
pub(super) async fn first_success<T>(attempts: Vec<impl Future<Output = Result<T>>>) -> Result<T> {
    let (mut waiting, mut running) = (attempts.into_iter(), Vec::new());
    let mut failures = Vec::new();
    loop {
        running.extend(waiting.next().map(Box::pin));
        if running.is_empty() {
            return Err(most_telling(&failures));
        }
        let Ok((outcome, index, _)) = timeout(HEAD_START, select_all(&mut running)).await else {
            continue;
        };
        running.remove(index);
        match outcome {
            Ok(found) => return Ok(found),
            Err(error) => failures.push(error),
        }
    }
}

/// A wrong password or setting says more than a server that is down.
pub(super) fn most_telling<'a>(failures: impl IntoIterator<Item = &'a Error>) -> Error {
    match failures.into_iter().min_by_key(|error| is_passing(error)) {
        Some(error) if !is_passing(error) || error.kind() == ErrorKind::Connection => error.clone(),
        Some(error) => error.clone().with_kind(ErrorKind::Connection),
        None => Error::connection("there is no server to ask"),
    }
    .with_may_have_run(false)
}

fn is_passing(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Connection | ErrorKind::Timeout | ErrorKind::Server)
}
