//! One process's side of one lock, without I/O: events and the time go in, actions come out.
//!
//! The machine owns every request to the server. Callers own only a [`Ticket`], so cancelling one
//! never interrupts the protocol.

mod asking;
mod holding;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    time::Duration,
};

use self::{asking::Attempt, holding::Hold};
use super::protocol::{Answer, Mode, Op, Request, Terms, Token};
use crate::durable::Time;

/// The pause before a request that got no answer is followed by the next.
pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// How long an unused subscription is kept for the next contended acquire.
const LINGER_SUBSCRIBED: Duration = Duration::from_secs(10);
/// Long enough that a lock taken in a loop is not set up anew each time.
const LINGER: Duration = Duration::from_millis(50);

/// A caller's place among the local waiters, and later the identity of its guard.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Ticket(u64);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    /// The waiter may now [`Machine::accept`] the lock.
    Offered,
    Busy,
    /// The last answer was an error.
    Failed,
}

/// `W` is whatever wakes a waiter.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Action<W> {
    /// Send it once, and report to [`Machine::answered`].
    Send(Request),
    /// Subscribe to the lock's channel, and report to [`Machine::subscribed`].
    Subscribe,
    /// Send it until it is answered or its lease has run out. Needs no report.
    Release(Request),
    Wake(W, Verdict),
    /// The current guard is lost.
    Lost,
}

#[derive(Debug)]
struct Waiter<W> {
    terms: Terms,
    waker: W,
}

