//! Slots that have moved, or are moving.

use super::{borrow, own};
use crate::support::{eventually, fails, ms, next_gap, next_text, poll_once, secs, soon};
use futures::{StreamExt, TryStreamExt, future::join_all, stream};
use redlatch::{Client, Commit, ErrorKind, Script, testing::Cluster};
use std::{assert_matches, cell::Cell, time::Instant};

static INCR: Script = Script::new("return redis.call('INCR', KEYS[1])");

#[tokio::test]
async fn only_the_redirected_commands_of_a_pipeline_are_sent_again() {
    let rig = borrow().await;
    let (db, stays, moves) = (rig.connect("").await, rig.key_on(0).await, rig.key_on(0).await);
    rig.move_on(&moves).await;
    let pair = || (db.incr(&stays), db.incr(&moves));
    let counts = db.pipeline((pair(), db.transaction(db.incr(&moves)), pair())).await.unwrap();
    assert_eq!(counts, ((1, 1), 2, (2, 3)));
    assert_eq!(db.mget::<u64>([&stays, &moves]).await.unwrap(), [Some(2), Some(3)]);
}

#[tokio::test]
async fn commands_find_their_keys_without_a_redirect_unless_they_are_unmarked() {
    let rig = borrow().await;
    let db = rig.connect("").await;
    let digest = db.script_load(&INCR).await.unwrap();
    for node in 0..3 {
        let key = rig.key_on(node).await;
        db.evalsha::<()>(&digest, format!("{key}n"), ()).await.unwrap();
        db.cmd::<()>("XGROUP CREATE").key(&key).arg(("group", "$", "MKSTREAM")).await.unwrap();
        let read = db.cmd::<()>("XREADGROUP").arg(("GROUP", "group", "me", "COUNT", 1, "STREAMS"));
        read.key(&key).arg(">").await.unwrap();
    }
    assert_eq!(rig.errors("MOVED").await, 0);
    for node in 0..3 {
        assert_eq!(db.cmd::<u64>("INCR").arg(rig.key_on(node).await).await.unwrap(), 1);
    }
    assert_eq!(rig.errors("MOVED").await, 2);
}

#[tokio::test]
async fn every_kind_of_call_reaches_a_key_that_has_moved_ahead_of_its_slot() {
    let rig = borrow().await;
    let (db, tag) = (rig.connect("").await, rig.key_on(0).await);
    let (gone, left, list) = (format!("{tag}gone"), format!("{tag}left"), format!("{tag}list"));
    db.mset([(&gone, 0), (&left, 0)]).await.unwrap();
    let moving = rig.cluster.begin_move(Cluster::slot_of(&tag), 1).await.unwrap();
    moving.move_key(&gone).await.unwrap();

    assert_eq!(db.incr(&gone).await.unwrap(), 1);
    let mixed = db.pipeline((db.incr(&gone), db.incr(&left), db.incr(&gone)));
    assert_eq!(mixed.await.unwrap(), (2, 1, 3));
    assert_eq!(db.transaction((db.incr(&gone), db.incr(&gone))).await.unwrap(), (4, 5));
    assert_eq!(db.eval::<u64>(&INCR, &gone, ()).await.unwrap(), 6, "ASKING precedes EVAL too");
    let doubled = db.check_and_set(db.get::<i64>(&gone), |n| Some(db.incrby(&gone, n?)));
    assert_eq!(doubled.await.unwrap(), Some(12));
    db.rpush(&list, "job").await.unwrap();
    let popped = db.blpop::<String, String>(&list, secs(30)).await.unwrap();
    assert_eq!(popped, Some((list, "job".to_owned())));
    assert_eq!(db.incr(&left).await.unwrap(), 2);
    assert_eq!(rig.errors("MOVED").await, 0, "ASK changes no slot, and ASKING is never missing");

    moving.finish().await.unwrap();
    assert_eq!(db.mget::<u64>([&gone, &left]).await.unwrap(), [Some(12), Some(2)]);
}

