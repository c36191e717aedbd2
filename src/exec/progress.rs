//! How far a plan has got, and what may be sent again. No I/O: this is the retry policy.

use super::{
    catalog::Flags,
    part::{Item, Part},
    plan::Plan,
    refusal::Refusal,
};
use crate::{
    connection::Answer,
    error::{Error, ErrorKind, Result},
    node::Node,
    resp::{Buffer, error_line, frames},
    topology::{Slot, Table},
};
use std::{collections::HashSet, ops::Range, sync::Arc};

/// Steps that are routed and retried as one: a command, or a transaction.
struct Unit {
    steps: Range<usize>,
    slot: Option<Slot>,
    state: State,
    needs_body: bool,
    /// Where the next attempt goes, if that is not the slot's owner.
    ask: Option<Arc<Node>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Unanswered,
    Refused,
    Ran,
    /// Refused, and that is its result.
    GivenUp,
}

/// What one server is sent in one round.
pub(super) struct Share {
    pub(super) node: Arc<Node>,
    units: Vec<usize>,
    items: Vec<Item>,
}

impl Share {
    pub(super) fn part<'a>(&'a self, plan: &'a Plan) -> Part<'a> {
        Part { plan, items: &self.items }
    }
}

/// What the caller makes of a refusal.
pub(super) enum Verdict {
    Retry,
    AskAt(Arc<Node>),
    Final,
}

pub(super) struct Progress<'a> {
    plan: &'a Plan,
    units: Vec<Unit>,
    answers: Vec<Buffer>,
    /// For each step, which answer has its frame, and where.
    frames: Vec<(usize, Range<usize>)>,
    has_errors: bool,
    may_have_run: bool,
    last_setback: Option<Error>,
}

impl<'a> Progress<'a> {
    pub(super) fn new(plan: &'a Plan, table: &Table) -> Result<Self> {
        let (mut units, mut start, mut in_transaction, mut last_slot) =
            (Vec::new(), 0, false, None);
        for (step, flags) in plan.steps.iter().map(|step| step.flags).enumerate() {
            in_transaction =
                (in_transaction || flags.contains(Flags::OPENS)) && !flags.contains(Flags::CLOSES);
            if step + 1 == plan.steps.len() || !(plan.whole || in_transaction) {
                let steps = std::mem::replace(&mut start, step + 1)..step + 1;
                let slot = table
                    .common_slot(plan.keys_of(steps.clone()))
                    .map_err(|error| plan.blame(step, error))?;
                // A command without keys stays behind the one before it.
                last_slot = slot.or(last_slot);
                units.push(Unit {
                    steps,
                    slot: last_slot,
                    state: State::Unanswered,
                    needs_body: false,
                    ask: None,
                });
            }
        }
        let (answers, frames) = (Vec::new(), Vec::new());
        Ok(Self {
            plan,
            units,
            answers,
            frames,
            has_errors: false,
            may_have_run: false,
            last_setback: None,
        })
    }

    /// Groups what is still to do by server, keeping its order. `in_one` makes a single group.
    pub(super) fn shares(&mut self, table: &Table, in_one: bool) -> Vec<Share> {
        let mut shares: Vec<Share> = Vec::new();
        for (index, unit) in self.units.iter_mut().enumerate().filter(|(_, unit)| unit.is_open()) {
            let ask = unit.ask.take();
            let node = ask.as_ref().unwrap_or_else(|| table.primary(unit.slot));
            let known = shares.iter().position(|share| in_one || Arc::ptr_eq(&share.node, node));
            let position = known.unwrap_or_else(|| {
                shares.push(Share { node: Arc::clone(node), units: Vec::new(), items: Vec::new() });
                shares.len() - 1
            });
            let Some(share) = shares.get_mut(position) else { continue };
            share.units.push(index);
            // One ASKING covers one command, or one whole transaction.
            let mut in_transaction = false;
            for step in unit.steps.clone() {
                let flags = self.plan.flags_of(step..step + 1);
                let asking = ask.is_some() && !in_transaction;
                share.items.push(Item { step, flags, asking, needs_body: unit.needs_body });
                in_transaction = (in_transaction || flags.contains(Flags::OPENS))
                    && !flags.contains(Flags::CLOSES);
            }
            unit.state = State::Unanswered;
        }
        shares
    }

    /// Takes in a failed request. An error is final.
    pub(super) fn absorb_failure(&mut self, share: &Share, error: Error) -> Result<()> {
        let is_unrepeatable = |item: &Item| {
            item.flags.contains(Flags::ONCE)
                || item.flags & (Flags::WRITES | Flags::REPEATABLE) == Flags::WRITES
        };
        let written = error.may_have_run();
        self.may_have_run |= written && share.part(self.plan).writes();
        if error.kind() != ErrorKind::Connection
            || (written && share.items.iter().any(is_unrepeatable))
        {
            return Err(error);
        }
        self.last_setback = Some(error);
        Ok(())
    }