#[derive(Debug)]
enum Phase {
    Idle,
    Asking(Attempt),
    Held(Hold),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Subscription {
    None,
    Pending,
    /// Pending on a link that has since been lost.
    Doomed,
    RetryAt(Time),
    Settled(Mode),
}

#[derive(Debug)]
pub(super) struct Machine<W> {
    phase: Phase,
    waiters: BTreeMap<Ticket, Waiter<W>>,
    /// The waiters that give up as soon as the lock is known to be taken.
    trying: BTreeSet<Ticket>,
    /// Lost guards that are still alive, with the release to send when each is dropped.
    lost: HashMap<Ticket, Request>,
    subscription: Subscription,
    /// The lock was found taken, so the next attempt queues.
    contended: bool,
    /// How often in a row the server dropped a live place in the queue for want of a subscriber.
    skipped: u8,
    unanswered_since: Option<Time>,
    idle_since: Option<Time>,
    last_serial: u64,
    jitter: fastrand::Rng,
    actions: VecDeque<Action<W>>,
}

impl<W> Machine<W> {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            phase: Phase::Idle,
            waiters: BTreeMap::new(),
            trying: BTreeSet::new(),
            lost: HashMap::new(),
            subscription: Subscription::None,
            contended: false,
            skipped: 0,
            unanswered_since: None,
            idle_since: None,
            last_serial: 0,
            jitter: fastrand::Rng::with_seed(seed),
            actions: VecDeque::new(),
        }
    }

    /// Adds a waiter at the tail. Unless it `waits`, it is only trying.
    pub(super) fn enqueue(&mut self, terms: Terms, waits: bool, waker: W, now: Time) -> Ticket {
        let ticket = Ticket(self.next_serial());
        self.waiters.insert(ticket, Waiter { terms, waker });
        if !waits {
            self.trying.insert(ticket);
        }
        self.advance(now);
        ticket
    }

    /// The caller has gone without accepting the lock.
    pub(super) fn cancel(&mut self, ticket: Ticket, now: Time) {
        self.waiters.remove(&ticket);
        self.trying.remove(&ticket);
        if let Some(release) = self.give_up(ticket, true, now) {
            self.actions.push_back(Action::Release(release));
        }
        self.advance(now);
    }

    pub(super) fn answered(&mut self, request: Request, answer: Answer, now: Time) {
        // First, so that a slow renewal cannot revive a guard that has been reported lost.
        self.expire(now);
        match &self.phase {
            Phase::Asking(attempt) if attempt.token == request.token => {
                self.attempt_answered(answer, now)
            }
            Phase::Held(hold) if hold.token == request.token => self.renewal_answered(answer, now),
            _ => {}
        }
        self.advance(now);
    }

    /// `outcome` is the mode that the server allows, or why it did not say.
    pub(super) fn subscribed(&mut self, outcome: Result<Mode, Answer>, now: Time) {
        self.subscription = match outcome {
            Ok(_) if self.subscription == Subscription::Doomed => Subscription::None,
            Ok(mode) => Subscription::Settled(mode),
            Err(Answer::Refused) => {
                self.dismiss_all();
                Subscription::None
            }
            Err(_) => Subscription::RetryAt(now + RETRY_PAUSE),
        };
        self.advance(now);
    }

    /// The connection or the subscription has ended, or the lock's slot has a new primary.
    pub(super) fn link_lost(&mut self, now: Time) {
        self.subscription = match self.subscription {
            Subscription::Pending | Subscription::Doomed => Subscription::Doomed,
            Subscription::RetryAt(at) => Subscription::RetryAt(at),
            Subscription::None | Subscription::Settled(_) => Subscription::None,
        };
        match &mut self.phase {
            Phase::Idle => {}
            Phase::Asking(attempt) => attempt.check_now(now),
            Phase::Held(hold) => hold.check_now(now),
        }
        self.advance(now);
    }

    /// Fails every waiter and loses the guard, because no further request can be sent for them.
    pub(super) fn close(&mut self, now: Time) {
        self.dismiss_all();
        self.lose();
        self.advance(now);
    }

    /// Does whatever is due. Call it at [`Self::next_timer`].
    pub(super) fn advance(&mut self, now: Time) {
        self.expire(now);
        self.advance_attempt(now);
        self.advance_hold(now);
        if matches!(self.phase, Phase::Idle) && self.waiters.is_empty() {
            self.contended = false;
            self.unanswered_since = None;
            self.idle_since.get_or_insert(now);
        } else {
            self.idle_since = None;
        }
    }

    pub(super) fn next_action(&mut self) -> Option<Action<W>> {
        self.actions.pop_front()
    }

    pub(super) fn next_timer(&self, now: Time) -> Option<Time> {
        let phase = match &self.phase {
            Phase::Idle => self.lingers_until(),
            Phase::Asking(attempt) => attempt.due(),
            Phase::Held(hold) => Some(hold.next_timer(now)),
        };
        let retry = match self.subscription {
            Subscription::RetryAt(at) => Some(at),
            _ => None,
        };
        phase.into_iter().chain(retry).filter(|&at| at > now).min()
    }

    /// Since when the server has owed an answer that gets the waiters anywhere.
    pub(super) fn unanswered_since(&self) -> Option<Time> {
        self.unanswered_since
    }

    /// No waiter, no guard, and no attempt that still has to be taken back.
    pub(super) fn is_idle(&self) -> bool {
        self.idle_since.is_some() && self.lost.is_empty()
    }

    /// Whether the machine has nothing left worth keeping.
    pub(super) fn is_finished(&self, now: Time) -> bool {
        self.is_idle() && self.lingers_until().is_none_or(|until| now >= until)
    }

    fn lingers_until(&self) -> Option<Time> {
        let is_subscribed = matches!(self.subscription, Subscription::Settled(_));
        Some(self.idle_since? + if is_subscribed { LINGER_SUBSCRIBED } else { LINGER })
    }

    fn next_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }

    fn send(&mut self, request: Request, now: Time) {
        self.unanswered_since.get_or_insert(now);
        self.actions.push_back(Action::Send(request));
    }

    /// Ends the wait of those who are only trying and came before serial number `before`.
    fn dismiss_trying(&mut self, before: u64, verdict: Verdict) {
        while let Some(&ticket) = self.trying.first().filter(|ticket| ticket.0 < before) {
            self.trying.remove(&ticket);
            if let Some(waiter) = self.waiters.remove(&ticket) {
                self.actions.push_back(Action::Wake(waiter.waker, verdict));
            }
        }
    }

    fn dismiss_all(&mut self) {
        self.trying.clear();
        let waiters = std::mem::take(&mut self.waiters).into_values();
        self.actions.extend(waiters.map(|waiter| Action::Wake(waiter.waker, Verdict::Failed)));
    }
}

fn release(token: Token, terms: Terms) -> Request {
    Request { op: Op::Release, token, terms }
}
