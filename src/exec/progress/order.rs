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
        for unit in self.units.iter_mut().skip(first_open).rev().filter(|unit| !unit.is_wait) {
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
