//! A stream, whose consumer group must get to every entry.

use crate::{
    comes_true,
    evidence::Loss,
    journal::{Journal, id_of},
    ms,
    round::Round,
    step::Step,
};
use futures::TryStreamExt;
use std::{
    cell::{Cell, RefCell},
    collections::HashSet,
};
use tokio::time::timeout;

pub async fn run(round: &Round<'_>) {
    let journal = Journal::new(round.key(2, "stream"), Loss::UnreplicatedWrites);
    let (handled, is_audited) = (RefCell::new(HashSet::new()), Cell::new(false));

    let produce = async |step: Step<'_>| {
        let (call, answer) = step.call(step.db.xadd(&journal.key, ("id", step.id))).await;
        journal.note(call, None);
        answer.map(drop)
    };
    // One step is the life of one consumer, which ends with entries in hand.
    let consume = async |step: Step<'_>| {
        let options = step.db.consumer(&journal.key, "group").claim_after(ms(300)).batch_size(4);
        let mut jobs = step.attempt(options.start()).await?;
        let mut outcome = None;
        while !is_audited.get() && (round.is_calm() || !step.one_in(30)) {
            let next = async { timeout(ms(100), jobs.try_next()).await.unwrap_or(Ok(None)) };
            let Some(job) = step.attempt(next).await.flatten() else { continue };
            if round.is_calm() || !step.one_in(10) {
                handled.borrow_mut().insert(job.field::<u64>("id").unwrap().unwrap());
                outcome = step.attempt(job.ack()).await.or(outcome);
            }
        }
        outcome.or(is_audited.get().then_some(()))
    };
    let audit = async {
        round.repeat("stream entry", produce).await;
        let entries = round.admin().xrange::<(String, String)>(&journal.key, ..).await.unwrap();
        let ids = Vec::from_iter(entries.into_iter().map(|entry| entry.fields.1));
        journal.check(round, &ids);
        let left =
            || Vec::from_iter(ids.iter().filter(|id| !handled.borrow().contains(&id_of(id))));
        if !comes_true(async || left().is_empty()).await {
            round.evidence.report(format!("no consumer got {:?} of {}", left(), journal.key));
        }
        is_audited.set(true);
    };
    tokio::join!(audit, round.repeat_until("consumer", || is_audited.get(), consume));
}
