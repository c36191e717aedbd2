//! Lost replies, dropped calls, and servers and workers that die.

use super::*;
use crate::support::{self, Lab, eventually, fails, ms};
use futures::StreamExt;
use redlatch::ErrorKind;
use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::Relaxed},
};

/// Leaves a read under way that nobody polls, as the losing branch of a `select!` does.
async fn abandon_a_read(lab: &Lab, jobs: &mut Consumer) {
    // The read before the first look for overdue entries does not wait.
    let is_waiting =
        async || lab.calls("xpending").await > 0 && lab.info("blocked_clients").await == 1;
    tokio::select! {
        job = jobs.next() => panic!("nothing is new, but {job:?} came"),
        () = eventually("a read waits", is_waiting) => {}
    }
}

#[tokio::test]
async fn a_read_that_nobody_polls_does_not_hold_up_close() {
    let lab = Lab::start().await;
    let db = lab.connect("timeout=1h").await;
    let mut jobs = start(db.consumer("jobs", "g")).await;
    abandon_a_read(&lab, &mut jobs).await;
    soon(db.close()).await;
    assert!(jobs.next().await.is_none());
}

#[tokio::test]
async fn a_backlog_needs_no_blocking_connection_and_its_end_does() {
    let lab = Lab::start().await;
    let db = lab.connect("blocking_pool=1&timeout=1h").await;
    add(&db, "jobs", 0..7).await;
    let mut jobs = start(db.consumer("jobs", "g").batch_size(2).claim_after(NEVER)).await;
    assert_eq!(seen(&next(&mut jobs).await), (0, 1));

    let drain = async {
        lab.until_blocked(1).await;
        for number in 1..7 {
            assert_eq!(seen(&next(&mut jobs).await), (number, 1));
        }
    };
    tokio::select! {
        read = db.xread::<(), ()>(("quiet", "$")).block(NEVER) => panic!("{read:?}"),
        () = drain => {}
    }
    lab.until_blocked(0).await;
    abandon_a_read(&lab, &mut jobs).await;
}

#[tokio::test]
async fn what_a_read_that_nobody_polled_has_lost_to_another_worker_is_not_yielded() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    let mut jobs = start(db.consumer("jobs", "g").claim_after(secs(2))).await;
    abandon_a_read(&lab, &mut jobs).await;
    let ids = db.transaction([0, 1].map(|n| db.xadd("jobs", ("n", n)))).await.unwrap();
    // The read has both entries, unless it had ended by then.
    db.xreadgroup::<(), ()>("g", "thief", ("jobs", ">")).await.unwrap();
    tokio::time::sleep(secs(1)).await;
    db.xclaim_ids("jobs", "g", "thief", secs(0), ids[0]).await.unwrap();
    assert_eq!(seen(&next(&mut jobs).await).0, 1);
}

#[tokio::test]
async fn an_extension_whose_reply_was_lost_does_not_spoil_the_next() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    add(&db, "jobs", 0..1).await;
    let job = next(&mut start(db.consumer("jobs", "g").claim_after(secs(1))).await).await;
    tokio::time::sleep(secs(1)).await;
    lab.relay.cut_before_reply("XCLAIM");
    let _open = job.extend().await;
    assert!(job.extend().await.unwrap());
}

#[tokio::test]
async fn a_worker_can_start_on_a_full_server_and_drain_it() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    drop(start(db.consumer("jobs", "g")).await);
    add(&db, "jobs", 0..1).await;
    lab.run("CONFIG SET maxmemory 1").await;
    next(&mut start(db.consumer("jobs", "g")).await).await.ack().await.unwrap();
    let refusal = fails(db.consumer("jobs", "new").start().await, ErrorKind::Server);
    assert_eq!(refusal.code(), Some("OOM"));
}

#[tokio::test]
async fn a_user_who_may_only_consume_can_join_a_group_that_exists() {
    let lab = Lab::start().await;
    lab.run("ACL SETUSER worker on >word ~jobs +xreadgroup +xpending +xclaim +xrange +xack").await;
    let db = lab.connect("username=worker&password=word").await;
    let refusal = fails(db.consumer("jobs", "g").start().await, ErrorKind::Server);
    assert_eq!(refusal.code(), Some("NOPERM"));
    drop(start(lab.admin.consumer("jobs", "g")).await);
    add(&lab.admin, "jobs", 0..1).await;
    let job = next(&mut start(db.consumer("jobs", "g")).await).await;
    assert!(job.extend().await.unwrap());
    job.ack().await.unwrap();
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

    abandon_a_read(&lab, &mut jobs).await;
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
