//! Optimistic transactions.

mod attempt;
mod turns;

pub(crate) use turns::Turns;

use crate::{
    command::{self, Batch, Cmd, decode_answer},
    error::{Error, ErrorKind, Result},
    exec::{Flags, Handle, Plan},
};
use attempt::Attempt;
use bytes::Bytes;
use std::{fmt, sync::Arc};
use tokio::time::{Instant, sleep_until, timeout_at};

/// An optimistic transaction, from [`Client::watch`](crate::Client::watch).
///
/// An attempt runs from the first [`read`](Self::read) to [`commit`](Self::commit), on a connection
/// that nobody else uses. Dropping it before the commit writes nothing.
///
/// ```
/// use redlatch::{Client, Commit, Result};
///
/// async fn double_the_leader(db: &Client) -> Result<()> {
///     let mut tx = db.watch();
///     loop {
///         let Some(leader) = tx.read(db.get::<String>("{game}:leader")).await? else { return Ok(()) };
///         let score: i64 = tx.read(db.get(&leader)).await?.unwrap_or(0);
///         if let Commit::Done(()) = tx.commit(db.set(&leader, score * 2)).await? {
///             return Ok(());
///         }
///     }
/// }
/// ```
pub struct Watch {
    handle: Handle,
    turns: Arc<Turns>,
    attempt: Option<Attempt>,
    /// From the first read until a commit is done or the deadline passes.
    tries: Option<Tries>,
}

struct Tries {
    started: Instant,
    deadline: Instant,
    conflicts: u32,
    /// The keys that the last attempt both watched and meant to write.
    contested: Vec<Bytes>,
}

/// What became of [`Watch::commit`].
#[must_use]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Commit<T> {
    /// The batch was applied, with these results.
    Done(T),
    /// Nothing was written: a key changed, or the connection broke before EXEC was sent. The next
    /// `read` starts a new attempt, after any back-off, or fails with [`ErrorKind::Conflict`] at the
    /// deadline.
    Retry,
}

impl Watch {
    pub(crate) fn new(handle: &Handle, turns: &Arc<Turns>) -> Self {
        let handle =
            Handle { timeout: handle.timeout, ..Handle::default_view(Arc::clone(&handle.core)) };
        Self { handle, turns: Arc::clone(turns), attempt: None, tries: None }
    }

    /// Watches every key of the batch and runs it, in one round trip.
    ///
    /// Writes are refused, and so are commands whose keys cannot all be watched. The values count only
    /// once `commit` says `Done`. If the future is dropped, the attempt can go on.
    pub fn read<B: Batch>(&mut self, batch: B) -> Cmd<'_, B::Output> {
        let encoded = command::encode(&self.handle, batch);
        Cmd::custom(async move {
            let (reads, decoder) = encoded?;
            self.handle.ensure_open()?;
            reads.forbid(Flags::WRITES, "Watch::read takes only reads; pass writes to commit")?;
            reads.forbid(
                Flags::OPENS | Flags::BLOCKS,
                "Watch::read takes no transaction or blocking command",
            )?;
            reads.forbid(
                Flags::UNKNOWN_KEYS,
                "not all of its keys can be watched; mark a raw command's with key()",
            )?;
            let attempt = match self.attempt.take() {
                Some(attempt) => attempt,
                None => self.begin(&reads).await?,
            };
            let answer = self.attempt.insert(attempt).read(&self.handle, &reads).await?;
            decode_answer(&decoder, &reads, &answer)
        })
    }

    /// MULTI, the batch, EXEC, which ends the attempt. An empty batch only checks that the reads were
    /// one consistent snapshot.
    ///
    /// It is refused if this attempt has watched no key. If the future is dropped, the batch is applied
    /// whole or not at all.
    pub fn commit<B: Batch>(&mut self, batch: B) -> Cmd<'_, Commit<B::Output>> {
        let encoded = command::encode_transaction(&self.handle, batch);
        Cmd::custom(async move {
            let (writes, decoder) = encoded?;
            self.handle.ensure_open()?;
            let Some(attempt) = self.attempt.take().filter(Attempt::has_watched) else {
                return Err(Error::usage(
                    "commit needs a read of at least one key in the same attempt",
                ));
            };
            let (tries, contested) = (self.tries.take(), attempt.watched_among(writes.keys()));
            let results = match attempt.commit(&self.handle, &writes, &contested).await? {
                Some(answer) => decode_answer(&decoder, &writes, &answer)?,
                None => None,
            };
            if results.is_none() {
                self.tries = tries.map(|tries| Tries {
                    conflicts: tries.conflicts.saturating_add(1),
                    contested,
                    ..tries
                });
            }
            Ok(results.map_or(Commit::Retry, Commit::Done))
        })
    }

    /// Waits for this attempt's turn and any back-off.
    async fn begin(&mut self, reads: &Plan) -> Result<Attempt> {
        let fresh = || Tries {
            started: Instant::now(),
            deadline: self.handle.deadline(),
            conflicts: 0,
            contested: Vec::new(),
        };
        let Tries { started, deadline, conflicts, contested } =
            &*self.tries.get_or_insert_with(fresh);
        let keys = reads.keys().chain(contested.iter().map(|key| &key[..]));
        let waited = async {
            let (grant, pause) = self.turns.wait(keys, *started, *conflicts).await;
            if !pause.is_zero() {
                sleep_until(Instant::now() + pause).await;
            }
            grant
        };
        match timeout_at(*deadline, waited).await {
            Ok(grant) if *conflicts == 0 || Instant::now() < *deadline => {
                Ok(Attempt::new(&self.turns, grant))
            }
            _ => {
                let message = format!(
                    "other writers kept changing the watched keys: gave up after {conflicts} attempts"
                );
                self.tries = None;
                Err(Error::new(ErrorKind::Conflict, message))
            }
        }
    }

    /// Whether the reads so far need no EXEC to vouch for them.
    pub(crate) fn is_snapshot(&self) -> bool {
        self.attempt.as_ref().is_none_or(Attempt::is_snapshot)
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let conflicts = self.tries.as_ref().map_or(0, |tries| tries.conflicts);
        f.debug_struct("Watch").field("conflicts", &conflicts).finish_non_exhaustive()
    }
}
