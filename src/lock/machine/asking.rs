//! Getting the lock: trying, subscribing, queueing, and hearing of the grant.

use std::time::Duration;

use super::{Action, Machine, Phase, RETRY_PAUSE, Subscription, Verdict, release};
use crate::{
    durable::{LinkId, Time},
    lock::protocol::{Answer, Mode, Op, Place, Push, Request, Terms, Token, valid_until},
};

const FIRST_FAST_POLL: Duration = Duration::from_millis(5);
const SLOWEST_FAST_POLL: Duration = Duration::from_millis(100);
/// The first renewal after a pushed grant, whose lease is only what was left of the place in the queue.
const RENEW_AFTER_PUSH: Duration = Duration::from_millis(100);
/// After this many skips the server evidently cannot see our subscription, as behind some proxies.
const SKIPS_BEFORE_POLLING: u8 = 3;

/// One token on its way to the lock. It has one request in flight at most, so that nothing
/// overtakes the request that queued it.
#[derive(Debug)]
pub(super) struct Attempt {
    pub(super) token: Token,
    terms: Terms,
    /// `Try` or `Join` until that may have reached the server, then `Poll`.
    op: Op,
    due: Time,
    /// When the request in flight was sent, and the serial number that later waiters start at.
    in_flight: Option<(Time, u64)>,
    /// The last confirmed place in the queue. A grant over the same link lasts as long as it would
    /// have. Another link may lead to a promoted replica that missed a heartbeat.
    queued: Option<(LinkId, Time)>,
    /// Another process has been ahead of it.
    pub(super) has_waited: bool,
    push: Option<Push>,
    ahead: u32,
    fast_poll: Duration,
}

impl Attempt {
    pub(super) fn due(&self) -> Option<Time> {
        self.in_flight.is_none().then_some(self.due)
    }

    pub(super) fn check_now(&mut self, now: Time) {
        if self.queued.take().is_some() {
            self.due = now;
        }
    }

    /// The stamp and validity of a pushed grant that needs no claim.
    fn final_grant(&self, now: Time) -> Option<(u64, Time)> {
        let (push, (link, until)) = self.push.zip(self.queued)?;
        (push.final_on == Some(link) && self.terms.renew && self.terms.worth_entering(until, now))
            .then_some((push.stamp, until))
    }

    fn pause_before_poll(&mut self, place: Place, jitter: &mut fastrand::Rng) -> Duration {
        let mut pause = self.terms.heartbeat();
        if let Some(left) = place.holder_expires_in {
            pause = pause.min(left + Duration::from_millis(1));
        }
        if place.foreign_holder || self.token.mode == Mode::Polling {
            let moved_up = place.ahead < std::mem::replace(&mut self.ahead, place.ahead);
            self.fast_poll = if moved_up {
                FIRST_FAST_POLL
            } else {
                (self.fast_poll * 2).min(SLOWEST_FAST_POLL)
            };
            pause = pause
                .min(self.fast_poll * place.ahead.saturating_add(1) * jitter.u32(50..=100) / 100);
        }
        pause
    }
}

impl<W> Machine<W> {
    /// A grant for any other token is ignored. That token's release is under way, or its guard is
    /// alive and decides when to release.
    pub(in crate::lock) fn pushed(&mut self, push: Push, now: Time) {
        if let Phase::Asking(attempt) = &mut self.phase
            && attempt.token.serial == push.serial
        {
            attempt.push = Some(push);
            self.skipped = 0;
        }
        self.advance(now);
    }

    pub(super) fn advance_attempt(&mut self, now: Time) {
        self.withdraw_unwanted_attempt();
        self.begin_attempt(now);
        let Phase::Asking(attempt) = &self.phase else { return };
        let (queued, pushed) = (attempt.queued.is_some(), attempt.token.mode != Mode::Polling);
        if queued && !self.trying.is_empty() {
            self.dismiss_trying(u64::MAX, Verdict::Busy);
            return self.advance_attempt(now);
        }
        if attempt.in_flight.is_some() {
            return;
        }
        if let Some((stamp, until)) = attempt.final_grant(now) {
            let (token, terms) = (attempt.token, attempt.terms);
            let renew_at = now + RENEW_AFTER_PUSH.min(terms.heartbeat() / 2);
            return self.enter(token, terms, stamp, until, renew_at, now);
        }
        let due = now >= attempt.due || attempt.push.is_some();
        if (pushed && self.subscribe(now).is_none()) || !due {
            return;
        }
        let Phase::Asking(attempt) = &mut self.phase else { return };
        attempt.push = None;
        attempt.in_flight = Some((now, self.last_serial + 1));
        let request = Request { op: attempt.op, token: attempt.token, terms: attempt.terms };
        self.send(request, now);
    }

