//! Races that need an exact order of events.

use super::*;
use crate::{
    durable::LinkId,
    lock::protocol::{Place, Push},
};

const TERMS: Terms = Terms { ttl: Duration::from_secs(10), renew: true, turn: 64 };
const LINK: LinkId = LinkId(1);
const QUEUED: Answer =
    Answer::Queued(Place { link: LINK, holder_expires_in: None, foreign_holder: false, ahead: 0 });

const fn ms(millis: u64) -> Time {
    Duration::from_millis(millis)
}

type Subject = Machine<&'static str>;

impl Subject {
    #[track_caller]
    fn sends(&mut self, op: Op) -> Request {
        match self.next_action() {
            Some(Action::Send(request) | Action::Release(request)) if request.op == op => request,
            other => panic!("expected {op:?}, not {other:?}"),
        }
    }

    #[track_caller]
    fn does(&mut self, actions: &[Action<&'static str>]) {
        assert_eq!(std::iter::from_fn(|| self.next_action()).collect::<Vec<_>>(), actions);
    }
}

/// A waiter whose `join` was sent at time 0.
fn joining() -> (Subject, Ticket, Request) {
    let mut machine = Machine::new(0);
    let ticket = machine.enqueue(TERMS, true, "first", ms(0));
    let attempt = machine.sends(Op::Try);
    machine.answered(attempt, Answer::Busy, ms(0));
    machine.does(&[Action::Subscribe]);
    machine.subscribed(Ok(Mode::Plain), ms(0));
    let join = machine.sends(Op::Join);
    (machine, ticket, join)
}

/// A guard whose `try` was sent at time 0.
fn holding() -> (Subject, Ticket) {
    let mut machine = Machine::new(0);
    let ticket = machine.enqueue(TERMS, true, "first", ms(0));
    let attempt = machine.sends(Op::Try);
    machine.answered(attempt, Answer::Owner { stamp: 5 }, ms(0));
    machine.does(&[Action::Wake("first", Verdict::Offered)]);
    assert_eq!(machine.accept(ticket, ms(0)), Some((attempt.token, 5 * 64)));
    (machine, ticket)
}

fn grant(request: Request, final_on: Option<LinkId>) -> Push {
    Push { serial: request.token.serial, stamp: 5, final_on }
}

#[test]
fn a_pushed_grant_is_valid_only_as_long_as_the_place_in_the_queue_was() {
    let (mut machine, ticket, join) = joining();
    machine.answered(join, QUEUED, ms(1));
    machine.pushed(grant(join, Some(LINK)), ms(900));
    machine.does(&[Action::Wake("first", Verdict::Offered)]);
    assert_eq!(machine.valid_until(ticket, ms(900)), Some(ms(2700)));
}

#[test]
fn a_push_is_only_a_hint_when_late_or_on_another_link_or_with_replicas() {
    for (at, final_on) in [(1701, Some(LINK)), (2, Some(LinkId(2))), (2, None)] {
        let (mut machine, _, join) = joining();
        machine.answered(join, QUEUED, ms(1));
        machine.pushed(grant(join, final_on), ms(at));
        machine.does(&[Action::Send(Request { op: Op::Poll, ..join })]);
    }
}

#[test]
fn an_old_push_does_not_grant_a_waiter_that_has_queued_again() {
    let (mut machine, _, join) = joining();
    machine.answered(join, Answer::Gone, ms(1));
    let again = machine.sends(Op::Join);
    machine.answered(again, QUEUED, ms(2));
    machine.pushed(grant(join, Some(LINK)), ms(3));
    machine.does(&[]);
}

#[test]
fn a_cancel_waits_for_the_answer_to_its_own_request() {
    let (mut machine, ticket, join) = joining();
    machine.cancel(ticket, ms(1));
    machine.does(&[]);
    machine.answered(join, Answer::Owner { stamp: 5 }, ms(2));
    machine.does(&[Action::Release(release(join.token, TERMS))]);
}

#[test]
fn a_slow_renewal_does_not_revive_a_lost_guard() {
    let (mut machine, guard) = holding();
    machine.advance(ms(3400));
    let renewal = machine.sends(Op::Renew);
    machine.answered(renewal, Answer::Renewed, ms(9000));
    assert_eq!(machine.valid_until(guard, ms(9000)), None);
    machine.does(&[Action::Lost]);
    assert_eq!(machine.dropped(guard, true, ms(9001)), Some(release(renewal.token, TERMS)));
}

#[test]
fn a_renewal_counts_from_when_it_was_sent() {
    let (mut machine, guard) = holding();
    machine.advance(ms(3400));
    let renewal = machine.sends(Op::Renew);
    machine.answered(renewal, Answer::Renewed, ms(8000));
    assert_eq!(machine.valid_until(guard, ms(8000)), Some(ms(12_400)));
}

#[test]
fn a_turn_ends_after_its_guards_or_its_time_or_an_unsettled_write() {
    let (mut machine, mut guard) = holding();
    for pass in 1..64 {
        let next = machine.enqueue(TERMS, true, "next", ms(9));
        assert_eq!(machine.dropped(std::mem::replace(&mut guard, next), true, ms(9)), None);
        assert_eq!(machine.accept(guard, ms(9)).unwrap().1, 5 * 64 + pass);
    }
    machine.enqueue(TERMS, true, "next", ms(9));
    assert!(machine.dropped(guard, true, ms(9)).is_some());

    let other_terms = Terms { ttl: ms(500), ..TERMS };
    for (terms, settled, at) in [(TERMS, true, 10), (TERMS, false, 1), (other_terms, true, 1)] {
        let (mut machine, guard) = holding();
        machine.enqueue(terms, true, "next", ms(1));
        let release = machine.dropped(guard, settled, ms(at)).unwrap();
        assert_ne!(machine.sends(Op::Try).token, release.token);
    }
}

#[test]
fn busy_is_no_answer_for_a_try_that_began_after_the_request() {
    let mut machine = Machine::new(0);
    machine.enqueue(TERMS, false, "early", ms(0));
    let attempt = machine.sends(Op::Try);
    machine.enqueue(TERMS, false, "late", ms(1));
    machine.answered(attempt, Answer::Busy, ms(2));
    assert_eq!(machine.next_action(), Some(Action::Wake("early", Verdict::Busy)));
    machine.sends(Op::Try);
}

#[test]
fn a_waiter_whose_subscription_the_server_cannot_see_turns_to_polling() {
    let (mut machine, _, mut join) = joining();
    for second in 1..=3 {
        assert_eq!(join.token.mode, Mode::Plain);
        machine.answered(join, QUEUED, ms(second * 1000 - 1));
        machine.advance(ms(second * 1000));
        let poll = machine.sends(Op::Poll);
        machine.answered(poll, Answer::Gone, ms(second * 1000));
        join = machine.sends(Op::Join);
    }
    assert_eq!(join.token.mode, Mode::Polling);
}

/// How many guards a turn has if `early` waiters come before it and ever more after it.
fn length_of_turn(early: usize, is_contended: bool) -> u64 {
    let (mut machine, mut holder, join) = joining();
    let mut line: VecDeque<_> =
        (1..early).map(|_| machine.enqueue(TERMS, true, "early", ms(0))).collect();
    if is_contended {
        machine.answered(join, QUEUED, ms(0));
        machine.pushed(grant(join, Some(LINK)), ms(0));
    } else {
        machine.answered(join, Answer::Owner { stamp: 5 }, ms(0));
    }
    let ends = |_: &u64| {
        machine.accept(holder, ms(0)).unwrap();
        line.push_back(machine.enqueue(TERMS, true, "late", ms(0)));
        let guard = std::mem::replace(&mut holder, line.pop_front().unwrap());
        machine.dropped(guard, true, ms(0)).is_some()
    };
    (1..100).find(ends).unwrap()
}

#[test]
fn latecomers_do_not_prolong_a_turn_that_other_processes_wait_for() {
    assert_eq!([2, 30, 70].map(|early| length_of_turn(early, true)), [16, 30, 64]);
    assert_eq!(length_of_turn(2, false), 64);
}
