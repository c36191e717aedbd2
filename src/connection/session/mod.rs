//! The life of one socket and of the requests on it. No I/O, and the time is an argument.

mod receiving;
mod sending;

use super::{
    call::{Call, Expect, SharedCall},
    clock::after,
    inbound::Inbound,
    multi::Multi,
    queue::Entry,
};
use crate::{
    config::Config,
    error::{Error, ErrorKind, Result},
};
use std::{collections::VecDeque, sync::Arc, time::Duration};
use tokio::time::Instant;

/// The most that is copied together for one write. A larger request is written from where it is.
const BATCH: usize = 64 << 10;

struct Sent {
    entry: Entry,
    /// The caller has had its error, but the reply is still owed.
    released: bool,
    is_probe: bool,
}

impl Sent {
    fn release(&mut self, error: impl FnOnce() -> Error) {
        if !std::mem::replace(&mut self.released, true) {
            self.entry.call.release_early(error().with_may_have_run(true), self.entry.deadline);
        }
    }
}

pub(super) struct Session {
    config: Arc<Config>,
    is_resp3: bool,
    pub(super) inbound: Inbound,
    /// Oldest first. The last `staged` of them are in `batch`, and not written yet.
    sent: VecDeque<Sent>,
    staged: usize,
    sent_weight: usize,
    batch: Vec<u8>,
    /// A request that has been begun, and how much of it is written.
    partial: Option<(SharedCall, usize)>,
    /// How many frames the oldest request has had.
    received: usize,
    /// The oldest request's answer is past the limit, and is dropped as it comes.
    discarding: bool,
    /// That answer is bulk, and has not all come.
    is_clogged: bool,
    multi: Multi,
    born: Instant,
    /// From then on no request starts on this socket.
    retire_at: Option<Instant>,
    pub(super) why_retired: &'static str,
    /// Since when the socket has owed something and shown no life.
    quiet_since: Instant,
    pub(super) has_answered: bool,
}

impl Session {
    pub(super) fn new(
        config: Arc<Config>,
        is_resp3: bool,
        inbound: Inbound,
        max_age: Option<Duration>,
        now: Instant,
    ) -> Self {
        Self {
            config,
            is_resp3,
            inbound,
            sent: VecDeque::new(),
            staged: 0,
            sent_weight: 0,
            batch: Vec::new(),
            partial: None,
            received: 0,
            discarding: false,
            is_clogged: false,
            multi: Multi::Unproven,
            born: now,
            retire_at: max_age.map(|age| after(now, age)),
            why_retired: "it reached its max_connection_age",
            quiet_since: now,
            has_answered: false,
        }
    }

    /// Lets overdue callers go, and returns when to look again. Fails if the socket counts as dead.
    pub(super) fn check(&mut self, now: Instant) -> Result<Option<Instant>> {
        let mut next = None;
        for sent in &mut self.sent {
            if sent.entry.deadline <= now {
                sent.release(|| Error::timeout("the reply", None));
            } else if next.is_none_or(|next| sent.entry.deadline < next) {
                next = Some(sent.entry.deadline);
            }
        }
        let silence = self.config.timeout;
        if self.sent.front().is_some_and(|oldest| oldest.entry.deadline <= now)
            && after(self.quiet_since, silence) <= now
        {
            return Err(Error::connection(format!("the server has sent nothing for {silence:?}")));
        }
        if self.sent.is_empty() {
            self.batch = Vec::new();
        }
        self.sent.shrink_to(self.sent.len() * 4);
        Ok(next.into_iter().chain(self.inbound.trim(self.sent.is_empty(), now)).min())
    }

    /// Starts no further request, and ends once those under way are answered.
    pub(super) fn retire(&mut self, now: Instant) {
        self.retire_at = Some(now);
    }

    /// For how long the socket has owed a reply and shown no life.
    pub(super) fn silence(&self, now: Instant) -> Duration {
        if self.sent.is_empty() { Duration::ZERO } else { now - self.quiet_since }
    }

    pub(super) fn owed(&self) -> usize {
        self.sent.len()
    }

    /// The server's work on what is in flight, in small commands. A long one counts as several.
    pub(super) fn owed_work(&self) -> usize {
        let work = |entry: &Entry| entry.replies.max((entry.weight - size_of::<Call>()) / 100);
        self.sent.iter().map(|sent| work(&sent.entry)).sum()
    }

    pub(super) fn owes_pop(&self) -> bool {
        self.sent.iter().any(|sent| sent.entry.expect == Expect::Pop)
    }

    /// Lets every caller go, while their replies are still owed.
    pub(super) fn release_all(&mut self, cause: &Error) {
        for sent in &mut self.sent {
            sent.release(|| lost(cause));
            sent.entry.call.leave_detour();
        }
    }

    /// Whether some caller may still get its reply.
    pub(super) fn is_awaited(&self) -> bool {
        self.sent.iter().any(|sent| !sent.released)
    }

    #[inline]
    fn is_retiring(&self, now: Instant) -> bool {
        self.has_answered && self.retire_at.is_some_and(|at| at <= now)
    }

    #[inline]
    pub(super) fn has_retired(&self, now: Instant) -> bool {
        self.sent.is_empty() && self.is_retiring(now)
    }

    /// Fails what was written and not answered. Only the request whose answer could not be read
    /// learns of a protocol error as its own.
    pub(super) fn end(&mut self, cause: &Error) {
        let lost = lost(cause);
        let mut own = (cause.kind() == ErrorKind::Protocol).then(|| cause.clone());
        for sent in self.sent.drain(..) {
            sent.entry.fail(own.take().unwrap_or_else(|| lost.clone()).with_may_have_run(true));
        }
    }
}

fn lost(cause: &Error) -> Error {
    Error::connection("the connection broke before the reply").because(cause.clone())
}
