//! Ties a commit in a Cluster to the keys that it watched and does not write.
//!
//! A node judges a transaction by the keys in it. Without those keys it would run one that has none
//! on any node, and would not notice that a watched key which it lacks has since been created on the
//! node to which the slot is moving.

use crate::{
    connection::Answer,
    error::Result,
    exec::{Command, Plan, PlanBuilder, spec},
    resp::{Buffer, error_line, frames},
};
use bytes::Bytes;
use std::collections::HashSet;

/// The transaction with an EXISTS of those keys behind its MULTI, or `None` if there are none.
pub(super) fn add(writes: &Plan, watched: &HashSet<Bytes>) -> Result<Option<Plan>> {
    let written: HashSet<_> = writes.keys().collect();
    let mut unwritten = watched.iter().filter(|key| !written.contains(&key[..])).peekable();
    if unwritten.peek().is_none() {
        return Ok(None);
    }
    let mut exists = Command::new(spec!("EXISTS"));
    unwritten.fold(&mut exists, Command::key).finish()?;
    let mut builder = PlanBuilder::default();
    builder.copy(writes, 0);
    builder.push_own(&exists);
    (1..writes.steps.len()).for_each(|step| builder.copy(writes, step));
    builder.build().map(Some)
}

/// The answer that the transaction would have had without it.
pub(super) fn remove(answer: &Answer) -> Answer {
    let replies: Vec<_> = frames(&answer.frames).collect();
    let [multi, queued, others @ .., exec] = &replies[..] else {
        return Answer { frames: answer.frames.clone(), ..*answer };
    };
    let mut out = [multi, &others.concat()[..]].concat();
    match exec.strip_prefix(format!("*{}\r\n", others.len() + 1).as_bytes()) {
        Some(results) => {
            out.extend_from_slice(format!("*{}\r\n", others.len()).as_bytes());
            frames(results).skip(1).for_each(|result| out.extend_from_slice(result));
        }
        // If the EXISTS was refused, that is why the transaction was.
        None => out.extend_from_slice(if error_line(queued).is_some() { queued } else { exec }),
    }
    Answer { frames: Buffer::Heap(out), ..*answer }
}
