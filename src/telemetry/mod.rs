//! What a client tells about itself: spans, events and counters. None of it may hold a key, a channel,
//! a value or a secret.

mod span;

pub(crate) use span::{CallSpan, Operation, spans_are_on};

use crate::{
    config::Address,
    error::{Error, ErrorKind},
};
use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};
use tracing::{debug, info, warn};

const EVENT: &str = "redlatch::event";

#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    fn add(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    /// Counts one for as long as the result lives.
    pub(crate) fn hold(self: &Arc<Self>) -> Counted {
        self.add();
        Counted(Arc::clone(self))
    }
}

pub(crate) struct Counted(Arc<Counter>);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Relaxed);
    }
}

/// One for each client. A call that succeeds at once touches none of it.
#[derive(Default)]
pub(crate) struct Telemetry {
    pub(crate) connections: Arc<Counter>,
    pub(crate) connections_opened: Counter,
    pub(crate) connections_lost: Counter,
    pub(crate) failed_connects: Counter,
    pub(crate) retries: Counter,
    pub(crate) conflicts: Counter,
    pub(crate) failovers: Counter,
    pub(crate) gaps: Counter,
    pub(crate) locks_lost: Counter,
}

impl Telemetry {
    /// The connection counts as open for as long as the result lives.
    pub(crate) fn connected(&self, server: &Address) -> Counted {
        self.connections_opened.add();
        debug!(target: EVENT, %server, "connected");
        self.connections.hold()
    }

    pub(crate) fn cannot_connect(&self, server: &Address, cause: &Error) {
        self.failed_connects.add();
        debug!(target: EVENT, %server, %cause, "cannot connect");
    }

    pub(crate) fn connection_lost(&self, server: &Address, cause: &Error) {
        self.connections_lost.add();
        info!(target: EVENT, %server, cause = %Discreet(cause), "connection lost");
    }

    pub(crate) fn reconnected(&self, server: &Address) {
        info!(target: EVENT, %server, "reconnected");
    }

    pub(crate) fn retrying(&self) {
        self.retries.add();
        debug!(target: EVENT, "retrying");
    }

    pub(crate) fn conflict(&self) {
        self.conflicts.add();
    }

    pub(crate) fn failover(&self, from: &Address, to: &Address) {
        self.failovers.add();
        warn!(target: EVENT, %from, %to, "failover");
    }

    #[cold]
    pub(crate) fn gap(&self, reason: &'static str) {
        self.gaps.add();
        warn!(target: EVENT, reason, "subscription gap");
    }

    pub(crate) fn lock_lost(&self) {
        self.locks_lost.add();
        warn!(target: EVENT, "lock lost");
    }
}

/// Shows an error without what a server said beyond its code, which may name a key or a channel.
pub(crate) struct Discreet<'a>(pub(crate) &'a Error);

impl fmt::Display for Discreet<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0.code(), self.0.kind()) {
            (Some(code), _) => write!(f, "the server answered {code}"),
            (None, ErrorKind::Server) => f.write_str("the server answered with an error"),
            (None, _) => self.0.fmt(f),
        }
    }
}
