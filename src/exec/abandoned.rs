//! Writes whose caller has gone or been given an error while the server may still run them. A lock
//! must not be released ahead of its holder's, and a pop should not overtake the one it replaces.

use crate::{
    connection::{Answer, Pending},
    error::{ErrorKind, Result},
    resp::Buffer,
};
use parking_lot::Mutex;
use std::{
    collections::BTreeSet,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};

/// A point in the order in which writes were abandoned.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Mark(u64);

#[derive(Default)]
pub(crate) struct Abandoned {
    state: Mutex<State>,
    on_settled: Notify,
}

#[derive(Default)]
struct State {
    next: Mark,
    /// Those that are not settled, and the pops among them by label.
    open: BTreeSet<Mark>,
    pops: BTreeSet<(u64, Mark)>,
    /// The latest whose connection broke before its reply.
    lost: Option<Mark>,
}

/// Stands for one abandoned write until it is dropped.
pub(super) struct Ticket {
    among: Arc<Abandoned>,
    mark: Mark,
    label: Option<u64>,
}

impl Abandoned {
    pub(crate) fn mark(&self) -> Mark {
        self.state.lock().next
    }

    /// `Some(true)` if the server is done with every write abandoned since `mark`, `Some(false)` if
    /// one was lost with its connection and may yet land, and `None` while one is still on its way.
    pub(crate) fn settled_since(&self, mark: Mark) -> Option<bool> {
        let state = self.state.lock();
        let is_open = state.open.range(mark..).next().is_some();
        if state.lost >= Some(mark) { Some(false) } else { (!is_open).then_some(true) }
    }

    /// Waits for the writes abandoned between `mark` and now. False if one was lost.
    pub(crate) async fn wait_since(&self, mark: Mark) -> bool {
        let now = self.mark();
        self.wait_while(|state| state.open.range(mark..now.max(mark)).next().is_some()).await;
        self.state.lock().lost < Some(mark)
    }

    pub(super) fn has_pops(&self) -> bool {
        !self.state.lock().pops.is_empty()
    }

    /// Waits for the pops with this label that have been abandoned so far.
    pub(super) async fn wait_for_pops(&self, label: u64, limit: Instant) {
        let earlier = (label, Mark::default())..(label, self.mark());
        let is_open = |state: &State| state.pops.range(earlier.clone()).next().is_some();
        if timeout_at(limit, self.wait_while(is_open)).await.is_err() {
            // They are stuck, and should not hold up later pops as well.
            self.state.lock().pops.retain(|pop| !earlier.contains(pop));
        }
    }

    async fn wait_while(&self, condition: impl Fn(&State) -> bool) {
        loop {
            let settled = self.on_settled.notified();
            if !condition(&self.state.lock()) {
                return;
            }
            settled.await;
        }
    }

    pub(super) fn begin(self: &Arc<Self>, label: Option<u64>) -> Ticket {
        let mut state = self.state.lock();
        let mark = state.next;
        state.next.0 += 1;
        state.open.insert(mark);
        state.pops.extend(label.map(|label| (label, mark)));
        Ticket { among: Arc::clone(self), mark, label }
    }
}

impl Ticket {
    /// Notes the write's final outcome.
    pub(super) fn observe(&self, outcome: &Result<Answer>) {
        if is_lost(outcome) {
            let mut state = self.among.state.lock();
            state.lost = state.lost.max(Some(self.mark));
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut state = self.among.state.lock();
        state.open.remove(&self.mark);
        if let Some(label) = self.label {
            state.pops.remove(&(label, self.mark));
        }
        drop(state);
        self.among.on_settled.notify_waiters();
    }
}

fn is_lost(outcome: &Result<Answer>) -> bool {
    outcome
        .as_ref()
        .is_err_and(|error| error.may_have_run() && error.kind() == ErrorKind::Connection)
}

type Afterwards = Box<dyn FnOnce(&Result<Answer>) + Send + Sync>;

/// A [`Pending`] that, if it is a write, is counted as abandoned when nobody sees it answered.
#[must_use]
pub(crate) struct InFlight<'a> {
    pending: Pending,
    /// `None` for a read.
    abandoned: Option<&'a Arc<Abandoned>>,
}

impl<'a> InFlight<'a> {
    #[inline]
    pub(crate) fn new(pending: Pending, writes: bool, abandoned: &'a Arc<Abandoned>) -> Self {
        Self { pending, abandoned: writes.then_some(abandoned) }
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.pending.is_settled()
    }

    /// See [`Pending::try_read`].
    #[inline]
    pub(crate) fn try_read<T>(&mut self, read: impl FnOnce(&Buffer) -> Option<T>) -> Option<T> {
        self.pending.try_read(read)
    }

    /// See [`Pending::poll_outcome`].
    pub(crate) fn poll_outcome(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<(Result<Answer>, Option<Instant>)> {
        let (outcome, deadline) = ready!(self.pending.poll_outcome(cx));
        if let Some(abandoned) = self.abandoned.filter(|_| is_lost(&outcome)) {
            abandoned.begin(None).observe(&outcome);
        }
        Poll::Ready((outcome, deadline))
    }

    /// Withdraws the request unless it is settled, and has `afterwards` see its final outcome.
    pub(super) fn abandon(&mut self, afterwards: impl FnOnce() -> Option<Afterwards>) {
        let Some(abandoned) = self.abandoned.filter(|_| !self.pending.is_settled()) else { return };
        let pending = std::mem::take(&mut self.pending);
        let (ticket, afterwards) = (abandoned.begin(None), afterwards());
        pending.withdraw();
        pending.detach(move |outcome| {
            ticket.observe(&outcome);
            afterwards.into_iter().for_each(|afterwards| afterwards(&outcome));
        });
    }
}

impl Future for InFlight<'_> {
    type Output = Result<Answer>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.poll_outcome(cx).map(|(outcome, _)| outcome)
    }
}

impl Drop for InFlight<'_> {
    #[inline]
    fn drop(&mut self) {
        if !self.pending.is_settled() {
            self.abandon(|| None);
        }
    }
}
