//! Optimistic transactions.

use super::Client;
use crate::{
    command::Batch,
    error::Result,
    watch::{Commit, Watch},
};

impl Client {
    /// The WATCH retry loop: watches and runs `reads`, commits the writes that `decide` returns, and
    /// starts again if a key changed meanwhile.
    ///
    /// `decide` may run several times. Its `None` writes nothing, and counts only if the reads were
    /// one consistent snapshot. Once the deadline passes, the error is
    /// [`Conflict`](crate::ErrorKind::Conflict).
    ///
    /// ```
    /// # async fn example(db: redlatch::Client) -> redlatch::Result<()> {
    /// let left = db.check_and_set(db.get::<i64>("stock"), |stock| (stock? > 0).then(|| db.decr("stock"))).await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn check_and_set<R, W>(
        &self,
        reads: R,
        mut decide: impl FnMut(R::Output) -> Option<W>,
    ) -> impl Future<Output = Result<Option<W::Output>>>
    where
        R: Batch + Clone,
        W: Batch,
    {
        let mut tx = self.watch();
        async move {
            loop {
                let values = tx.read(reads.clone()).await?;
                let commit = match decide(values) {
                    None if tx.is_snapshot() => return Ok(None),
                    writes => tx.commit(writes),
                };
                if let Commit::Done(results) = commit.await? {
                    return Ok(results);
                }
            }
        }
    }

    /// The same loop written by the caller, for reads that depend on each other or work that awaits.
    #[track_caller]
    pub fn watch(&self) -> Watch {
        Watch::new(&self.handle, &self.services.turns, std::panic::Location::caller())
    }
}