    pub(super) fn absorb(
        &mut self,
        share: &Share,
        answer: Answer,
        mut judge: impl FnMut(Refusal<'_>) -> Verdict,
    ) {
        self.frames.resize(self.plan.steps.len(), (0, 0..0));
        self.has_errors |= answer.has_errors;
        let (mut lengths, mut end) = (frames(&answer.frames).map(<[u8]>::len), 0);
        for item in &share.items {
            let start = end + if item.asking { lengths.next().unwrap_or(0) } else { 0 };
            end = start + lengths.next().unwrap_or(0);
            if let Some(frame) = self.frames.get_mut(item.step) {
                *frame = (self.answers.len(), start..end);
            }
        }
        drop(lengths);
        self.answers.push(answer.frames);

        let mut noted = false;
        for &index in &share.units {
            let Some(unit) = self.units.get(index) else { continue };
            let refused = answer.has_errors.then(|| self.refusal_of(unit)).flatten();
            let setback = refused.map(|(_, line)| line).filter(|_| !noted);
            let setback = setback.map(Error::from_server);
            noted |= setback.is_some();
            let needs_body = matches!(refused, Some((Refusal::NoScript, _)));
            let verdict = refused.map(|(refusal, _)| judge(refusal));
            let Some(unit) = self.units.get_mut(index) else { continue };
            unit.needs_body |= needs_body;
            (unit.state, unit.ask) = match verdict {
                None => (State::Ran, None),
                Some(Verdict::Final) => (State::GivenUp, None),
                Some(Verdict::Retry) => (State::Refused, None),
                Some(Verdict::AskAt(node)) => (State::Refused, Some(node)),
            };
            self.may_have_run |=
                unit.state == State::Ran && self.plan.writes_in(unit.steps.clone()) > 0;
            self.last_setback = setback.or(self.last_setback.take());
        }
    }

    fn frame(&self, step: usize) -> &[u8] {
        let found = self
            .frames
            .get(step)
            .and_then(|(answer, range)| self.answers.get(*answer)?.get(range.clone()));
        found.unwrap_or_default()
    }

    /// The unit's refusal and its text, if it is certain that sending the unit again does no harm.
    fn refusal_of(&self, unit: &Unit) -> Option<(Refusal<'_>, &[u8])> {
        let flags = |step: usize| self.plan.flags_of(step..step + 1);
        let refusal = |step: usize| {
            let line = error_line(self.frame(step))?;
            let has_source = self.plan.steps.get(step)?.script.is_some() && !unit.needs_body;
            let refusal = Refusal::of(line, flags(step))?;
            (refusal != Refusal::NoScript || has_source).then_some((refusal, line))
        };
        let first = unit.steps.clone().find_map(refusal)?;
        let (multi, exec) = (unit.steps.start, unit.steps.end - 1);
        // If MULTI itself failed, the commands behind it ran one by one.
        let aborted = flags(exec).contains(Flags::CLOSES)
            && error_line(self.frame(exec)).is_some()
            && error_line(self.frame(multi)).is_none();
        let is_harmless = |step: usize| {
            flags(step) & (Flags::WRITES | Flags::REPEATABLE) != Flags::WRITES
                || refusal(step).is_some()
        };
        (aborted || unit.steps.clone().all(is_harmless)).then_some(first)
    }

    /// Gives up on each unit that a retry would put behind a later one on the same key. Returns
    /// whether anything is left to send.
    pub(super) fn keep_order(&mut self) -> Result<bool> {
        let Some(first_open) = self.units.iter().position(Unit::is_open) else { return Ok(false) };
        let (mut written, mut read) = (Touched::default(), Touched::default());
        for unit in self.units.iter_mut().skip(first_open).rev() {
            let flags = self.plan.flags_of(unit.steps.clone());
            let keys = self.plan.keys_of(unit.steps.clone());
            let writes = flags.contains(Flags::WRITES);
            if unit.state == State::Ran {
                if writes { &mut written } else { &mut read }.add(keys, flags);
            } else if unit.is_open() {
                let keys: Vec<_> = keys.collect();
                if written.overlaps(&keys, flags) || (writes && read.overlaps(&keys, flags)) {
                    if unit.state == State::Unanswered {
                        return Err(self.last_setback.clone().unwrap_or_else(Error::closed));
                    }
                    unit.state = State::GivenUp;
                }
            }
        }
        Ok(self.units.iter().any(Unit::is_open))
    }

    /// The frames of all the steps, in order.
    pub(super) fn into_answer(self) -> Answer {
        let mut frames = Vec::with_capacity(self.answers.iter().map(|answer| answer.len()).sum());
        (0..self.frames.len()).for_each(|step| frames.extend_from_slice(self.frame(step)));
        Answer { frames: Buffer::Heap(frames), has_errors: self.has_errors }
    }

    /// The error of the whole call.
    pub(super) fn fail(&self, error: Error) -> Error {
        let error = match &self.last_setback {
            Some(cause)
                if error.kind() == ErrorKind::Timeout
                    && std::error::Error::source(&error).is_none() =>
            {
                error.because(cause.clone())
            }
            _ => error,
        };
        error.with_may_have_run(self.may_have_run)
    }
}

impl Unit {
    fn is_open(&self) -> bool {
        matches!(self.state, State::Unanswered | State::Refused)
    }
}

/// The keys that later commands have used.
#[derive(Default)]
struct Touched<'a> {
    keys: HashSet<&'a [u8]>,
    unknown: bool,
}

impl<'a> Touched<'a> {
    fn add(&mut self, keys: impl Iterator<Item = &'a [u8]>, flags: Flags) {
        self.keys.extend(keys);
        self.unknown |= flags.contains(Flags::UNKNOWN_KEYS);
    }

    fn overlaps(&self, keys: &[&[u8]], flags: Flags) -> bool {
        self.unknown
            || (flags.contains(Flags::UNKNOWN_KEYS) && !self.keys.is_empty())
            || keys.iter().any(|key| self.keys.contains(key))
    }
}
