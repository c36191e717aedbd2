//! Counts what a run did, so that one which did nothing cannot pass.

use crate::{network::Fault, outages::Outage, step::Fate};
use std::{
    cell::RefCell,
    collections::BTreeMap,
    fmt::{self, Debug},
};

type Counts = RefCell<BTreeMap<String, u64>>;

#[derive(Default)]
pub struct Tally {
    /// By feature, the steps that succeeded amid faults.
    steps: Counts,
    calls: Counts,
    faults: Counts,
    excused: Counts,
}

impl Tally {
    pub fn stepped(&self, feature: &str, has_succeeded: bool) {
        add(&self.steps, feature.into(), has_succeeded.into());
    }

    pub fn called(&self, fate: Fate) {
        add(&self.calls, format!("{fate:?}"), 1);
    }

    pub fn injected(&self, fault: impl Debug) {
        add(&self.faults, format!("{fault:?}"), 1);
    }

    pub fn injections(&self, fault: impl Debug) -> u64 {
        self.faults.borrow().get(&format!("{fault:?}")).copied().unwrap_or(0)
    }

    pub fn excused(&self, loss: impl Debug) {
        add(&self.excused, format!("{loss:?}"), 1);
    }

    /// The features that have never succeeded amid faults, and the fates and faults that never came.
    pub fn lacking(&self, outages: &[Outage]) -> Vec<String> {
        let fates = [Fate::Answered, Fate::Unrun, Fate::MayHaveRun, Fate::Dropped];
        fates.iter().for_each(|fate| add(&self.calls, format!("{fate:?}"), 0));
        Fault::ALL.iter().for_each(|fault| add(&self.faults, format!("{fault:?}"), 0));
        outages.iter().for_each(|outage| add(&self.faults, format!("{outage:?}"), 0));
        let counts = [&self.steps, &self.calls, &self.faults].map(|counts| counts.borrow().clone());
        counts
            .into_iter()
            .flatten()
            .filter(|(_, count)| *count == 0)
            .map(|(name, _)| name)
            .collect()
    }
}

fn add(counts: &Counts, name: String, more: u64) {
    *counts.borrow_mut().entry(name).or_default() += more;
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { steps, calls, faults, excused } = self;
        let rows =
            [("calls", calls), ("steps", steps), ("faults", faults), ("server losses", excused)];
        rows.into_iter().try_for_each(|(title, counts)| {
            let total: u64 = counts.borrow().values().sum();
            writeln!(f, "  {total} {title}: {:?}", counts.borrow())
        })
    }
}
