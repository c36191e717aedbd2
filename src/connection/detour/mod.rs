//! Keeps bulk out of the way of small calls, by giving the shared connection a second socket.
//!
//! Only a request that is concurrent with another can overtake it: never one of the same task, and
//! never one whose caller has gone or timed out.

mod ledger;
mod side;

pub(super) use ledger::{Ledger, Ticket};

use super::{
    Connection,
    call::{Expect, TaskId},
    dial::Dialer,
    inbox::Inbox,
    queue::Entry,
};
use crate::resp::Buffer;
use side::Side;
use std::{
    collections::{HashSet, VecDeque},
    sync::Arc,
    task::Context,
    time::Duration,
};
use tokio::time::Instant;

/// From this size a request or a reply is bulk.
pub(super) const BULK: usize = 128 << 10;
/// How many requests are remembered for having had a bulk reply, and for how long.
const REMEMBERED: usize = 8;
const REMEMBERED_FOR: Duration = Duration::from_secs(10);
pub(super) struct Detour {
    dialer: Arc<Dialer>,
    side: Side,
    ledger: Arc<Ledger>,
    had_bulk_reply: VecDeque<(Buffer, Instant)>,
}

/// What becomes of a request whose turn has come.
pub(super) enum Way<'a> {
    Main,
    Side(&'a Connection, Ticket),
    /// For a dial, or for requests on the other socket that it must follow. It holds up those behind it.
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
        let mut uncounted = sent.skip(self.counted);
        while !self.has_abandoned && !tasks.contains(&entry.call.task) {
            let Some(earlier) = uncounted.next() else { return false };
            tasks.insert(earlier.call.task);
            self.has_abandoned = !earlier.is_wanted(now);
            self.counted += 1;
        }
        true
    }
}

impl Detour {
    pub(super) fn new(dialer: &Arc<Dialer>, main: &Arc<Inbox>) -> Self {
        let (dialer, ledger) = (Arc::clone(dialer), Arc::new(Ledger::new(main)));
        Self { dialer, side: Side::Unopened, ledger, had_bulk_reply: VecDeque::new() }
    }

    /// Must follow [`Self::way`]. Returns whether the main socket is to retire, as the second has.
    #[inline]
    pub(super) fn tend(&mut self, cx: &mut Context<'_>) -> bool {
        self.side.poll(cx, &self.dialer, &self.ledger);
        self.ledger.take_retired()
    }

    /// Lets the second socket finish and close. The next main socket may lead to another server.
    pub(super) fn close(&mut self) {
        self.side = Side::Unopened;
    }

    /// Whether there is anything for [`Self::way`] to decide, with the main socket not clogged.
    #[inline]
    pub(super) fn may_concern(&self, entry: &Entry) -> bool {
        self.ledger.is_in_use() || self.is_bulk(entry)
    }

    #[inline]
    fn is_bulk(&self, entry: &Entry) -> bool {
        let wire: &[u8] = &entry.call.request.wire;
        wire.len() >= BULK || self.had_bulk_reply.iter().any(|(known, _)| **known == *wire)
    }

    /// The main socket `is_clogged` while a bulk reply that nobody foresaw comes in on it.
    pub(super) fn way(
        &mut self,
        entry: &Entry,
        is_clogged: bool,
        must_follow_main: impl FnOnce() -> bool,
        now: Instant,
    ) -> Way<'_> {
        if entry.expect == Expect::Login {
            return Way::Main;
        }
        let (is_bulk, is_open) = (self.is_bulk(entry), self.side.connection().is_some());
        let mut side = self.ledger.on_side.lock();
        let must_follow_side = side.abandoned > 0 || side.tasks.contains_key(&entry.call.task);
        let prefers_side = is_bulk || (is_clogged && side.bulk == 0);
        if !(must_follow_side || prefers_side && is_open) {
            // The tickets must all be for one socket.
            let may_dial = prefers_side && side.tasks.is_empty();
            let waits = may_dial && self.side.dial(&self.dialer, now);
            return if waits { Way::Wait } else { Way::Main };
        }
        // If it followed small calls, a task that always has one under way would never come back.
        let (Side::Open(connection), true) =
            (&self.side, is_open && (prefers_side || side.bulk > 0))
        else {
            side.is_awaited = true;
            return Way::Wait;
        };
        drop(side);
        if !must_follow_main() {
            Way::Side(connection, Ticket::new(&self.ledger, entry.call.task, is_bulk))
        } else if is_bulk || must_follow_side {
            Way::Wait
        } else {
            Way::Main
        }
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
