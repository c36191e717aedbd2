//! Read-then-write under WATCH, with every client on one key.

use crate::{
    evidence::Loss,
    journal::{Journal, check_no_update_is_lost},
    ms,
    round::Round,
};
use redlatch::Commit;
use tokio::time::sleep;

pub async fn run(round: &Round<'_>) {
    let journal = Journal::new(round.key(0, "watched"), Loss::UnreplicatedWrites);
    let (key, unused) = (&journal.key, round.key(0, "unused"));

    tokio::join!(
        round.repeat("check_and_set", async |step| {
            let db = &step.db;
            let append = |length| Some(db.rpush(key, format!("{} {length}", step.id)));
            let call = async { Ok(db.check_and_set(db.llen(key), append).await?.unwrap()) };
            journal.append(&step, call).await
        }),
        round.repeat("watch", async |step| {
            let (db, mut tx) = (&step.db, step.db.watch());
            let call = async {
                loop {
                    let length = tx.read(db.llen(key)).await?;
                    // Time for a rival to write, and for the socket to break between two reads.
                    let is_slow = step.one_in(2) && !round.is_calm();
                    sleep(ms(step.roll(..if is_slow { 150 } else { 5 }))).await;
                    let reads = (db.exists(&unused), db.echo(step.id));
                    step.expect_reply(tx.read(reads).await?, (false, step.id));
                    let append = db.rpush(key, format!("{} {length}", step.id));
                    if let Commit::Done(length) = tx.commit(append).await? {
                        return Ok(length);
                    }
                }
            };
            journal.append(&step, call).await
        }),
    );

    check_no_update_is_lost(round, key, &journal.audit(round).await);
}
