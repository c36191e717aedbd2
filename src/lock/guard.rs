//! Holding a lock.

use super::{
    commit,
    entry::{Entry, Job, Locks, Release, Waiter, lock_lost},
    machine::Ticket,
    protocol::Token,
    task,
};
use crate::{
    command::{Batch, Cmd},
    durable::now,
    error::Result,
    exec::{Handle, Mark, within},
};
use futures::FutureExt;
use std::{
    fmt,
    future::poll_fn,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    task::Poll,
    time::Duration,
};
use tokio::{sync::oneshot, time::timeout};

/// Timers stand still while the computer is suspended and leases do not, so `lost` looks this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// Proof of holding a [`Lock`](crate::Lock). Dropping it releases the lock without blocking.
///
/// A holder can be paused or cut off for longer than its lease, and so lose the lock.
/// [`run`](Self::run) stops work when that happens. Work that must never overlap with the next
/// holder's needs [`commit`](Self::commit), or a store that checks the [`fence`](Self::fence).
#[must_use = "dropping the guard releases the lock"]
pub struct LockGuard {
    pub(super) entry: Arc<Entry>,
    pub(super) handle: Handle,
    pub(super) ticket: Ticket,
    pub(super) token: Token,
    /// Commits that could still land, or be undone, in the time of the next guard of this token.
    pub(super) unsettled_commits: AtomicUsize,
    fence: u64,
    since: Mark,
    released: bool,
    _locks: Arc<Locks>,
}

impl LockGuard {
    pub(super) fn accept(mut waiter: Waiter, handle: &Handle, locks: &Arc<Locks>) -> Option<Self> {
        let ticket = waiter.ticket.take()?;
        let (token, fence) = waiter.entry.update(|state, now| state.machine.accept(ticket, now))?;
        Some(Self {
            entry: Arc::clone(&waiter.entry),
            handle: handle.clone(),
            ticket,
            token,
            unsettled_commits: AtomicUsize::new(0),
            fence,
            since: handle.core.abandoned.mark(),
            released: false,
            _locks: Arc::clone(locks),
        })
    }

    /// A number greater than that of every earlier holder, for another store to check.
    ///
    /// Present it on the first read as well as on writes. It fits an `i64` but not an `f64`.
    pub fn fence(&self) -> u64 {
        self.fence
    }

    /// Whether the lease is still valid, by the local clock. Once false, it stays so.
    pub fn is_held(&self) -> bool {
        self.time_left().is_some()
    }

    fn time_left(&self) -> Option<Duration> {
        let state = self.entry.state.lock();
        let now = now();
        state.machine.valid_until(self.ticket, now).map(|until| until - now)
    }

    /// Ready once the lock is lost, which is before anyone else can have been granted it by expiry.
    /// It needs no connection, and is cancel-safe.
    pub async fn lost(&self) {
        loop {
            let mut loss = pin!(self.entry.on_loss.notified());
            let Some(left) = self.time_left() else { return };
            let mut nap = pin!(timeout(left.min(LONGEST_SLEEP), &mut loss));
            // The clock decides, even if the runtime's timers are behind.
            poll_fn(
                |cx| if self.is_held() { nap.poll_unpin(cx).map(drop) } else { Poll::Ready(()) },
            )
            .await;
        }
    }

    /// Runs `work`, but drops it and fails with [`LockLost`](crate::ErrorKind::LockLost) if the lock is
    /// lost first. `work` is polled only while the lock is held.
    ///
    /// That cannot stop spawned tasks, blocking code, or requests that were already sent.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        if !self.is_held() {
            return Err(lock_lost("the lock was lost before the work began"));
        }
        let (mut lost, mut work) = (pin!(self.lost()), pin!(work));
        poll_fn(|cx| match lost.poll_unpin(cx) {
            Poll::Ready(()) => {
                Poll::Ready(Err(lock_lost("the lock was lost, and the work may be partly done")
                    .with_may_have_run(true)))
            }
            Poll::Pending => work.poll_unpin(cx).map(Ok),
        })
        .await
    }

    /// Applies the batch in one step, and only if the server still has this guard as the owner.
    /// Otherwise it fails with [`LockLost`](crate::ErrorKind::LockLost), and nothing has run.
    ///
    /// The results are those of a [`transaction`](crate::Client::transaction), except that a command
    /// that fails without [`catch`](Cmd::catch) stops the rest. The batch runs inside a script, so it
    /// cannot hold a script, a transaction or a blocking command. In a Cluster, its keys must share the
    /// lock's slot. If the reply is lost, the error has `may_have_run` and the guard is lost.
    ///
    /// # Cancel safety
    ///
    /// A dropped commit may still be applied, but never in the time of a later holder.
    pub fn commit<B: Batch>(&self, batch: B) -> Cmd<'_, B::Output> {
        commit::commit(self, batch)
    }

    /// Releases the lock, and fails with [`LockLost`](crate::ErrorKind::LockLost) if it was no longer held.
    ///
    /// As on drop, the release waits for the answers to any writes that this client has cancelled
    /// meanwhile. It goes on in the background if this future is dropped or times out.
    pub async fn release(mut self) -> Result<()> {
        let (report, reported) = oneshot::channel();
        let (was_held, is_sent) = self.give_up(Some(report));
        let confirmed = async { reported.await.unwrap_or(Ok(false)) };
        if was_held
            && (!is_sent || within(self.handle.deadline(), "the release", confirmed).await?)
        {
            Ok(())
        } else {
            Err(lock_lost("the lock was no longer held"))
        }
    }

    /// Says whether the lock was still held, and whether the release goes through the server.
    fn give_up(&mut self, report: Option<oneshot::Sender<Result<bool>>>) -> (bool, bool) {
        self.released = true;
        let after = (self.handle.core.abandoned.settled_since(self.since) != Some(true))
            .then_some(self.since);
        let settled = after.is_none() && self.unsettled_commits.load(Ordering::Relaxed) == 0;
        let (outcome, has_jobs) = self.entry.update_as_caller(|state, now| {
            let was_held = state.machine.valid_until(self.ticket, now).is_some();
            let request = state.machine.dropped(self.ticket, settled, now);
            state
                .jobs
                .extend(request.map(|request| Job::Release(Release { request, after, report })));
            (was_held, request.is_some())
        });
        if has_jobs {
            task::start_jobs(&self.entry);
        }
        outcome
    }
}

impl Drop for LockGuard {
    fn drop(&mut self) {
        if !self.released {
            self.give_up(None);
        }
    }
}

impl fmt::Debug for LockGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct("LockGuard");
        out.field("name", &self.entry.names.lock)
            .field("fence", &self.fence)
            .finish_non_exhaustive()
    }
}
