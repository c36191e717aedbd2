//! Who is given which entry.

use super::*;
use crate::support::{self, eventually, fails, ms};
use futures::StreamExt;
use redlatch::ErrorKind;
use std::collections::HashMap;

#[tokio::test]
async fn entries_come_in_order_and_stay_pending_until_acknowledged() {
    let (db, scope) = support::client().await;
    let [key, done] = &scope.keys(["jobs", "done"]);
    let ids = add(&db, key, 0..2).await;
    let mut jobs = start(db.consumer(key, "g").claim_after(NEVER)).await;
    let (first, second) = (next(&mut jobs).await, next(&mut jobs).await);
    assert_eq!((first.id(), seen(&first), seen(&second)), (ids[0], (0, 1), (1, 1)));
    assert_eq!(first.parse::<HashMap<String, u32>>().unwrap(), HashMap::from([("n".into(), 0)]));
    assert_eq!(first.field::<u32>("0").unwrap(), None);
    fails(first.parse::<u32>(), ErrorKind::Conversion);

    assert_eq!(pending(&db, key).await, 2);
    db.transaction((db.incr(done), first.ack(), second.ack())).await.unwrap();
    first.ack().await.unwrap();
    assert_eq!(pending(&db, key).await, 0);

    let (third, _) = tokio::join!(next(&mut jobs), add(&db, key, 2..3));
    assert_eq!(seen(&third), (2, 1));
}

#[tokio::test]
async fn a_new_group_can_skip_what_is_there_and_an_old_one_keeps_its_place() {
    let (db, scope) = support::client().await;
    let key = &scope.key("jobs");
    add(&db, key, 0..1).await;
    drop(start(db.consumer(key, "g").skip_existing()).await);
    add(&db, key, 1..2).await;
    let mut jobs = start(db.consumer(key, "g").skip_existing()).await;
    assert_eq!(seen(&next(&mut jobs).await), (1, 1));
}

#[tokio::test]
async fn bad_settings_and_a_wrong_type_fail_the_start() {
    let (db, scope) = support::client().await;
    let key = &scope.key("jobs");
    fails(db.consumer(key, "g").batch_size(0).start().await, ErrorKind::Usage);
    fails(db.consumer(key, "g").claim_after(secs(0)).start().await, ErrorKind::Usage);
    db.set(key, 1).await.unwrap();
    assert_eq!(
        fails(db.consumer(key, "g").start().await, ErrorKind::Server).code(),
        Some("WRONGTYPE")
    );
}

#[tokio::test]
async fn a_dead_consumer_loses_its_entries_and_then_its_name() {
    let (db, scope) = support::client().await;
    let key = &scope.key("jobs");
    let ids = add(&db, key, 0..4).await;
    drop(next(&mut start(db.consumer(key, "g")).await).await);
    db.xdel(key, ids[1]).await.unwrap();
    db.xgroup_createconsumer(key, "g", "by hand").await.unwrap();

    let mut heir =
        start(db.consumer(key, "g").name("heir").batch_size(2).claim_after(ms(50))).await;
    let mut inherited = Vec::new();
    while inherited.len() < 3 {
        let job = next(&mut heir).await;
        job.ack().await.unwrap();
        inherited.push(seen(&job));
    }
    assert_eq!(inherited, [(0, 2), (2, 2), (3, 2)]);

    let tidy = eventually("the deleted entry and the generated name are gone", async || {
        let names = db.xinfo_consumers(key, "g").await.unwrap().into_iter().map(|one| one.name);
        pending(&db, key).await == 0 && names.eq(["by hand", "heir"])
    });
    tokio::select! {
        () = tidy => {}
        job = heir.next() => panic!("nothing is left, but {job:?} came"),
    }
}

#[tokio::test]
async fn a_worker_that_restarts_under_its_name_gets_its_entries_at_once() {
    let (db, scope) = support::client().await;
    let key = &scope.key("jobs");
    add(&db, key, 0..3).await;
    let options = db.consumer(key, "g").name("w").batch_size(2).claim_after(NEVER);
    drop(next(&mut start(options.clone()).await).await);
    let jobs = start(options).await.take(3).map_ok(|job| seen(&job)).try_collect::<Vec<_>>();
    assert_eq!(soon(jobs).await.unwrap(), [(0, 2), (1, 2), (2, 1)]);
}

#[tokio::test]
async fn a_dropped_entry_comes_again_and_one_in_hand_does_not() {
    let (db, scope) = support::client().await;
    let key = &scope.key("jobs");
    add(&db, key, 0..2).await;
    let mut jobs = start(db.consumer(key, "g").claim_after(ms(20))).await;
    let _in_hand = next(&mut jobs).await;
    for deliveries in 1..4 {
        assert_eq!(seen(&next(&mut jobs).await), (1, deliveries));
    }
}

#[tokio::test]
async fn what_another_worker_has_claimed_is_neither_yielded_nor_extended() {
    let (db, scope) = support::client().await;
    let key = &scope.key("jobs");
    let ids = add(&db, key, 0..3).await;
    let mut slow = start(db.consumer(key, "g").name("slow").claim_after(secs(1))).await;
    let job = next(&mut slow).await;
    let steal = || db.xclaim_ids(key, "g", "thief", secs(0), &ids[..2]);
    // The thief keeps its entries young, so that no stall of this test can make them overdue.
    let thief = async {
        loop {
            steal().await.unwrap();
            tokio::time::sleep(ms(10)).await;
        }
    };
    let owner = async {
        tokio::time::sleep(secs(2)).await;
        assert!(!job.extend().await.unwrap());
        let kept = next(&mut slow).await;
        assert_eq!(seen(&kept), (2, 1));
        db.xclaim_ids(key, "g", "slow", secs(0), kept.id()).idle(NEVER).await.unwrap();
        assert!(kept.extend().await.unwrap());
        assert_eq!(db.xpending_range(key, "g", .., 9).min_idle(NEVER).await.unwrap(), []);
    };
    tokio::select! { () = owner => {}, () = thief => {} }
}
