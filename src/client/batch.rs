//! Pipelines and transactions.

use super::Client;
use crate::command::{self, Batch, Cmd};

impl Client {
    /// Sends the commands together and returns their results in the same shape: one round trip, but
    /// other clients' commands may run in between.
    ///
    /// Every command runs even if one fails. The first error fails the call, with its
    /// [`index`](crate::Error::index), unless that command has [`catch`](Cmd::catch).
    ///
    /// ```
    /// # async fn example(db: redlatch::Client) -> redlatch::Result<()> {
    /// let (hits, name) = db.pipeline((db.incr("hits"), db.get::<String>("name"))).await?;
    /// let lengths = db.pipeline(["a", "b"].iter().map(|key| db.strlen(key))).await?;
    /// # Ok(()) }
    /// ```
    pub fn pipeline<B: Batch>(&self, batch: B) -> Cmd<'_, B::Output> {
        command::pipeline(&self.handle, batch)
    }

    /// MULTI, the batch, EXEC: one round trip, with nothing in between.
    ///
    /// If the server refuses to queue a command, nothing runs. If one fails while running, the rest is
    /// still applied, as Redis has no rollback; [`may_have_run`](crate::Error::may_have_run) tells the
    /// two apart. A transaction can be part of a pipeline, but not of another transaction, and cannot
    /// hold a blocking command.
    pub fn transaction<B: Batch>(&self, batch: B) -> Cmd<'_, B::Output> {
        command::transaction(&self.handle, batch)
    }

    #[cfg(feature = "testing")]
    pub(crate) fn plan(&self, batch: impl Batch) -> crate::error::Result<crate::exec::Plan> {
        command::encode(&self.handle, batch).map(|(plan, _)| plan)
    }
}
