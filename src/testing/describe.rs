//! What a call would send.

use crate::{client::Client, command::Batch, error::Result, exec::Flags, resp::arguments};
use bytes::Bytes;

/// One command as the client sees it, from [`describe`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Description {
    /// The name and the arguments.
    pub words: Vec<Bytes>,
    /// The arguments that route it, and that WATCH would watch.
    pub keys: Vec<Bytes>,
    /// Whether it counts as a write, and so is not sent again after a lost reply.
    pub writes: bool,
    /// Whether it waits on a connection of its own.
    pub blocks: bool,
}

/// The commands that a pipeline of this batch would send. It sends nothing, and needs no server.
///
/// ```
/// # fn main() -> redlatch::Result<()> {
/// let db = redlatch::Client::lazy("redis://localhost")?;
/// let sent = redlatch::testing::describe(&db, db.set("greeting", "hello").nx())?;
/// assert_eq!(sent[0].words, ["SET", "greeting", "hello", "NX"]);
/// # Ok(()) }
/// ```
///
/// # Errors
/// When the batch would be refused without being sent.
pub fn describe(client: &Client, batch: impl Batch) -> Result<Vec<Description>> {
    let plan = client.plan(batch)?;
    let steps = plan.steps.iter().enumerate().map(|(at, step)| Description {
        words: arguments(plan.wire_of(at)).map(Bytes::copy_from_slice).collect(),
        keys: plan.keys_of(at..at + 1).map(Bytes::copy_from_slice).collect(),
        writes: step.flags.contains(Flags::WRITES),
        blocks: step.flags.contains(Flags::BLOCKS),
    });
    Ok(steps.collect())
}
