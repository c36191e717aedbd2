//! How a plan and its outcome show in a span.

use super::{
    catalog::{Flags, name_of},
    plan::Plan,
};
use crate::{
    connection::Answer,
    error::{Error, Result},
    resp::Cursor,
    telemetry::Operation,
};

pub(super) fn operation(plan: &Plan, database: u32) -> Operation<'_> {
    let ours = Flags::OPENS | Flags::CLOSES | Flags::WATCHES;
    let own = plan.steps.iter().enumerate().filter(|(_, step)| !step.flags.intersects(ours));
    let mut names = own.map(|(step, _)| name_of(plan.wire_of(step)));
    let common = names.next().filter(|first| names.all(|name| name == *first));
    let batch: Option<&[u8]> = match plan.steps.first() {
        Some(first) if first.flags.contains(Flags::OPENS) => Some(b"MULTI"),
        _ => plan.listed.map(|_| &b"PIPELINE"[..]),
    };
    let words: Vec<&[u8]> = batch.into_iter().chain(common.as_deref()).collect();
    let script = plan.steps.first().filter(|_| batch.is_none()).and_then(|it| it.script.as_ref());
    Operation {
        name: String::from_utf8_lossy_owned(words.join(&b' ')),
        database,
        batch_size: plan.listed.filter(|size| *size > 1),
        script: script.map(|script| script.sha1.as_str()),
    }
}

/// The first error of the call, or of any command in it.
pub(super) fn failure(plan: &Plan, outcome: &Result<Answer>) -> Option<Error> {
    let answer = match outcome {
        Ok(answer) => Some(answer).filter(|answer| answer.has_errors)?,
        Err(error) => return Some(error.clone()),
    };
    let mut cursor = Cursor::over(&answer.frames);
    let mut frames = cursor.frames(plan.steps.len());
    plan.steps.iter().find_map(|step| {
        let mut results = match frames.next_reply() {
            Ok(reply) if step.flags.contains(Flags::CLOSES) => reply.items().ok()?,
            other => return other.err(),
        };
        (0..results.len()).find_map(|_| results.next_reply().err())
    })
}