#[tokio::test]
async fn half_migrated_keys_are_waited_for_with_pauses_and_the_real_cause() {
    let rig = borrow().await;
    let (db, tag) = (rig.connect("").await.with_timeout(secs(30)), rig.key_on(0).await);
    let (a, b) = (format!("{tag}a"), format!("{tag}b"));
    db.mset([(&a, 1), (&b, 1)]).await.unwrap();
    let moving = rig.cluster.begin_move(Cluster::slot_of(&tag), 1).await.unwrap();
    moving.move_key(&a).await.unwrap();

    eventually("a timeout falls into a pause", async || {
        rig.on_all("CONFIG RESETSTAT").await;
        let late = db.with_timeout(ms(300)).mget::<u64>([&a, &b]).await;
        assert!(rig.errors("TRYAGAIN").await < 15);
        fails(late, ErrorKind::Timeout).code() == Some("TRYAGAIN")
    })
    .await;

    // The INCR could run long before the transaction, and must not.
    rig.on_all("CONFIG RESETSTAT").await;
    let batch = db.pipeline((db.transaction((db.incr(&a), db.incr(&b))), db.incr(&a)));
    let finish = async {
        eventually("it has been refused", async || rig.errors("TRYAGAIN").await > 2).await;
        moving.finish().await.unwrap();
    };
    assert_eq!(tokio::join!(batch, finish).0.unwrap(), ((2, 2), 3));
}

#[tokio::test]
async fn a_watch_starts_over_and_a_blocked_pop_follows_when_their_slot_moves() {
    let rig = borrow().await;
    let (db, key) = (rig.connect("").await, rig.key_on(0).await);
    let mut watch = db.watch();
    assert_eq!(watch.read(db.get::<u64>(&key)).await.unwrap(), None);
    rig.move_on(&key).await;
    rig.connect("").await.set(&key, 7).await.unwrap();
    assert_matches!(watch.commit(db.set(&key, 1)).await.unwrap(), Commit::Retry);
    assert_eq!(watch.read(db.get::<u64>(&key)).await.unwrap(), Some(7));
    assert_matches!(watch.commit(db.incr(&key)).await.unwrap(), Commit::Done(8));

    let list = format!("{key}list");
    let push = async {
        eventually("it blocks", async || rig.nodes[1].number("blocked_clients:").await == 1).await;
        rig.move_on(&key).await;
        rig.connect("").await.rpush(&list, "job").await.unwrap();
    };
    let popped = soon(async { tokio::join!(db.blpop::<String, String>(&list, None), push).0 });
    assert_eq!(popped.await.unwrap().unwrap().1, "job");
}

#[tokio::test]
async fn a_commit_notices_a_watched_key_that_was_created_where_its_slot_is_going() {
    let rig = borrow().await;
    let (db, tag) = (rig.connect("").await, rig.key_on(1).await);
    let (closed, sold) = (format!("{tag}closed"), format!("{tag}sold"));
    let mut watch = db.watch();
    watch.read(db.exists(&closed)).await.unwrap();
    assert_eq!(watch.commit(db.echo::<u64>(7)).await.unwrap(), Commit::Done(7), "it has no keys");
    watch.read(db.exists(&closed)).await.unwrap();
    assert_eq!(watch.commit(db.incr(&sold)).await.unwrap(), Commit::Done(1));

    assert!(!watch.read(db.exists(&closed)).await.unwrap());
    let moving = rig.cluster.begin_move(Cluster::slot_of(&tag), 2).await.unwrap();
    db.set(&closed, 1).await.unwrap();
    let outcome = watch.commit(db.incr(&sold)).await;
    moving.finish().await.unwrap();
    assert_eq!(outcome.unwrap(), Commit::Retry);
    assert_eq!(db.get::<u64>(&sold).await.unwrap(), Some(1));
}

#[tokio::test]
async fn a_sharded_subscription_follows_its_slot_with_a_gap() {
    let rig = borrow().await;
    let (db, channel) = (rig.connect("").await, rig.key_on(0).await);
    let mut stream = match db.ssubscribe(&channel).await {
        Ok(stream) => stream,
        // Redis 6.2.
        Err(error) => return assert!(error.to_string().contains("lacks the command"), "{error}"),
    };
    let (neighbour, done) = (format!("{channel}neighbour"), Cell::new(false));
    let publish = async |text: &str| db.cmd::<u64>("SPUBLISH").key(&channel).arg(text).await;
    let churn = async {
        for round in (0..).take_while(|_| !done.get()) {
            drop(db.ssubscribe(&neighbour).await.unwrap());
            assert_eq!(db.echo::<u64>(round).await.unwrap(), round);
        }
    };
    let moves = async {
        for round in 0..6 {
            rig.move_on(&channel).await;
            assert_eq!(next_gap(&mut stream).await.dropped(), None);
            assert_eq!(publish(&round.to_string()).await.unwrap(), 1);
            assert_eq!(next_text(&mut stream).await, round.to_string());
            rig.cluster.settle().await.unwrap();
        }
        done.set(true);
    };
    tokio::join!(churn, moves);
}