    fn withdraw_unwanted_attempt(&mut self) {
        let Phase::Asking(attempt) = &self.phase else { return };
        let suits_head =
            self.waiters.first_key_value().is_some_and(|(_, head)| head.terms == attempt.terms);
        let deaf = attempt.token.mode != Mode::Polling
            && matches!(self.subscription, Subscription::Settled(mode) if mode != attempt.token.mode);
        if attempt.in_flight.is_none() && (!suits_head || deaf) {
            if attempt.op == Op::Poll {
                self.actions.push_back(Action::Release(release(attempt.token, attempt.terms)));
            }
            self.phase = Phase::Idle;
        }
    }

    fn begin_attempt(&mut self, now: Time) {
        let (Phase::Idle, Some((ticket, head))) = (&self.phase, self.waiters.first_key_value())
        else {
            return;
        };
        let terms = head.terms;
        let queues = !self.trying.contains(ticket)
            && (self.contended || matches!(self.subscription, Subscription::Settled(_)));
        let (op, mode) = if queues {
            // Subscribing comes first and joining takes a free lock, so no release falls in between.
            let Some(mode) = self.subscribe(now) else { return };
            (Op::Join, if self.skipped < SKIPS_BEFORE_POLLING { mode } else { Mode::Polling })
        } else {
            (Op::Try, Mode::Polling)
        };
        self.phase = Phase::Asking(Attempt {
            token: Token { serial: self.next_serial(), mode },
            terms,
            op,
            due: now,
            in_flight: None,
            queued: None,
            has_waited: false,
            push: None,
            ahead: u32::MAX,
            fast_poll: FIRST_FAST_POLL,
        });
    }

    /// The subscription's mode, or nothing while it is being arranged.
    fn subscribe(&mut self, now: Time) -> Option<Mode> {
        match self.subscription {
            Subscription::Settled(mode) => return Some(mode),
            Subscription::Pending | Subscription::Doomed => {}
            Subscription::RetryAt(at) if now < at => {}
            Subscription::None | Subscription::RetryAt(_) => {
                self.subscription = Subscription::Pending;
                self.unanswered_since.get_or_insert(now);
                self.actions.push_back(Action::Subscribe);
            }
        }
        None
    }

    pub(super) fn attempt_answered(&mut self, answer: Answer, now: Time) {
        let Phase::Asking(attempt) = &mut self.phase else { return };
        let Some((sent, later_waiters)) = attempt.in_flight.take() else { return };
        let (token, terms, was_queued) = (attempt.token, attempt.terms, attempt.queued.take());
        if !matches!(answer, Answer::TooEarly { .. } | Answer::NotRun) {
            attempt.op = Op::Poll;
        }
        attempt.due = now;
        match answer {
            Answer::Owner { stamp } => {
                let until = valid_until(sent, terms.ttl);
                // A reply too slow to use is claimed again, and does not count as progress.
                if terms.worth_entering(until, now) {
                    self.unanswered_since = None;
                    self.enter(token, terms, stamp, until, sent + terms.ttl / 3, now);
                }
            }
            Answer::Queued(place) => {
                attempt.queued = Some((place.link, valid_until(sent, terms.queue_life())));
                attempt.has_waited = true;
                attempt.due = sent + attempt.pause_before_poll(place, &mut self.jitter);
                self.unanswered_since = None;
                self.contended = true;
            }
            Answer::Busy => {
                self.phase = Phase::Idle;
                self.unanswered_since = None;
                self.contended = true;
                self.dismiss_trying(later_waiters, Verdict::Busy);
            }
            Answer::Gone => {
                self.phase = Phase::Idle;
                if was_queued.is_some_and(|(_, until)| now < until) {
                    self.skipped = self.skipped.saturating_add(1);
                }
            }
            Answer::NotReplicated => {
                self.unanswered_since = None;
                self.dismiss_trying(later_waiters, Verdict::Failed);
            }
            Answer::TooEarly { until, restarted } => {
                attempt.due = until;
                self.unanswered_since = None;
                if restarted {
                    // Asked again meanwhile, so that those who only try are told why not.
                    attempt.due = until.min(now + RETRY_PAUSE);
                    self.dismiss_trying(u64::MAX, Verdict::Failed);
                }
            }
            Answer::NotRun | Answer::Unknown => {
                attempt.due = now + RETRY_PAUSE.min(terms.heartbeat())
            }
            Answer::Refused | Answer::Renewed | Answer::Released => self.dismiss_all(),
        }
    }
}
