//! Who has requests on the second socket.

use crate::connection::{
    call::TaskId,
    inbox::{Inbox, Order},
};
use parking_lot::Mutex;
use std::{
    collections::{HashMap, hash_map},
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
};

/// What the two drivers and the callers know about the side socket.
pub(in crate::connection) struct Ledger {
    is_in_use: AtomicBool,
    has_retired: AtomicBool,
    pub(super) on_side: Mutex<OnSide>,
    main: Weak<Inbox>,
}

/// Counts the requests that are not settled.
#[derive(Default)]
pub(super) struct OnSide {
    pub(super) tasks: HashMap<TaskId, usize>,
    pub(super) abandoned: usize,
    pub(super) bulk: usize,
    /// The main driver waits for one of them.
    pub(super) is_awaited: bool,
}

impl Ledger {
    pub(super) fn new(main: &Arc<Inbox>) -> Self {
        let (is_in_use, has_retired, on_side) = Default::default();
        Self { is_in_use, has_retired, on_side, main: Arc::downgrade(main) }
    }

    #[inline]
    pub(super) fn is_in_use(&self) -> bool {
        self.is_in_use.load(Ordering::Acquire)
    }

    /// Whatever retires one socket, such as a demotion, holds for the other too.
    pub(in crate::connection) fn note_retired(&self) {
        self.has_retired.store(true, Ordering::Release);
        self.wake_main();
    }

    #[inline]
    pub(super) fn take_retired(&self) -> bool {
        self.has_retired.load(Ordering::Relaxed) && self.has_retired.swap(false, Ordering::Acquire)
    }

    fn wake_main(&self) {
        self.main.upgrade().inspect(|main| main.order(Order::Serve));
    }
}

/// Stands for one request on the side socket until it is dropped.
pub(in crate::connection) struct Ticket {
    ledger: Arc<Ledger>,
    task: TaskId,
    is_bulk: bool,
    is_abandoned: bool,
}

impl Ticket {
    pub(super) fn new(ledger: &Arc<Ledger>, task: TaskId, is_bulk: bool) -> Self {
        let mut side = ledger.on_side.lock();
        *side.tasks.entry(task).or_default() += 1;
        side.bulk += usize::from(is_bulk);
        ledger.is_in_use.store(true, Ordering::Release);
        Self { ledger: Arc::clone(ledger), task, is_bulk, is_abandoned: false }
    }

    pub(in crate::connection) fn abandon(&mut self) {
        if !std::mem::replace(&mut self.is_abandoned, true) {
            self.ledger.on_side.lock().abandoned += 1;
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut side = self.ledger.on_side.lock();
        side.abandoned -= usize::from(self.is_abandoned);
        side.bulk -= usize::from(self.is_bulk);
        if let hash_map::Entry::Occupied(mut count) = side.tasks.entry(self.task) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
        if side.tasks.is_empty() {
            side.tasks.shrink_to(8);
            self.ledger.is_in_use.store(false, Ordering::Release);
        }
        let is_awaited = std::mem::take(&mut side.is_awaited);
        drop(side);
        if is_awaited {
            self.ledger.wake_main();
        }
    }
}
