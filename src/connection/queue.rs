//! The requests that have not been written yet. No I/O, and the time is an argument.
//!
//! This is also where callers wait for room: a request's bytes are its caller's until they are
//! written, so the queue is as large as its living callers make it and no larger.

use super::{
    call::{Call, Expect, Request, SharedCall},
    clock::Deadline,
    detour::{Detour, Way},
};
use crate::error::Error;
use std::collections::VecDeque;
use tokio::time::Instant;

/// How much may be left behind by callers who have gone, besides as much again as is really waiting.
const SLACK: usize = 1 << 20;

pub(super) struct Entry {
    pub(super) call: SharedCall,
    pub(super) deadline: Instant,
    /// The request's bytes and the memory around them.
    pub(super) weight: usize,
    /// From the request, whose memory is cold by the time its answer comes.
    pub(super) replies: usize,
    pub(super) expect: Expect,
}

impl Entry {
    #[inline]
    pub(super) fn new(call: SharedCall, deadline: Instant) -> Self {
        let weight = call.request.wire.len() + size_of::<Call>();
        let Request { replies, expect, .. } = call.request;
        Self { deadline, weight, replies, expect, call }
    }

    pub(super) fn fail(self, error: Error) {
        Call::settle(self.call, Err(error), Some(self.deadline));
    }

    #[inline]
    pub(super) fn is_wanted(&self, now: Instant) -> bool {
        self.deadline > now && !self.call.is_unwanted()
    }
}

#[derive(Default)]
pub(super) struct Queue {
    entries: VecDeque<Entry>,
    weight: usize,
    weight_after_sweep: usize,
    /// Why requests are not getting through, for their timeouts.
    pub(super) obstacle: Option<Error>,
    /// Another way out, if this is the queue of a shared connection.
    pub(super) detour: Option<Detour>,
}

impl Queue {
    /// Returns the earliest of the new deadlines.
    #[inline]
    pub(super) fn admit(
        &mut self,
        calls: &mut Vec<SharedCall>,
        deadline_of: impl Fn(&Call) -> Deadline,
        now: Instant,
    ) -> Option<Instant> {
        if self.weight > self.weight_after_sweep.saturating_mul(2).saturating_add(SLACK) {
            self.sweep(now);
        }
        // A run of calls usually has one timeout, which is then added to the time only once.
        let (mut earliest, mut last) = (None, None);
        for call in calls.drain(..) {
            let given = deadline_of(&call);
            let deadline = match last {
                Some((same, deadline)) if same == given => deadline,
                _ => {
                    let deadline = given.resolve(now);
                    earliest = Some(earliest.unwrap_or(deadline).min(deadline));
                    last = Some((given, deadline));
                    deadline
                }
            };
            let entry = Entry::new(call, deadline);
            self.weight += entry.weight;
            self.entries.push_back(entry);
        }
        earliest
    }

    /// The oldest request that its caller still waits for.
    #[inline]
    pub(super) fn first(&mut self, now: Instant) -> Option<&Entry> {
        while !self.entries.front()?.is_wanted(now) {
            self.fail_first();
        }
        self.entries.front()
    }

    #[cold]
    fn fail_first(&mut self) {
        let error = Error::timeout("its turn to be sent", self.obstacle.as_ref());
        self.pop().into_iter().for_each(|entry| entry.fail(error.clone()));
    }

    /// The same for the main socket, once those ahead of it have taken the detour. See [`Detour::way`].
    #[inline]
    pub(super) fn first_for_main(
        &mut self,
        is_clogged: bool,
        mut must_follow_main: impl FnMut(&Entry) -> bool,
        now: Instant,
    ) -> Option<&Entry> {
        loop {
            self.first(now)?;
            let entry = self.entries.front()?;
            let detour = self.detour.as_mut().filter(|it| is_clogged || it.may_concern(entry));
            match detour.map(|it| it.way(entry, is_clogged, || must_follow_main(entry), now)) {
                None | Some(Way::Main) => return self.entries.front(),
                Some(Way::Wait) => return None,
                Some(Way::Side(side, ticket)) => {
                    let Entry { call, deadline, weight, .. } = self.entries.pop_front()?;
                    self.weight -= weight;
                    call.divert(ticket, deadline);
                    side.enqueue(call);
                }
            }
        }
    }

    /// Takes out what `first` gave.
    #[inline]
    pub(super) fn pop(&mut self) -> Option<Entry> {
        self.weight -= self.entries.front()?.weight;
        self.entries.pop_front()
    }

    pub(super) fn unpop(&mut self, entry: Entry) {
        self.weight += entry.weight;
        self.entries.push_front(entry);
    }

    /// Drops every request that is overdue or withdrawn, and returns the earliest deadline left.
    pub(super) fn sweep(&mut self, now: Instant) -> Option<Instant> {
        self.detour.iter_mut().for_each(|detour| detour.forget_old_replies(now));
        let mut wanted = VecDeque::new();
        while self.first(now).is_some() {
            wanted.extend(self.pop());
        }
        self.entries = wanted;
        self.weight = self.entries.iter().map(|entry| entry.weight).sum();
        self.weight_after_sweep = self.weight;
        self.entries.iter().map(|entry| entry.deadline).min()
    }

    pub(super) fn fail_all(&mut self, error: &Error) {
        self.weight = 0;
        self.entries.drain(..).for_each(|entry| entry.fail(error.clone()));
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }
}
