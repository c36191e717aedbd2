//! One call on its way, shared by its caller and the task that sends it.

use super::protocol::{Op, Outcome};
use crate::error::Result;
use parking_lot::Mutex;
use std::{
    sync::Arc,
    task::{Context, Poll, Waker},
};
use tokio::time::Instant;

pub(super) struct Call {
    pub(super) op: Op,
    pub(super) deadline: Instant,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    sent: bool,
    /// The caller has timed out or gone, so the call is not to be sent any more.
    left: bool,
    outcome: Option<Result<Outcome>>,
    waker: Option<Waker>,
}

/// The caller's end. Dropping it withdraws the call.
pub(super) struct Caller(Arc<Call>);

/// The sender's end.
pub(super) struct Waiting(Arc<Call>);

pub(super) fn call(op: Op, deadline: Instant) -> (Caller, Waiting) {
    let call = Arc::new(Call { op, deadline, state: Mutex::default() });
    (Caller(Arc::clone(&call)), Waiting(call))
}

impl Caller {
    pub(super) fn poll(&self, cx: &mut Context<'_>) -> Poll<Result<Outcome>> {
        let mut state = self.0.state.lock();
        state.outcome.take().map(Poll::Ready).unwrap_or_else(|| {
            state.waker = Some(cx.waker().clone());
            Poll::Pending
        })
    }

    /// Withdraws the call, and says whether it has been sent.
    pub(super) fn leave(&self) -> bool {
        let mut state = self.0.state.lock();
        state.left = true;
        state.sent
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        self.leave();
    }
}

impl Waiting {
    pub(super) fn op(&self) -> &Op {
        &self.0.op
    }

    pub(super) fn deadline(&self) -> Instant {
        self.0.deadline
    }

    /// A caller that is not being polled cannot leave, so its deadline counts too.
    pub(super) fn is_wanted(&self, now: Instant) -> bool {
        now < self.0.deadline && !self.0.state.lock().left
    }

    /// Marks all the calls as sent, or none if one is no longer wanted.
    pub(super) fn send_all(calls: &[Self], now: Instant) -> bool {
        let mut states: Vec<_> = calls.iter().map(|call| call.0.state.lock()).collect();
        let wanted = states.iter().all(|state| !state.left)
            && calls.iter().all(|call| now < call.0.deadline);
        states.iter_mut().for_each(|state| state.sent |= wanted);
        wanted
    }

    pub(super) fn answer(self, outcome: Result<Outcome>) {
        let mut state = self.0.state.lock();
        state.outcome = Some(outcome);
        let waker = state.waker.take();
        drop(state);
        waker.into_iter().for_each(Waker::wake);
    }
}
