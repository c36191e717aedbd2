//! The consumer-group stream.

use crate::support::{self, Lab, eventually, fails, ms, secs, soon};
use futures::{StreamExt, TryStreamExt};
use redlatch::{Client, Consumer, Delivery, ErrorKind, StreamId, options::ConsumerOptions};
use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

/// No test waits this long, so an entry that comes again did not come by being overdue.
const NEVER: Duration = secs(3600);

async fn add(db: &Client, key: &str, numbers: std::ops::Range<usize>) -> Vec<StreamId> {
    db.pipeline(Vec::from_iter(numbers.map(|n| db.xadd(key, ("n", n))))).await.unwrap()
}

async fn start(options: ConsumerOptions) -> Consumer {
    options.start().await.unwrap()
}

async fn next(consumer: &mut Consumer) -> Delivery {
    soon(consumer.try_next()).await.unwrap().unwrap()
}

/// An entry's number, and how often it has been delivered.
fn seen(job: &Delivery) -> (usize, u64) {
    (job.field("n").unwrap().unwrap(), job.deliveries())
}

async fn pending(db: &Client, key: &str) -> u64 {
    db.xpending(key, "g").await.unwrap().count
}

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

#[tokio::test]
async fn a_lost_reply_and_a_dropped_call_lose_no_entry() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    let mut jobs = start(db.consumer("jobs", "g").claim_after(NEVER)).await;
    lab.relay.cut_before_reply("XREADGROUP");
    add(&lab.admin, "jobs", 0..1).await;
    let in_hand = next(&mut jobs).await;
    assert_eq!(seen(&in_hand), (0, 2));

    tokio::select! {
        job = jobs.next() => panic!("nothing is new, but {job:?} came"),
        () = lab.until_blocked(1) => {}
    }
    add(&lab.admin, "jobs", 1..2).await;
    assert_eq!(seen(&next(&mut jobs).await).0, 1);

    lab.relay.cut_before_reply("XACK");
    in_hand.ack().await.unwrap();
}

#[tokio::test]
async fn it_carries_on_after_the_server_restarts_without_its_data() {
    let mut lab = Lab::start().await;
    let db = lab.connect("timeout=1s").await;
    let mut jobs = start(db.consumer("jobs", "g").claim_after(NEVER)).await;
    let outage = async {
        lab.until_blocked(1).await;
        lab.server.stop();
        tokio::time::sleep(ms(1500)).await;
        lab.server.restart_empty().await.unwrap();
        add(&lab.admin, "jobs", 7..8).await;
    };
    assert_eq!(seen(&tokio::join!(next(&mut jobs), outage).0).0, 7);
}

#[tokio::test]
async fn it_carries_on_after_its_server_is_demoted() {
    let (old, new) = tokio::join!(Lab::start(), Lab::start());
    let db = old.connect("").await;
    let mut jobs = start(db.consumer("jobs", "g").claim_after(NEVER)).await;
    let failover = async {
        old.until_blocked(1).await;
        old.relay.redirect(new.server.addr());
        old.run(&format!("REPLICAOF 127.0.0.1 {}", new.server.addr().port())).await;
        add(&new.admin, "jobs", 7..8).await;
    };
    let (job, ()) = tokio::join!(next(&mut jobs), failover);
    job.ack().await.unwrap();
    assert_eq!((seen(&job).0, pending(&new.admin, "jobs").await), (7, 0));
}

#[tokio::test]
async fn a_lasting_fault_is_an_item_and_closing_the_client_is_the_end() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    let mut jobs = start(db.consumer("jobs", "g")).await;
    db.set("jobs", "no stream").await.unwrap();
    assert_eq!(fails(soon(jobs.try_next()).await, ErrorKind::Server).code(), Some("WRONGTYPE"));
    db.del("jobs").await.unwrap();
    add(&db, "jobs", 0..1).await;
    next(&mut jobs).await.ack().await.unwrap();

    let close = async {
        lab.until_blocked(1).await;
        db.close().await;
    };
    assert!(tokio::join!(soon(jobs.next()), close).0.is_none());
}

#[tokio::test]
async fn every_entry_is_handled_although_consumers_are_killed_at_random() {
    const ENTRIES: usize = 100_000;
    let (db, scope) = support::client().await;
    let (db, key) = (db.with_timeout(secs(60)), scope.key("jobs"));
    for first in (0..ENTRIES).step_by(10_000) {
        add(&db, &key, first..first + 10_000).await;
    }
    let handled = Arc::new(Vec::from_iter((0..ENTRIES).map(|_| AtomicU32::new(0))));
    let (report, mut progress) = tokio::sync::mpsc::unbounded_channel();
    // A client of its own, so that a kill takes the sockets with it, as a crash would.
    let spawn = || {
        let db = Client::lazy(scope.url("timeout=60s")).unwrap();
        let options = db.consumer(&key, "g").batch_size(200).claim_after(ms(500));
        let (handled, report) = (Arc::clone(&handled), report.clone());
        tokio::spawn(async move {
            let mut batches = start(options).await.map(Result::unwrap).ready_chunks(50);
            while let Some(jobs) = batches.next().await {
                // Leaves room for a kill between the delivery and the work.
                report.send(()).unwrap();
                tokio::task::yield_now().await;
                for job in &jobs {
                    handled[seen(job).0].fetch_add(1, Relaxed);
                }
                db.pipeline(Vec::from_iter(jobs.iter().map(Delivery::ack))).await.unwrap();
            }
        })
    };

    let mut random = fastrand::Rng::with_seed(6);
    let mut workers: [_; 4] = std::array::from_fn(|_| spawn());
    // These take fewer batches than the entries make, so each kill hits a busy group.
    for _ in 0..60 {
        for _ in 0..random.u32(1..30) {
            soon(progress.recv()).await;
        }
        let victim = std::mem::replace(&mut workers[random.usize(..4)], spawn());
        victim.abort();
        assert!(victim.await.unwrap_err().is_cancelled());
    }
    // However slow the machine, this only gives up once the workers make no progress at all.
    let mut unhandled = ENTRIES;
    while unhandled > 0 {
        let before = unhandled;
        eventually("more entries are handled", async || {
            tokio::time::sleep(ms(100)).await;
            unhandled = handled.iter().filter(|count| count.load(Relaxed) == 0).count();
            unhandled < before
        })
        .await;
    }
    eventually("nothing is pending", async || pending(&db, &key).await == 0).await;
    workers.iter().for_each(tokio::task::JoinHandle::abort);
}