#[tokio::test]
async fn a_primary_can_join_and_leave() {
    let rig = own(Cluster::builder().primaries(2).empty_primaries(1)).await;
    let (db, key) = (rig.connect("").await, rig.key_on(0).await);
    let primaries = async || db.nodes().await.unwrap().len();
    let moving = rig.cluster.begin_move(Cluster::slot_of(&key), 2).await.unwrap();
    assert_eq!((db.incr(&key).await.unwrap(), primaries().await), (1, 2));
    moving.finish().await.unwrap();
    rig.cluster.settle().await.unwrap();
    assert_eq!((db.incr(&key).await.unwrap(), primaries().await), (2, 3));
    assert_eq!(db.cmd::<u64>("DBSIZE").await.unwrap(), 1);

    let mut pop = poll_once(db.blpop::<String, String>(format!("{key}list"), None)).await;
    rig.move_on(&key).await;
    assert_eq!(db.incr(&key).await.unwrap(), 3);
    eventually("the node is dropped", async || {
        assert!(futures::poll!(&mut pop).is_pending());
        primaries().await == 2
    })
    .await;
    db.rpush(format!("{key}list"), "job").await.unwrap();
    assert_eq!(soon(pop).await.unwrap().unwrap().1, "job");
}

/// One of three kinds of work, on the counters of random tags. Returns how often it raised each.
async fn work(db: &Client, kind: u64, tags: &[String], done: &Cell<bool>) -> Vec<u64> {
    let (mut random, mut counts) = (fastrand::Rng::with_seed(kind), vec![0; tags.len()]);
    let pair = |at: usize| (format!("{}a", tags[at]), format!("{}b", tags[at]));
    while !done.get() {
        let at = random.usize(..tags.len());
        let (a, b) = pair(at);
        match kind % 3 {
            0 => {
                let places: Vec<_> = (0..20).map(|step| (at + step / 2) % tags.len()).collect();
                let calls =
                    places.iter().map(|&at| pair(at)).map(|(a, b)| (db.incr(a), db.incr(b)));
                let results = db.pipeline(calls.collect::<Vec<_>>()).await.unwrap();
                assert!(results.chunks(2).all(|twice| twice[0].0 < twice[1].0), "{results:?}");
                places.iter().for_each(|&at| counts[at] += 1);
                continue;
            }
            1 => drop(db.transaction((db.incr(&a), db.incr(&b))).await.unwrap()),
            _ => {
                let raise = |(x, y): (Option<u64>, Option<u64>)| {
                    Some((db.set(&a, x? + 1), db.set(&b, y? + 1)))
                };
                db.check_and_set((db.get(&a), db.get(&b)), raise).await.unwrap().unwrap();
            }
        }
        counts[at] += 1;
    }
    counts
}

#[tokio::test]
async fn moving_two_thousand_slots_under_load_surfaces_no_error_and_loses_no_count() {
    let rig = own(Cluster::builder()).await;
    let tags = (0..).map(|number| format!("{{{number}}}"));
    let tags: Vec<_> = tags.filter(|tag| Cluster::slot_of(tag) < 2100).take(500).collect();
    let keys: Vec<_> = tags.iter().flat_map(|tag| [format!("{tag}a"), format!("{tag}b")]).collect();
    let (db, done) = (rig.connect("timeout=1m").await, Cell::new(false));
    db.pipeline(keys.iter().map(|key| db.set(key, 0)).collect::<Vec<_>>()).await.unwrap();

    let (began, before) = (Instant::now(), rig.slot_lookups().await);
    let moves = async {
        let moves = stream::iter(0..2000).map(async |slot| {
            let moving = rig.cluster.begin_move(slot, 1).await?;
            // One key goes ahead of its partner.
            for tag in tags.iter().filter(|tag| Cluster::slot_of(tag) == slot) {
                moving.move_key(format!("{tag}a")).await?;
            }
            moving.finish().await
        });
        moves.buffer_unordered(40).try_collect::<()>().await.unwrap();
        done.set(true);
    };
    let (counts, ()) = tokio::join!(join_all((0..9).map(|it| work(&db, it, &tags, &done))), moves);

    let expected = (0..keys.len()).map(|at| Some(counts.iter().map(|it| it[at / 2]).sum::<u64>()));
    assert_eq!(db.mget::<u64>(&keys).await.unwrap(), expected.collect::<Vec<_>>());
    assert!(rig.errors("MOVED").await > 0 && rig.errors("ASK").await > 0, "the load met the moves");
    // One look a second, in which each of three nodes and the seed may be asked.
    let lookups = rig.slot_lookups().await - before;
    assert!(lookups <= 4 * (began.elapsed().as_secs() + 2), "{lookups} in {:?}", began.elapsed());
}
