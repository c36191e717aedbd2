//! Keeps bulk out of the way of small calls, by giving the shared connection a second socket.
//!
//! Only a request that is concurrent with another can overtake it: never one of the same task, and
//! never one whose caller has gone or timed out.

use super::{
    Connection,
    call::{Expect, TaskId},
    dial::Dialer,
    driver::Role,
    inbox::{Inbox, Order},
    queue::Entry,
};
use crate::resp::Buffer;
use parking_lot::Mutex;
use std::{
    collections::{HashMap, HashSet, VecDeque, hash_map},
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};
use tokio::time::Instant;

/// From this size a request or a reply is bulk.
pub(super) const BULK: usize = 128 << 10;
/// How many requests are remembered for having had a bulk reply, and for how long.
const REMEMBERED: usize = 8;
const REMEMBERED_FOR: Duration = Duration::from_secs(10);
/// After a failed dial, bulk takes the main socket for this long.
const CLOSED_FOR: Duration = Duration::from_secs(10);

pub(super) struct Detour {
    side: Connection,
    ledger: Arc<Ledger>,
    had_bulk_reply: VecDeque<(Buffer, Instant)>,
}

/// What becomes of a request whose turn has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Way {
    Main,
    Side,
    /// It must follow requests that are on the other socket, and holds up those behind it.
    Wait,
}

/// Who has unanswered requests on the main socket. It is filled only when somebody asks.
#[derive(Default)]
pub(super) struct OnMain {
    tasks: Option<HashSet<TaskId>>,
    has_abandoned: bool,
    counted: usize,
}

impl OnMain {
    /// `sent` may only grow between calls.
    pub(super) fn precedes<'a>(
        &mut self,
        entry: &Entry,
        sent: impl Iterator<Item = &'a Entry>,
        now: Instant,
    ) -> bool {
        let tasks = self.tasks.get_or_insert_default();
        for earlier in sent.skip(self.counted) {
            tasks.insert(earlier.call.task);
            self.has_abandoned |= !earlier.is_wanted(now);
            self.counted += 1;
        }
        self.has_abandoned || tasks.contains(&entry.call.task)
    }
}

impl Detour {
    pub(super) fn new(dialer: &Arc<Dialer>, main: &Arc<Inbox>) -> Self {
        let ledger = Arc::new(Ledger {
            is_in_use: AtomicBool::new(false),
            on_side: Mutex::default(),
            main: Arc::downgrade(main),
        });
        let side = Connection::redialling(Arc::clone(dialer), Role::Side(Arc::clone(&ledger)));
        Self { side, ledger, had_bulk_reply: VecDeque::new() }
    }

    /// Whether there is anything for [`Self::way`] to decide, with the main socket not clogged.
    #[inline]
    pub(super) fn may_concern(&self, entry: &Entry) -> bool {
        self.ledger.is_in_use.load(Ordering::Acquire) || self.is_bulk(entry)
    }

    #[inline]
    fn is_bulk(&self, entry: &Entry) -> bool {
        let wire: &[u8] = &entry.call.request.wire;
        wire.len() >= BULK || self.had_bulk_reply.iter().any(|(known, _)| **known == *wire)
    }

    /// The main socket `is_clogged` while a bulk reply that nobody foresaw comes in on it.
    pub(super) fn way(
        &self,
        entry: &Entry,
        is_clogged: bool,
        must_follow_main: impl FnOnce() -> bool,
        now: Instant,
    ) -> Way {
        if entry.expect == Expect::Login {
            return Way::Main;
        }
        let (is_bulk, mut side) = (self.is_bulk(entry), self.ledger.on_side.lock());
        let must_follow_side = side.abandoned > 0 || side.tasks.contains_key(&entry.call.task);
        let prefers_side = (is_bulk || (is_clogged && side.bulk == 0))
            && side.closed_until.is_none_or(|until| until <= now);
        if !prefers_side && !must_follow_side {
            Way::Main
        } else if !prefers_side && side.bulk == 0 {
            // Otherwise a task that always has a call under way would never come back.
            side.is_awaited = true;
            Way::Wait
        } else if !must_follow_main() {
            Way::Side
        } else if is_bulk || must_follow_side {
            Way::Wait
        } else {
            Way::Main
        }
    }

    pub(super) fn divert(&self, entry: Entry) {
        let ticket = Ticket::new(&self.ledger, entry.call.task, self.is_bulk(&entry));
        entry.call.divert(ticket, entry.deadline);
        self.side.enqueue(entry.call);
    }

    pub(super) fn note_bulk_reply(&mut self, entry: &Entry, now: Instant) {
        if !self.is_bulk(entry) {
            self.had_bulk_reply.truncate(REMEMBERED - 1);
            self.had_bulk_reply.push_front((entry.call.request.wire.clone(), now));
        }
    }

    pub(super) fn forget_old_replies(&mut self, now: Instant) {
        self.had_bulk_reply.retain(|(_, seen)| now < *seen + REMEMBERED_FOR);
    }
}

/// What the two drivers and the callers know about the side socket.
pub(super) struct Ledger {
    is_in_use: AtomicBool,
    on_side: Mutex<OnSide>,
    main: Weak<Inbox>,
}

/// Counts the requests that are not settled.
#[derive(Default)]
struct OnSide {
    tasks: HashMap<TaskId, usize>,
    abandoned: usize,
    bulk: usize,
    /// The main driver waits for one of them.
    is_awaited: bool,
    closed_until: Option<Instant>,
}

impl Ledger {
    pub(super) fn dial_failed(&self, now: Instant) {
        self.on_side.lock().closed_until = Some(now + CLOSED_FOR);
    }
}

/// Stands for one request on the side socket until it is dropped.
pub(super) struct Ticket {
    ledger: Arc<Ledger>,
    task: TaskId,
    is_bulk: bool,
    is_abandoned: bool,
}

impl Ticket {
    fn new(ledger: &Arc<Ledger>, task: TaskId, is_bulk: bool) -> Self {
        let mut side = ledger.on_side.lock();
        *side.tasks.entry(task).or_default() += 1;
        side.bulk += usize::from(is_bulk);
        ledger.is_in_use.store(true, Ordering::Release);
        Self { ledger: Arc::clone(ledger), task, is_bulk, is_abandoned: false }
    }

    pub(super) fn abandon(&mut self) {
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
            side.tasks.shrink_to(REMEMBERED);
            self.ledger.is_in_use.store(false, Ordering::Release);
        }
        let is_awaited = std::mem::take(&mut side.is_awaited);
        drop(side);
        if let Some(main) = self.ledger.main.upgrade().filter(|_| is_awaited) {
            main.order(Order::Serve);
        }
    }
}
