//! Having the lock: renewing it, passing it between local waiters, losing it and giving it up.

use std::time::Duration;

use super::{Action, Machine, Phase, RETRY_PAUSE, Ticket, Verdict, release};
use crate::{
    durable::Time,
    lock::protocol::{Answer, FENCES_PER_STAMP, Op, Request, Terms, Token, valid_until},
};

/// After this long a process stops passing the lock between its own tasks, and queues again.
const LONGEST_TURN: Duration = Duration::from_millis(10);

/// Where processes compete, a turn of this many guards serves no waiter that came after it began.
const SHORT_TURN: u64 = 16;

/// One turn: a grant of the server, and the guards that share it one after the other.
#[derive(Debug)]
pub(super) struct Hold {
    pub(super) token: Token,
    terms: Terms,
    stamp: u64,
    began: Time,
    passes: u64,
    /// The last waiter that came before the turn, if the process had to queue for it.
    last_in_line: Option<Ticket>,
    holder: Ticket,
    /// Only an accepted guard is renewed, so that a parked future cannot hold the lock for ever.
    accepted: bool,
    valid_until: Time,
    renew_at: Time,
    renewal_sent: Option<Time>,
}

impl Hold {
    pub(super) fn next_timer(&self, now: Time) -> Time {
        let renews = self.terms.renew && self.renewal_sent.is_none() && self.renew_at > now;
        if renews { self.renew_at.min(self.valid_until) } else { self.valid_until }
    }

    /// A server that restarted has forgotten us, and the sooner the guard hears of it the better.
    pub(super) fn check_now(&mut self, now: Time) {
        self.renew_at = now;
    }

    fn may_pass(&self, to: Ticket, now: Time) -> bool {
        self.terms.renew
            && (self.passes + 1 < SHORT_TURN || self.last_in_line.is_none_or(|last| to <= last))
            && self.passes + 1 < self.terms.turn.min(FENCES_PER_STAMP)
            && now < self.began + LONGEST_TURN
            && self.terms.worth_entering(self.valid_until, now)
    }
}

impl<W> Machine<W> {
    /// Turns an offer into a guard, and gives its token and fence. An offer that has lapsed gives
    /// nothing, and the caller queues again.
    pub(in crate::lock) fn accept(&mut self, ticket: Ticket, now: Time) -> Option<(Token, u64)> {
        self.expire(now);
        let guard = match &mut self.phase {
            Phase::Held(hold) if hold.holder == ticket => {
                hold.accepted = true;
                Some((
                    hold.token,
                    hold.stamp.saturating_mul(FENCES_PER_STAMP).saturating_add(hold.passes),
                ))
            }
            _ => None,
        };
        self.advance(now);
        guard
    }

    /// Until when the guard is valid. Once this has given nothing, it always will.
    pub(in crate::lock) fn valid_until(&self, guard: Ticket, now: Time) -> Option<Time> {
        match &self.phase {
            Phase::Held(hold) if hold.holder == guard && now < hold.valid_until => {
                Some(hold.valid_until)
            }
            _ => None,
        }
    }

    /// The guard is dropped. It is `settled` if none of its writes can still reach the server.
    ///
    /// Unless the lock passes to a local waiter, this returns the release. The caller sends it after
    /// the guard's writes have settled, and otherwise ahead of the next actions.
    pub(in crate::lock) fn dropped(
        &mut self,
        guard: Ticket,
        settled: bool,
        now: Time,
    ) -> Option<Request> {
        let release = self.give_up(guard, settled, now);
        self.advance(now);
        release
    }

    /// A commit has shown that the guard can no longer be trusted.
    pub(in crate::lock) fn disown(&mut self, guard: Ticket, now: Time) {
        if self.valid_until(guard, now).is_some() {
            self.lose();
        }
        self.advance(now);
    }

    pub(super) fn enter(
        &mut self,
        token: Token,
        terms: Terms,
        stamp: u64,
        until: Time,
        renew_at: Time,
        now: Time,
    ) {
        // Without a waiter on these terms, the attempt is withdrawn next.
        let Some(holder) = self.offer(terms) else { return };
        let has_waited = matches!(&self.phase, Phase::Asking(attempt) if attempt.has_waited);
        self.phase = Phase::Held(Hold {
            token,
            terms,
            stamp,
            began: now,
            passes: 0,
            last_in_line: has_waited.then_some(Ticket(self.last_serial)),
            holder,
            accepted: false,
            valid_until: until,
            renew_at,
            renewal_sent: None,
        });
    }

    fn offer(&mut self, terms: Terms) -> Option<Ticket> {
        let (ticket, head) =
            self.waiters.first_entry().filter(|head| head.get().terms == terms)?.remove_entry();
        self.trying.remove(&ticket);
        self.actions.push_back(Action::Wake(head.waker, Verdict::Offered));
        Some(ticket)
    }

    pub(super) fn give_up(&mut self, guard: Ticket, settled: bool, now: Time) -> Option<Request> {
        self.expire(now);
        let (token, terms, may_pass) = match &self.phase {
            Phase::Held(hold) if hold.holder == guard => {
                let next = self.waiters.keys().next().filter(|_| settled);
                (hold.token, hold.terms, next.is_some_and(|&next| hold.may_pass(next, now)))
            }
            _ => return self.lost.remove(&guard),
        };
        if may_pass
            && let Some(next) = self.offer(terms)
            && let Phase::Held(hold) = &mut self.phase
        {
            hold.holder = next;
            hold.accepted = false;
            hold.passes += 1;
            return None;
        }
        self.phase = Phase::Idle;
        Some(release(token, terms))
    }

    pub(super) fn advance_hold(&mut self, now: Time) {
        let Phase::Held(hold) = &mut self.phase else { return };
        if hold.terms.renew && hold.accepted && hold.renewal_sent.is_none() && now >= hold.renew_at
        {
            hold.renewal_sent = Some(now);
            hold.renew_at = now + hold.terms.ttl / 3;
            let request = Request { op: Op::Renew, token: hold.token, terms: hold.terms };
            self.send(request, now);
        }
        self.dismiss_trying(u64::MAX, Verdict::Busy);
    }

    pub(super) fn renewal_answered(&mut self, answer: Answer, now: Time) {
        let Phase::Held(hold) = &mut self.phase else { return };
        let Some(sent) = hold.renewal_sent.take() else { return };
        match answer {
            Answer::Renewed => {
                hold.valid_until = hold.valid_until.max(valid_until(sent, hold.terms.ttl));
                self.unanswered_since = None;
            }
            Answer::Gone => self.lose(),
            _ => {
                hold.renew_at = now + RETRY_PAUSE.min(hold.terms.ttl / 10);
                if answer == Answer::NotReplicated {
                    self.unanswered_since = None;
                }
            }
        }
    }

    pub(super) fn expire(&mut self, now: Time) {
        if matches!(&self.phase, Phase::Held(hold) if now >= hold.valid_until) {
            self.lose();
        }
    }

    pub(super) fn lose(&mut self) {
        let Phase::Held(hold) = &self.phase else { return };
        let release = release(hold.token, hold.terms);
        if hold.accepted {
            // Its task may still be at work, so what is left of the lease goes on keeping others out.
            self.lost.insert(hold.holder, release);
            self.actions.push_back(Action::Lost);
        } else {
            self.actions.push_back(Action::Release(release));
        }
        self.phase = Phase::Idle;
    }
}
