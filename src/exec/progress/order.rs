//! Keeps a retry from changing the order of the commands on one key.

use super::{Progress, State, Unit};
use crate::{
    error::{Error, Result},
    exec::catalog::Flags,
};
use std::collections::HashSet;

impl Progress<'_> {
    /// Gives up on each unit that a retry would put behind a later one on the same key. Returns
    /// whether anything is left to send.
    pub(in crate::exec) fn keep_order(&mut self) -> Result<bool> {
        let Some(first_open) = self.units.iter().position(Unit::is_open) else { return Ok(false) };
        let (mut written, mut read) = (Touched::default(), Touched::default());
        let plan = self.plan;
        // The copies of one command for each shard are in no order among themselves.
        let copy_of = |unit: &Unit| {
            let step = plan.steps.get(unit.steps.start);
            step.filter(|step| step.flags.contains(Flags::EVERYWHERE)).map(|step| step.index)
        };
        let are_copies = |a: &Unit, b: &Unit| copy_of(a).is_some() && copy_of(a) == copy_of(b);
        let units = self.units.get_mut(first_open..).unwrap_or_default();
        for copies in units.chunk_by_mut(are_copies).rev() {
            for unit in copies.iter_mut().filter(|unit| unit.is_open() && !unit.is_wait) {
                let flags = plan.flags_of(unit.steps.clone());
                let keys: Vec<_> = plan.keys_of(unit.steps.clone()).collect();
                let writes = flags.contains(Flags::WRITES);
                if written.overlaps(&keys, flags) || (writes && read.overlaps(&keys, flags)) {
                    if unit.state == State::Unanswered {
                        return Err(self.last_setback.clone().unwrap_or_else(Error::closed));
                    }
                    unit.state = State::GivenUp;
                }
            }
            for unit in copies.iter().filter(|unit| unit.state == State::Ran && !unit.is_wait) {
                let flags = plan.flags_of(unit.steps.clone());
                let touched = if flags.contains(Flags::WRITES) { &mut written } else { &mut read };
                touched.add(plan.keys_of(unit.steps.clone()), flags);
            }
        }
        Ok(self.units.iter().any(Unit::is_open))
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
