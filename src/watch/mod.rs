//! Optimistic transactions.

mod anchor;
mod attempt;
mod turns;

pub(crate) use turns::Turns;

use crate::{
    command::{self, Batch, Cmd, decode_answer},
    connection::Answer,
    error::{Error, ErrorKind, Result},
    exec::{Flags, Handle, Plan},
};
use attempt::Attempt;
use bytes::Bytes;
use std::{fmt, sync::Arc};
use tokio::time::{Instant, sleep, timeout_at};
use turns::{Contender, Site};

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
    site: Site,
    attempt: Option<Attempt>,
    /// From the first read until a commit is done or the deadline passes.
    tries: Option<Tries>,
}

struct Tries {
    who: Contender,
    deadline: Instant,
    /// Why the last attempt ended, unless it simply lost.
    setback: Option<Error>,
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
    pub(crate) fn new(handle: &Handle, turns: &Arc<Turns>, site: Site) -> Self {
        let handle =
            Handle { timeout: handle.timeout, ..Handle::default_view(Arc::clone(&handle.core)) };
        Self { handle, turns: Arc::clone(turns), site, attempt: None, tries: None }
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
            let answer = match &mut self.attempt {
                Some(attempt) => attempt.read(&self.handle, &reads, self.handle.deadline()).await?,
                None => self.begin(&reads).await?,
            };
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
            let (results, setback) = match attempt.commit(&self.handle, &writes, &contested).await {
                Ok(answer) => (decode_answer(&decoder, &writes, &answer)?, None),
                Err(error) if error.kind() == ErrorKind::Conflict => (None, Some(error)),
                Err(error) => return Err(error),
            };
            if let (None, Some(mut tries)) = (&results, tries) {
                self.handle.core.telemetry().conflict();
                tries.who.conflicts = tries.who.conflicts.saturating_add(1);
                self.tries = Some(Tries { contested, setback, ..tries });
            }
            Ok(results.map_or(Commit::Retry, Commit::Done))
        })
    }

    /// Waits for its turn and any back-off, and makes an attempt's first read.
    async fn begin(&mut self, reads: &Plan) -> Result<Answer> {
        self.tries.take_if(|tries| tries.who.conflicts == 0);
        let Tries { who, deadline, contested, .. } = &*self.tries.get_or_insert_with(|| Tries {
            who: Contender { site: self.site, started: Instant::now(), conflicts: 0 },
            deadline: self.handle.deadline(),
            setback: None,
            contested: Vec::new(),
        });
        let keys = reads.keys().chain(contested.iter().map(|key| &key[..]));
        let waited = async {
            let (grant, pause) = self.turns.wait(keys, who).await;
            if !pause.is_zero() {
                sleep(pause).await;
            }
            grant
        };
        let Ok(grant) = timeout_at(*deadline, waited).await else { return Err(self.give_up(None)) };
        let was_contested = who.conflicts > 0 || grant.is_some();
        let attempt = self.attempt.insert(Attempt::new(&self.turns, self.site, grant));
        match attempt.read(&self.handle, reads, *deadline).await {
            Err(error) if error.kind() == ErrorKind::Timeout && was_contested => {
                Err(self.give_up(Some(error)))
            }
            outcome => outcome,
        }
    }

    fn give_up(&mut self, timeout: Option<Error>) -> Error {
        self.attempt = None;
        let (lost, setback) =
            self.tries.take().map_or((0, None), |it| (it.who.conflicts, it.setback));
        let message = format!(
            "the transaction did not get past other writers in time, after {lost} lost attempts"
        );
        let error = Error::new(ErrorKind::Conflict, message);
        let timeout = timeout.filter(Error::has_cause);
        timeout.or(setback).into_iter().fold(error, Error::because)
    }

    /// Whether the reads so far need no EXEC to vouch for them.
    pub(crate) fn is_snapshot(&self) -> bool {
        self.attempt.as_ref().is_none_or(Attempt::is_snapshot)
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let conflicts = self.tries.as_ref().map_or(0, |tries| tries.who.conflicts);
        f.debug_struct("Watch").field("conflicts", &conflicts).finish_non_exhaustive()
    }
}
