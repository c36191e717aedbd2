//! How far a plan has got, and what may be sent again. No I/O: this is the retry policy.

mod order;
mod sharing;

pub(super) use sharing::Share;

use super::{catalog::Flags, merge::Merge, part::Item, plan::Plan, refusal::Refusal};
use crate::{
    connection::Answer,
    error::{Error, ErrorKind, Result},
    node::Node,
    resp::{Buffer, error_line, frames},
    topology::Slot,
};
use std::{ops::Range, sync::Arc};

/// Steps that are routed and retried as one: a command, or a transaction.
struct Unit {
    steps: Range<usize>,
    slot: Option<Slot>,
    state: State,
    needs_body: bool,
    /// Has had a setback, and so is not given to a replica.
    needs_primary: bool,
    /// Its slot has been seen on the move.
    is_migrating: bool,
    /// A WAIT or WAITAOF, which is sent behind the writes before it however often they are.
    is_wait: bool,
    /// For a wait: its frame speaks of writes that ran.
    is_about_writes: bool,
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

/// What the caller makes of a refusal.
pub(super) enum Verdict {
    /// To the same server, with the script's source.
    SendBody,
    /// After a pause.
    Retry {
        is_migrating: bool,
    },
    /// At once, to the owner of this slot.
    Follow(Slot),
    AskAt(Arc<Node>),
    Final,
}

pub(super) struct Progress<'a> {
    pub(super) plan: &'a Plan,
    units: Vec<Unit>,
    answers: Vec<Buffer>,
    /// For each step, which answer has its frame, and where.
    frames: Vec<Place>,
    has_errors: bool,
    may_have_run: bool,
    last_setback: Option<Error>,
    /// In this round some unit has run.
    pub(super) has_advanced: bool,
    /// In this round some server was away, or said "not now".
    pub(super) must_pause: bool,
}

type Place = (usize, Range<usize>);

impl<'a> Progress<'a> {
    /// `slot_of` places a run of steps.
    pub(super) fn new(
        plan: &'a Plan,
        slot_of: impl Fn(Range<usize>) -> Result<Option<Slot>>,
    ) -> Result<Self> {
        let mut units = Vec::with_capacity(if plan.whole { 1 } else { plan.steps.len() });
        let (mut start, mut in_transaction, mut last_slot) = (0, false, None);
        for (step, flags) in plan.steps.iter().map(|step| step.flags).enumerate() {
            in_transaction = flags.within_transaction(in_transaction);
            if step + 1 == plan.steps.len() || !(plan.whole || in_transaction) {
                let steps = std::mem::replace(&mut start, step + 1)..step + 1;
                let slot = slot_of(steps.clone()).map_err(|error| plan.blame(step, error))?;
                // A command without keys stays behind the one before it.
                last_slot = slot.or(last_slot);
                units.push(Unit {
                    is_wait: steps.len() == 1 && flags.contains(Flags::WAITS),
                    steps,
                    slot: last_slot,
                    state: State::Unanswered,
                    needs_body: false,
                    needs_primary: false,
                    is_migrating: false,
                    is_about_writes: false,
                    ask: None,
                });
            }
        }
        Ok(Self {
            plan,
            units,
            answers: Vec::new(),
            frames: Vec::new(),
            has_errors: false,
            may_have_run: false,
            last_setback: None,
            has_advanced: false,
            must_pause: false,
        })
    }

    /// Whether starting the plan over would repeat nothing.
    pub(super) fn is_untouched(&self) -> bool {
        !self.may_have_run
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
        for &index in &share.units {
            let Some(unit) = self.units.get_mut(index) else { continue };
            (unit.needs_primary, unit.ask) = (true, None);
        }
        (self.last_setback, self.must_pause) = (Some(error), true);
        Ok(())
    }

