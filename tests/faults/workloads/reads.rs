//! Reads and scans of data that never changes.

use crate::{
    evidence::{Loss, Span},
    journal::padded,
    ms,
    round::Round,
    step::Step,
};
use futures::{Stream, TryStreamExt};
use redlatch::Result;
use std::{collections::HashSet, time::Instant};
use tokio::time::sleep;

const VALUES: u64 = 30;
const MEMBERS: u64 = 200;

fn key(round: &Round<'_>, number: u64) -> String {
    round.key(number as usize, &format!("value:{number}"))
}

/// The first few are large.
fn value(number: u64) -> String {
    padded(number, (256 * 1024) >> (2 * number).min(14))
}

/// Too long for a compact set, which a server returns in one page.
fn member(number: u64) -> String {
    format!("{number:070}")
}

pub async fn prepare(round: &Round<'_>) {
    let admin = round.admin();
    let values = Vec::from_iter((0..VALUES).map(|it| admin.set(key(round, it), value(it))));
    let members = admin.sadd(round.key(0, "members"), Vec::from_iter((0..MEMBERS).map(member)));
    admin.pipeline((values, members)).await.unwrap();
}

pub async fn run(round: &Round<'_>) {
    let check = |step: &Step<'_>, number: u64, found: Option<String>| match found {
        Some(found) => step.expect_reply(found, value(number)),
        None => {
            let what = step.describe(&format!("value {number} is missing"));
            round.evidence.report_unless(Loss::Everything, Span::since(round.began), what);
        }
    };
    tokio::join!(
        round.repeat("read", async |step| {
            let number = step.roll(..VALUES);
            check(&step, number, step.attempt(step.db.get(key(round, number))).await?);
            Some(())
        }),
        round.repeat("read of several slots", async |step| {
            let numbers = [(); 4].map(|()| step.roll(2..VALUES));
            let values = step.attempt(step.db.mget(numbers.map(|it| key(round, it)))).await?;
            step.expect_reply(values.len(), numbers.len());
            numbers.into_iter().zip(values).for_each(|(number, it)| check(&step, number, it));
            Some(())
        }),
        round.repeat("replica read", async |step| {
            let (number, replicas) = (step.roll(2..VALUES), step.db.replica_reads());
            // A replica may lack any key.
            let found = step.attempt(replicas.get(key(round, number))).await?;
            found.into_iter().for_each(|found| check(&step, number, Some(found)));
            Some(())
        }),
        round.repeat("scan of a set", async |step| {
            let scan = step.db.sscan(round.key(0, "members")).page_size(40);
            check_scan(round, &step, scan, (0..MEMBERS).map(member).collect(), None).await
        }),
        round.repeat("scan of the keys", async |step| {
            let scan = step.db.scan_keys().matching("*:value:*").page_size(20);
            let keys = (0..VALUES).map(|it| key(round, it)).collect();
            check_scan(round, &step, scan, keys, Some(Loss::KeysInTransit)).await
        }),
    );
}

/// A scan that ends without an error has yielded everything.
async fn check_scan(
    round: &Round<'_>,
    step: &Step<'_>,
    mut scan: impl Stream<Item = Result<String>> + Unpin,
    wanted: HashSet<String>,
    may_miss_by: Option<Loss>,
) -> Option<()> {
    let (began, mut found) = (Instant::now(), HashSet::new());
    let scanning = async {
        while let Some(item) = scan.try_next().await? {
            // A slow reader, so that outages fall between pages.
            if step.one_in(wanted.len() as u64 / 5) {
                sleep(ms(step.roll(..100))).await;
            }
            found.insert(item);
        }
        Ok(())
    };
    step.attempt(scanning).await?;
    if let Some(stranger) = found.difference(&wanted).next() {
        step.report(format!("it yielded {stranger:?}"));
    }
    if let missed @ 1.. = wanted.difference(&found).count() {
        let what = step.describe(&format!("it missed {missed} of {}", wanted.len()));
        match may_miss_by.filter(|_| round.outage != crate::outages::Outage::EmptyRestart) {
            Some(loss) => round.evidence.report_unless(loss, Span::since(began), what),
            None => round.evidence.report_unless(Loss::Everything, Span::since(round.began), what),
        }
    }
    Some(())
}
