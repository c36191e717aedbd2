//! Commands, pipelines, transactions and scripts that write.

use crate::{
    evidence::Loss,
    journal::{Journal, is_intact, padded},
    round::Round,
};
use redlatch::Script;

static APPEND: Script = Script::new("return {redis.call('RPUSH', KEYS[1], ARGV[1]), ARGV[1]}");

pub async fn run(round: &Round<'_>) {
    let journal = |place, name| Journal::new(round.key(place, name), Loss::UnreplicatedWrites);
    let (here, there) = (journal(0, "writes"), journal(1, "writes"));
    let (left, right) = (journal(2, "left"), round.key(2, "right"));

    tokio::join!(
        round.repeat("command", async |step| {
            here.append(&step, step.db.rpush(&here.key, padded(step.id, 0))).await
        }),
        round.repeat("large command", async |step| {
            let db = if step.one_in(3) { step.db.dedicated() } else { step.db.clone() };
            let bytes = 1 << step.roll(8..=if step.one_in(10) { 19 } else { 14 });
            there.append(&step, db.rpush(&there.key, padded(step.id, bytes))).await
        }),
        round.repeat("script", async |step| {
            let entry = padded(step.id, 20);
            let call = async {
                let (length, echo): (u64, String) =
                    step.db.eval(&APPEND, &here.key, &entry).await?;
                step.expect_reply(&echo, &entry);
                Ok(length)
            };
            here.append(&step, call).await
        }),
        round.repeat("pipeline", async |step| {
            let (db, entry) = (&step.db, padded(step.id, 20));
            let script = db.eval::<(u64, String)>(&APPEND, &there.key, &entry);
            let batch = (db.rpush(&here.key, &entry), db.echo::<u64>(step.id), script);
            let (call, answer) = step.call(db.pipeline(batch)).await;
            here.note(call.clone(), answer.as_ref().map(|(length, ..)| *length));
            there.note(call, answer.as_ref().map(|(.., (length, _))| *length));
            answer.map(|(_, id, (_, echo))| step.expect_reply((id, echo), (step.id, entry)))
        }),
        round.repeat("transaction", async |step| {
            let (db, entry) = (&step.db, padded(step.id, 20));
            let call = async {
                let script = db.eval::<(u64, String)>(&APPEND, &right, &entry);
                let (length, twin) = db.transaction((db.rpush(&left.key, &entry), script)).await?;
                step.expect_reply(twin, (length, entry.clone()));
                Ok(length)
            };
            left.append(&step, call).await
        }),
    );

    let admin = round.admin();
    let halves = [&left.key, &right].map(|key| admin.lrange::<String>(key, 0, -1));
    let [lefts, rights] = admin.transaction(halves).await.unwrap();
    left.check(round, &lefts);
    if lefts != rights {
        round.evidence.report(format!("a transaction is half applied to {right}"));
    }
    for entry in [here.audit(round).await, there.audit(round).await, lefts].iter().flatten() {
        if !is_intact(entry) {
            round.evidence.report(format!("a value is damaged: {entry:.80}"));
        }
    }
}
