//! A list to which every write appends its id, and the calls that tried to.

use crate::{
    evidence::Loss,
    round::Round,
    step::{Call, Fate, Step},
};
use redlatch::Result;
use std::{cell::RefCell, collections::HashMap};

pub struct Journal {
    pub key: String,
    /// What it takes for an answered write to go missing.
    survives_all_but: Loss,
    /// Each with the length of the list that it was told.
    calls: RefCell<Vec<(Call, Option<u64>)>>,
}

/// Text of any length that only this id gives.
pub fn filler(id: u64, bytes: usize) -> String {
    let unit = format!("{id}\r\n");
    unit.repeat(bytes / unit.len())
}

/// The id that an entry, a message or an element starts with.
pub fn id_of(entry: &str) -> u64 {
    entry.split(' ').next().and_then(|id| id.parse().ok()).unwrap_or(0)
}

/// An id with padding, which [`is_intact`] checks.
pub fn padded(id: u64, bytes: usize) -> String {
    format!("{id} {}", filler(id, bytes))
}

pub fn is_intact(entry: &str) -> bool {
    entry.split_once(' ').is_some_and(|(_, padding)| entry == padded(id_of(entry), padding.len()))
}

impl Journal {
    pub fn new(key: String, survives_all_but: Loss) -> Journal {
        Journal { key, survives_all_but, calls: RefCell::default() }
    }

    /// Makes a call that appends the step's id and gives the list's new length.
    pub async fn append(
        &self,
        step: &Step<'_>,
        call: impl IntoFuture<Output = Result<u64>>,
    ) -> Option<()> {
        let (call, length) = step.call(call).await;
        self.note(call, length);
        length.map(drop)
    }

    pub fn note(&self, call: Call, length: Option<u64>) {
        self.calls.borrow_mut().push((call, length));
    }

    /// Reads the list, [`check`](Self::check)s it and returns it.
    pub async fn audit(&self, round: &Round<'_>) -> Vec<String> {
        let entries = round.admin().lrange(&self.key, 0, -1).await.unwrap();
        self.check(round, &entries);
        entries
    }

    /// An answered write is there once and where it was told, an unrun one is not, and none is twice.
    pub fn check(&self, round: &Round<'_>, entries: &[String]) {
        let (key, evidence) = (&self.key, &round.evidence);
        let mut places: HashMap<u64, Vec<u64>> = HashMap::new();
        for (place, entry) in (1..).zip(entries) {
            places.entry(id_of(entry)).or_default().push(place);
        }
        for (call, length) in self.calls.take() {
            match (call.fate, &places.remove(&call.id).unwrap_or_default()[..]) {
                (_, [_, _, ..]) => evidence.report(format!("{call} ran twice on {key}")),
                (Fate::Unrun, [_]) => evidence.report(format!("{call} has run on {key}")),
                (Fate::Answered, []) => {
                    let what = format!("{call} is missing from {key}");
                    evidence.report_unless(self.survives_all_but, call.span, what);
                }
                (_, &[place]) if length.is_some_and(|length| length != place) => {
                    evidence.report(format!("{call} was told {length:?}, but is {place} in {key}"));
                }
                _ => {}
            }
        }
        if !places.is_empty() {
            evidence.report(format!("nobody wrote {:?} to {key}", places.keys()));
        }
    }
}

/// For entries whose second word is the length that their writer had read: none came in between.
pub fn check_no_update_is_lost(round: &Round<'_>, key: &str, entries: &[String]) {
    for (length, entry) in entries.iter().enumerate() {
        if entry.split(' ').nth(1) != Some(&length.to_string()) {
            round.evidence.report(format!("a lost update: {entry:?} follows {length} in {key}"));
        }
    }
}
