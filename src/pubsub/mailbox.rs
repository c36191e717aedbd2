//! One subscription's unread events. Writers never wait: when it is full, the oldest messages go.

use super::event::{Event, Gap, Message};
use crate::telemetry::Telemetry;
use parking_lot::Mutex;
use std::{
    collections::VecDeque,
    sync::Arc,
    task::{Context, Poll, Waker},
};

/// An empty queue keeps room for no more events than this.
const IDLE_CAPACITY: usize = 2048;

pub(super) struct Mailbox {
    limit: usize,
    telemetry: Arc<Telemetry>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Stands for what has been dropped from the front.
    overflow: Option<Gap>,
    events: VecDeque<Event>,
    weight: usize,
    /// How many of its topics are waiting to be subscribed again.
    interrupted: usize,
    /// A topic is back, and its gap is held so that the others can share it.
    gap_due: bool,
    closed: bool,
    reader: Option<Waker>,
}

impl Mailbox {
    pub(super) fn new(limit: usize, telemetry: &Arc<Telemetry>) -> Self {
        Self { limit, telemetry: Arc::clone(telemetry), state: Mutex::default() }
    }

    #[inline]
    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        let reader = state.reader.take();
        drop(state);
        reader.into_iter().for_each(Waker::wake);
    }

    /// The newest message is always kept, even if it is past the limit by itself.
    #[inline]
    pub(super) fn push(&self, message: Message) {
        self.update(|state| {
            state.post_due_gap(&self.telemetry);
            state.weight += message.weight();
            while state.weight > self.limit && state.drop_oldest(&self.telemetry) {}
            state.events.push_back(Event::Message(message));
        });
    }

    pub(super) fn interrupt(&self) {
        self.state.lock().interrupted += 1;
    }

    /// Ends one `interrupt`. The gap comes when all have ended, or else ahead of the next message.
    pub(super) fn resume(&self) {
        self.update(|state| {
            state.interrupted = state.interrupted.saturating_sub(1);
            state.gap_due = true;
            if state.interrupted == 0 {
                state.post_due_gap(&self.telemetry);
            }
        });
    }

    pub(super) fn close(&self) {
        self.update(|state| state.closed = true);
    }

    #[inline]
    pub(super) fn poll_next(&self, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        let mut state = self.state.lock();
        let next = state.overflow.take().map(Event::Gap).or_else(|| state.pop());
        if next.is_some() || state.closed {
            return Poll::Ready(next);
        }
        state.events.shrink_to(IDLE_CAPACITY);
        state.reader = Some(cx.waker().clone());
        Poll::Pending
    }
}

impl State {
    #[inline]
    fn pop(&mut self) -> Option<Event> {
        let event = self.events.pop_front()?;
        if let Event::Message(message) = &event {
            self.weight -= message.weight();
        }
        Some(event)
    }

    fn drop_oldest(&mut self, telemetry: &Telemetry) -> bool {
        let Some(event) = self.pop() else { return false };
        let so_far = self.overflow.as_ref().map_or(Some(0), Gap::dropped);
        let dropped = so_far.filter(|_| matches!(event, Event::Message(_))).map(|count| count + 1);
        if self.overflow.replace(Gap { dropped }).is_none() {
            telemetry.gap("overflow");
        }
        true
    }

    #[inline]
    fn post_due_gap(&mut self, telemetry: &Telemetry) {
        if std::mem::take(&mut self.gap_due) && !matches!(self.events.back(), Some(Event::Gap(_))) {
            self.events.push_back(Event::Gap(Gap { dropped: None }));
            telemetry.gap("interrupted");
        }
    }
}
