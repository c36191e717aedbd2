//! Where callers hand requests to the driver: one short critical section.

use super::call::{Call, SharedCall};
use crate::error::Error;
use parking_lot::Mutex;
use std::{ops::Range, task::Waker};
use tokio::sync::Notify;

/// What the connection's owner wants of the driver, in rising urgency.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Order {
    #[default]
    Serve,
    Finish,
    /// The server is retired: see `Oversight::retire`.
    Leave,
    Abort,
}

#[derive(Default)]
pub(super) struct Inbox {
    state: Mutex<State>,
    on_close: Notify,
}

#[derive(Default)]
struct State {
    calls: Vec<SharedCall>,
    driver: Option<Waker>,
    has_driver: bool,
    order: Order,
    closed: Option<Error>,
}

impl Inbox {
    /// Returns true if the caller must start the driver.
    #[inline]
    pub(super) fn submit(&self, call: SharedCall) -> bool {
        let mut state = self.state.lock();
        if let Some(reason) = &state.closed {
            let reason = reason.clone();
            drop(state);
            Call::settle(call, Err(reason), None);
            return false;
        }
        state.calls.push(call);
        let had_driver = std::mem::replace(&mut state.has_driver, true);
        let driver = state.driver.take();
        drop(state);
        driver.into_iter().for_each(Waker::wake);
        !had_driver
    }

    /// Returns true if the caller must start the driver.
    pub(super) fn claim_driver(&self) -> bool {
        !std::mem::replace(&mut self.state.lock().has_driver, true)
    }

    pub(super) fn order(&self, order: Order) {
        let mut state = self.state.lock();
        state.order = state.order.max(order);
        let driver = state.driver.take();
        drop(state);
        driver.into_iter().for_each(Waker::wake);
    }

    /// Swaps the waiting calls into `empty`, and has the next one wake the driver. If their
    /// number is in `too_few`, it does neither and returns that number.
    #[inline]
    pub(super) fn collect(
        &self,
        empty: &mut Vec<SharedCall>,
        too_few: Range<usize>,
        driver: &Waker,
    ) -> Result<Order, usize> {
        let mut state = self.state.lock();
        if too_few.contains(&state.calls.len()) {
            return Err(state.calls.len());
        }
        std::mem::swap(&mut state.calls, empty);
        state.driver.get_or_insert_with(|| driver.clone());
        Ok(state.order)
    }

    pub(super) fn shrink_to(&self, capacity: usize) {
        self.state.lock().calls.shrink_to(capacity);
    }

    /// Notes that the driver has gone, and fails the calls that it never saw. Unless `for_good`, the
    /// next call starts a new one.
    pub(super) fn driver_left(&self, reason: &Error, for_good: bool) {
        let mut state = self.state.lock();
        state.has_driver = false;
        state.closed = for_good.then(|| reason.clone());
        let (calls, driver) = (std::mem::take(&mut state.calls), state.driver.take());
        drop((state, driver));
        calls.into_iter().for_each(|call| Call::settle(call, Err(reason.clone()), None));
        self.on_close.notify_waiters();
    }

    pub(super) fn is_closed(&self) -> bool {
        let state = self.state.lock();
        state.closed.is_some() || state.order >= Order::Leave
    }

    pub(super) async fn closed(&self) -> Error {
        loop {
            let changed = self.on_close.notified();
            if let Some(reason) = self.state.lock().closed.clone() {
                return reason;
            }
            changed.await;
        }
    }
}
