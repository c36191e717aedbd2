//! Sees one run of the script through, until each of its calls is answered or no longer wanted.

use super::{
    call::Waiting,
    protocol::{Ran, command, keys_of, unexpected},
};
use crate::{
    durable::{Links, Observer},
    error::{Error, ErrorKind, Result},
    exec::Handle,
};
use bytes::Bytes;
use parking_lot::Mutex;
use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};
use tokio::time::Instant;

/// What last held up a stock's calls. Each caller has a deadline of its own, and finds its cause here.
#[derive(Default)]
pub(super) struct Setback(Mutex<Option<Error>>);

impl Setback {
    pub(super) fn timeout(&self, was_sent: bool) -> Error {
        match &*self.0.lock() {
            Some(cause) if was_sent && cause.kind() == ErrorKind::NotReplicated => cause.clone(),
            cause => Error::timeout("the stock", cause.as_ref()).with_may_have_run(was_sent),
        }
    }
}

pub(super) struct Runner {
    handle: Handle,
    links: Arc<Links>,
    keys: [Bytes; 2],
    setback: Arc<Setback>,
}

impl Runner {
    pub(super) fn new(
        handle: &Handle,
        links: &Arc<Links>,
        name: &[u8],
        setback: &Arc<Setback>,
    ) -> Self {
        Self {
            handle: Handle::default_view(Arc::clone(&handle.core)),
            links: Arc::clone(links),
            keys: keys_of(name),
            setback: Arc::clone(setback),
        }
    }

    pub(super) async fn run(&self, mut calls: Vec<Waiting>) {
        let (mut seen, mut may_have_run) = (Bytes::new(), false);
        let failure = loop {
            let now = Instant::now();
            calls.retain(|call| call.is_wanted(now));
            let Some(deadline) = calls.iter().map(Waiting::deadline).max() else { return };
            let script = command(&self.keys, calls.iter().map(Waiting::op), &seen);
            let attempts =
                Attempts { calls: &calls, setback: &self.setback, is_stale: false.into() };
            let answer = match self.links.write(&self.handle, script, deadline, &attempts).await {
                Ok(answer) => answer,
                Err(error) if attempts.is_stale.into_inner() => {
                    may_have_run |= error.may_have_run();
                    continue;
                }
                Err(error) => break error,
            };
            *self.setback.0.lock() = None;
            match answer.parse() {
                Ok(Ran::Nothing { seen: first }) if seen.is_empty() => seen = first,
                Ok(Ran::Nothing { .. }) => {}
                Ok(Ran::All(outcomes)) if outcomes.len() == calls.len() => {
                    calls.into_iter().zip(outcomes).for_each(|(call, its)| call.answer(its));
                    return;
                }
                Ok(Ran::All(_)) => break unexpected(),
                // The server's error may answer a repeat of a run whose reply was lost.
                Err(error) if error.kind() == ErrorKind::Server => {
                    break error.with_may_have_run(true);
                }
                Err(error) => break error,
            }
        };
        let failure = failure.or_may_have_run(may_have_run);
        calls.into_iter().for_each(|call| call.answer(Err(failure.clone())));
    }
}

/// Keeps a call that is no longer wanted from being sent with the others.
struct Attempts<'a> {
    calls: &'a [Waiting],
    setback: &'a Setback,
    is_stale: AtomicBool,
}

impl Attempts<'_> {
    fn go_on_if(&self, is_wanted: bool) -> Result<()> {
        self.is_stale.store(!is_wanted, Ordering::Relaxed);
        if is_wanted { Ok(()) } else { Err(Error::usage("a call has been withdrawn")) }
    }
}

impl Observer for Attempts<'_> {
    fn sending(&self) -> Result<()> {
        self.go_on_if(Waiting::send_all(self.calls, Instant::now()))
    }

    fn unreachable(&self) -> Result<()> {
        let now = Instant::now();
        self.go_on_if(self.calls.iter().any(|call| call.is_wanted(now)))
    }

    fn delayed(&self, why: &Error) {
        *self.setback.0.lock() = Some(why.clone());
    }
}
