//! A fair, fenced lock. `docs/locks.md` has its guarantees and its keys.
//!
//! All of a client's callers of one lock meet in an [`entry`], whose [`machine`] decides what to ask
//! the server, and whose [`task`] does the asking with the [`requests`] that run the Lua scripts.

mod commit;
mod entry;
mod guard;
mod machine;
mod names;
mod protocol;
mod requests;
#[cfg(test)]
mod simulation;
mod task;

pub(crate) use entry::Locks;
pub use guard::LockGuard;

use self::{
    machine::Verdict,
    protocol::{FENCES_PER_STAMP, Terms},
};
use crate::{
    connection::after,
    convert::Arg,
    durable::{Links, Time, now},
    error::{Error, Result},
    exec::Handle,
    resp::Encoder,
};
use bytes::Bytes;
use std::{fmt, sync::Arc, time::Duration};
use tokio::time::{Instant, timeout_at};

const DEFAULT_TTL: Duration = Duration::from_secs(10);
const SHORTEST_TTL: Duration = Duration::from_millis(100);
const LONGEST_TTL: Duration = Duration::from_hours(365 * 24);

/// A named lock that any number of tasks and processes share, made by [`Client::lock`](crate::Client::lock).
///
/// Processes get it in the order they asked. It is not reentrant. The value itself is only a name and
/// options, and is cheap to clone.
///
/// ```
/// # async fn example(db: redlatch::Client) -> redlatch::Result<()> {
/// let guard = db.lock("{crabs}:lock").acquire().await?;
/// let crabs: u64 = db.get("{crabs}:left").await?.unwrap_or(0);
/// guard.commit(db.set("{crabs}:left", crabs.saturating_sub(1))).await?;
/// guard.release().await
/// # }
/// ```
#[derive(Clone)]
#[must_use = "a lock is not taken until it is acquired"]
pub struct Lock {
    handle: Handle,
    links: Arc<Links>,
    locks: Arc<Locks>,
    name: Result<Bytes>,
    terms: Terms,
    timeout: Duration,
}

/// Which protections a lock has on its server, from [`Lock::safeguards`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Safeguards {
    /// How many replicas must confirm a grant, renewal or commit.
    pub replicas: usize,
    /// Whether a restart of the server is noticed and waited out.
    pub restart: bool,
    /// Whether a policy that may evict the lock is noticed and refused.
    pub eviction: bool,
}

impl Lock {
    pub(crate) fn new(
        handle: &Handle,
        links: &Arc<Links>,
        locks: &Arc<Locks>,
        name: &impl Arg,
    ) -> Self {
        Self {
            handle: handle.clone(),
            links: Arc::clone(links),
            locks: Arc::clone(locks),
            name: Encoder::to_name(name),
            terms: Terms { ttl: DEFAULT_TTL, renew: true, turn: FENCES_PER_STAMP },
            timeout: Duration::MAX,
        }
    }

    /// The lease, renewed while the guard lives: how long a crashed holder blocks the others.
    /// Default: 10 s. Less than 100 ms is rounded up to that; zero or more than a year is refused.
    pub fn ttl(mut self, ttl: Duration) -> Self {
        self.terms.ttl = if ttl.is_zero() { ttl } else { ttl.max(SHORTEST_TTL) };
        self
    }

    /// With `false`, a plain lease that ends after [`ttl`](Self::ttl).
    pub fn renew(mut self, renew: bool) -> Self {
        self.terms.renew = renew;
        self
    }

    /// How long [`acquire`](Self::acquire) waits before it fails with [`Timeout`](crate::ErrorKind::Timeout).
    ///
    /// Without it, `acquire` waits for other holders without limit, but still fails when the server
    /// gives no answer for the client's deadline.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// How many guards in a row the tasks of this client may pass among themselves, within 10 ms,
    /// before the client queues again. From 1, which sends every guard through the server, to the
    /// default of 64.
    pub fn turn(mut self, guards: u32) -> Self {
        self.terms.turn = guards.into();
        self
    }

    /// Waits for the lock.
    ///
    /// # Cancel safety
    ///
    /// It can be dropped at any time. Its place in the queue, or a grant on its way, is given up.
    pub fn acquire(&self) -> impl Future<Output = Result<LockGuard>> + Send + use<> {
        let lock = self.clone();
        async move {
            lock.obtain(true).await?.ok_or_else(|| Error::protocol("a waiter was turned away"))
        }
    }

    /// Takes the lock if it is free and nobody is waiting for it. It is as cancel-safe as `acquire`.
    ///
    /// Where `acquire` would wait for a missing replica or after a restart of the server, this fails.
    pub fn try_acquire(&self) -> impl Future<Output = Result<Option<LockGuard>>> + Send + use<> {
        self.clone().obtain(false)
    }

    /// Asks the lock's server which protections are active. A user who may not run INFO has fewer.
    pub async fn safeguards(&self) -> Result<Safeguards> {
        self.handle.ensure_open()?;
        let name = self.name.clone()?;
        let link = requests::link_for(&self.handle, &self.links, &name).await?;
        Ok(Safeguards {
            replicas: link.required_replicas(),
            restart: link.checks_restart(),
            eviction: link.checks_eviction(),
        })
    }

    fn checked_name(&self) -> Result<&Bytes> {
        let name = self.name.as_ref().map_err(Error::clone)?;
        if names::is_companion(name) {
            Err(Error::usage(
                "a lock's name must not end in `:~lk` and four letters, as the key of a lock's queue does",
            ))
        } else if self.terms.ttl.is_zero() || self.terms.ttl > LONGEST_TTL {
            Err(Error::usage("a lock's ttl must be more than zero and at most a year"))
        } else if !(1..=FENCES_PER_STAMP).contains(&self.terms.turn) {
            Err(Error::usage("a lock's turn must be from 1 to 64 guards"))
        } else {
            Ok(name)
        }
    }

    async fn obtain(self, waits: bool) -> Result<Option<LockGuard>> {
        let (name, began) = (self.checked_name()?, now());
        loop {
            let (waiter, mut verdict) = self.locks.enqueue(&self, name, waits)?;
            let mut patience = self.timeout.min(self.handle.timeout);
            let verdict = loop {
                match timeout_at(after(Instant::now(), patience), &mut verdict).await {
                    Ok(verdict) => break verdict.map_err(|_| Error::closed())??,
                    Err(_) => patience = self.patience_left(&waiter, began)?,
                }
            };
            if verdict == Verdict::Busy {
                return Ok(None);
            }
            // An offer lapses if this future is not polled for a whole lease.
            if let Some(guard) = LockGuard::accept(waiter, &self.handle, &self.locks) {
                return Ok(Some(guard));
            }
        }
    }

    /// How much longer a caller that `began` then waits, if the server stays silent from now on.
    fn patience_left(&self, waiter: &entry::Waiter, began: Time) -> Result<Duration> {
        let (unanswered_since, setback) = waiter.entry.troubles();
        let left = |limit: Duration, since: Time, waiting_for| {
            let left =
                limit.checked_sub(now().saturating_sub(since)).filter(|left| !left.is_zero());
            left.ok_or_else(|| Error::timeout(waiting_for, setback.as_ref()))
        };
        let for_server = left(
            self.handle.timeout,
            unanswered_since.unwrap_or_else(now).max(began),
            "the lock's server",
        );
        Ok(left(self.timeout, began, "the lock")?.min(for_server?))
    }
}

impl fmt::Debug for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lock")
            .field("name", &self.name)
            .field("terms", &self.terms)
            .finish_non_exhaustive()
    }
}