    pub(super) fn absorb(
        &mut self,
        share: &Share,
        answer: Answer,
        mut judge: impl FnMut(Refusal<'_>) -> Verdict,
    ) {
        let has_errors = answer.has_errors;
        let mut earlier_waits = self.file(share, answer).into_iter();
        let (mut noted, mut has_written) = (false, false);
        for &index in &share.units {
            let Some(unit) = self.units.get(index) else { continue };
            if unit.is_wait {
                self.absorb_wait(index, earlier_waits.next().unwrap_or_default(), has_written);
                continue;
            }
            let refused = has_errors.then(|| self.refusal_of(unit)).flatten();
            let setback = refused.filter(|_| !noted).map(|(_, line)| Error::from_server(line));
            let verdict = refused.map(|(refusal, _)| judge(refusal));
            if setback.is_some() {
                (self.last_setback, noted) = (setback, true);
            }
            let Some(unit) = self.units.get_mut(index) else { continue };
            match verdict {
                None => {
                    (unit.state, self.has_advanced) = (State::Ran, true);
                    has_written = has_written || self.plan.writes_in(unit.steps.clone()) > 0;
                }
                Some(verdict) => {
                    self.must_pause |= matches!(verdict, Verdict::Retry { .. });
                    unit.obey(verdict);
                }
            }
        }
        self.may_have_run |= has_written;
    }

    /// Notes where each step's frame is. Returns where those of the waits were before.
    fn file(&mut self, share: &Share, answer: Answer) -> Vec<Place> {
        self.frames.resize(self.plan.steps.len(), Place::default());
        self.has_errors |= answer.has_errors;
        let (mut lengths, mut end) = (frames(&answer.frames).map(<[u8]>::len), 0);
        let mut earlier_waits = Vec::new();
        for item in &share.items {
            let start = end + if item.asking { lengths.next().unwrap_or(0) } else { 0 };
            end = start + lengths.next().unwrap_or(0);
            let Some(place) = self.frames.get_mut(item.step) else { continue };
            let earlier = std::mem::replace(place, (self.answers.len(), start..end));
            if item.flags.contains(Flags::WAITS) {
                earlier_waits.push(earlier);
            }
        }
        drop(lengths);
        self.answers.push(answer.frames);
        earlier_waits
    }

    /// A wait's result is the least that any server which ran writes has answered.
    fn absorb_wait(&mut self, index: usize, earlier: Place, is_about_writes: bool) {
        let Some(unit) = self.units.get_mut(index) else { return };
        let (step, was_about_writes) = (unit.steps.start, unit.is_about_writes);
        (unit.state, unit.is_about_writes) = (State::Ran, was_about_writes || is_about_writes);
        let place = match (was_about_writes, is_about_writes) {
            (false, _) => return,
            (true, false) => earlier,
            (true, true) => {
                let mut least = Vec::new();
                Merge::Least.write(&[self.at(&earlier), self.frame(step)], false, &mut least);
                let place = (self.answers.len(), 0..least.len());
                self.answers.push(Buffer::Heap(least));
                place
            }
        };
        self.frames.get_mut(step).into_iter().for_each(|frame| *frame = place.clone());
    }

    #[inline]
    fn at(&self, (answer, range): &Place) -> &[u8] {
        self.answers.get(*answer).and_then(|answer| answer.get(range.clone())).unwrap_or_default()
    }

    fn frame(&self, step: usize) -> &[u8] {
        self.frames.get(step).map_or(&[], |place| self.at(place))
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
                if matches!(error.kind(), ErrorKind::Timeout | ErrorKind::Conflict)
                    && !error.has_cause() =>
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

    fn obey(&mut self, verdict: Verdict) {
        self.state = State::Refused;
        self.needs_primary |= !matches!(verdict, Verdict::SendBody);
        match verdict {
            Verdict::SendBody => self.needs_body = true,
            Verdict::Retry { is_migrating } => (self.is_migrating, self.ask) = (is_migrating, None),
            Verdict::Follow(slot) => {
                (self.slot, self.is_migrating, self.ask) = (Some(slot), false, None);
            }
            Verdict::AskAt(node) => (self.is_migrating, self.ask) = (true, Some(node)),
            Verdict::Final => self.state = State::GivenUp,
        }
    }
}
