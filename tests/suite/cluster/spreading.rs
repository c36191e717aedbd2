//! Calls whose keys are in several slots, or that are about every shard.

use super::{borrow, fill, keys};
use crate::support::{Frozen, fails};
use futures::{StreamExt, TryStreamExt};
use redlatch::{ErrorKind, Result, Script, testing::Cluster};
use std::collections::BTreeSet;

static BOTH: Script =
    Script::new("return {redis.call('INCR', KEYS[1]), redis.call('INCR', KEYS[2])}");

#[tokio::test]
async fn keys_with_one_tag_work_together_and_others_get_an_error_that_names_the_remedy() {
    let rig = borrow().await;
    let db = rig.connect("").await;
    let attempts = async |a: &str, b: &str| -> [Result<()>; 6] {
        let watched = async {
            let mut watch = db.watch();
            watch.read(db.get::<u64>(a)).await?;
            watch.commit(db.incr(b)).await.map(drop)
        };
        [
            db.mset([(a, 1), (b, 1)]).await,
            db.transaction((db.incr(a), db.incr(b))).await.map(drop),
            db.transaction(db.mget::<u64>([a, b])).await.map(drop),
            db.eval::<()>(&BOTH, [a, b], ()).await,
            db.pipeline((db.incr(a), db.transaction((db.incr(a), db.incr(b))))).await.map(drop),
            watched.await,
        ]
    };
    attempts("{user:1}:a", "{user:1}:b").await.into_iter().for_each(Result::unwrap);
    assert_eq!(db.mget::<u64>(["{user:1}:a", "{user:1}:b"]).await.unwrap(), [Some(5), Some(5)]);

    for outcome in attempts("a", "b").await {
        let error = fails(outcome, ErrorKind::Usage);
        assert!(error.to_string().contains("hash tag") && !error.may_have_run(), "{error}");
    }
    assert_eq!(db.mget::<u64>(["a", "b"]).await.unwrap(), [None, None]);
    assert_eq!(rig.errors("CROSSSLOT").await, 0, "they are refused before anything is sent");

    let unmarked = fails(db.cmd::<()>("RENAME").arg(["a", "b"]).await, ErrorKind::Server);
    assert!(unmarked.to_string().contains("hash tag"), "{unmarked}");
}

#[tokio::test]
async fn commands_over_many_keys_are_split_by_slot() {
    let rig = borrow().await;
    let (db, keys) = (rig.connect("").await, keys(300));
    fill(&db, &keys[..200]).await;
    let mut random = fastrand::Rng::with_seed(14);
    for _ in 0..20 {
        let places: Vec<_> = (0..random.usize(1..100)).map(|_| random.usize(..300)).collect();
        let asked: Vec<_> = places.iter().map(|&place| &keys[place]).collect();
        let expected: Vec<_> = places.iter().map(|&place| (place < 200).then_some(place)).collect();
        assert_eq!(db.mget::<usize>(&asked).await.unwrap(), expected);
        for name in ["EXISTS", "TOUCH"] {
            let count = asked.iter().fold(db.cmd::<usize>(name), |command, key| command.key(key));
            assert_eq!(count.await.unwrap(), expected.iter().flatten().count());
        }
    }
    let (before, deleted, between, unlinked, size) = db
        .pipeline((
            db.mget::<usize>(&keys[98..102]),
            db.del(&keys[..100]),
            db.mget::<usize>(&keys[98..102]),
            db.unlink(&keys),
            db.cmd::<u64>("DBSIZE"),
        ))
        .await
        .unwrap();
    assert_eq!(before, [Some(98), Some(99), Some(100), Some(101)]);
    assert_eq!(between, [None, None, Some(100), Some(101)]);
    assert_eq!((deleted, unlinked, size), (100, 100, 0));
}

#[tokio::test]
async fn a_split_write_that_fails_in_part_says_that_it_may_have_run() {
    let rig = borrow().await;
    rig.on_all("ACL SETUSER picky reset on >secret ~mine:* +@all").await;
    let db = rig.connect("username=picky&password=secret").await;
    db.set("mine:1", 1).await.unwrap();
    let batch = db.pipeline((db.mget::<u64>(["mine:1", "mine:2"]), db.del(["mine:1", "theirs"])));
    let error = fails(batch.await, ErrorKind::Server);
    assert_eq!(
        (error.code(), error.index(), error.may_have_run()),
        (Some("NOPERM"), Some(1), true)
    );
    assert!(!fails(db.del(["theirs", "hers"]).await, ErrorKind::Server).may_have_run());
}

#[tokio::test]
async fn a_pipeline_spans_slots_and_keeps_its_order() {
    let rig = borrow().await;
    let (db, keys) = (rig.connect("").await, keys(40));
    let counts = db.pipeline((0..1000).map(|at| db.incr(&keys[at % 40])).collect::<Vec<_>>());
    assert_eq!(counts.await.unwrap(), (0..1000).map(|at| at / 40 + 1).collect::<Vec<_>>());

    let mixed = (db.incr(&keys[0]), db.echo::<String>("hi"), db.llen(&keys[1]), db.incr(&keys[2]));
    assert_eq!(fails(db.pipeline(mixed).await, ErrorKind::Server).index(), Some(2));
    assert_eq!(db.get::<u64>(&keys[2]).await.unwrap(), Some(26));
}

#[tokio::test]
async fn commands_about_all_keys_cover_every_primary() {
    let rig = borrow().await;
    let (db, keys) = (rig.connect("").await, keys(3000));
    assert_eq!(db.cmd::<Option<String>>("RANDOMKEY").await.unwrap(), None);
    db.set(&keys[0], 0).await.unwrap();
    assert_eq!(db.cmd::<String>("RANDOMKEY").await.unwrap(), keys[0]);
    fill(&db, &keys).await;
    let all: BTreeSet<_> = keys.iter().cloned().collect();
    assert_eq!(db.scan::<String>("*").try_collect::<BTreeSet<_>>().await.unwrap(), all);
    assert_eq!(db.cmd::<BTreeSet<String>>("KEYS").arg("*").await.unwrap(), all);
    assert_eq!(db.cmd::<usize>("dbsize").await.unwrap(), 3000);

    fails(db.cmd::<()>("SCAN").arg(0).await, ErrorKind::Usage);
    fails(db.transaction(db.cmd::<()>("FLUSHDB")).await, ErrorKind::Usage);
    db.cmd::<()>("FLUSHDB").await.unwrap();
    assert_eq!(db.scan::<String>("*").count().await, 0);
}

#[tokio::test]
async fn a_scan_finds_a_key_that_moves_to_a_node_it_has_been_to() {
    let rig = borrow().await;
    let db = rig.connect("").await;
    let keys = [rig.key_on(0).await, rig.key_on(1).await, rig.key_on(2).await];
    fill(&db, &keys).await;
    let mut scan = db.scan::<String>("*");
    let first = scan.next().await.unwrap().unwrap();
    let visited = rig.owner(&first).await;
    for key in &keys {
        rig.cluster.move_slot(Cluster::slot_of(key), visited).await.unwrap();
    }
    rig.cluster.settle().await.unwrap();
    let mut found: BTreeSet<String> = scan.try_collect().await.unwrap();
    found.insert(first);
    assert_eq!(found, keys.into());
}

#[tokio::test]
async fn scripts_and_functions_are_managed_on_every_primary() {
    let rig = borrow().await;
    let db = rig.connect("").await;
    let digest = db.script_load(&BOTH).await.unwrap();
    for node in 0..3 {
        let key = rig.key_on(node).await;
        assert_eq!(db.evalsha::<(u64, u64)>(&digest, [&key, &key], ()).await.unwrap(), (1, 2));
    }
    assert_eq!(db.script_exists([&digest]).await.unwrap(), [true]);
    rig.nodes[2].run("SCRIPT FLUSH").await;
    assert_eq!(db.script_exists([&digest]).await.unwrap(), [false], "one node lacks it");
    db.script_flush().await.unwrap();
    assert_eq!(rig.nodes[0].0.script_exists([&digest]).await.unwrap(), [false]);
    assert_eq!(db.script_kill().await.unwrap_err().code(), Some("NOTBUSY"));

    let library = "#!lua name=lib\nredis.register_function('one', function() return 1 end)";
    match db.cmd::<String>("FUNCTION LOAD").arg(("REPLACE", library)).await {
        // Redis 6.2.
        Err(error) => assert!(error.to_string().contains("lacks the command"), "{error}"),
        Ok(_) => {
            for node in 0..3 {
                let call = db.cmd::<u64>("FCALL").arg(("one", 1)).key(rig.key_on(node).await);
                assert_eq!(call.await.unwrap(), 1);
            }
        }
    }
}

#[tokio::test]
async fn wait_reaches_every_node_that_got_a_write_and_no_other() {
    let rig = borrow().await;
    let db = rig.connect("").await;
    let (a, b, c) = (rig.key_on(0).await, rig.key_on(1).await, rig.key_on(2).await);
    let batch = |millis: u64| {
        let wait = db.cmd::<u64>("WAIT").arg((1, millis));
        db.pipeline((db.incr(&a), db.incr(&b), db.get::<u64>(&c), wait))
    };
    assert_eq!(batch(30_000).await.unwrap(), (1, 1, None, 1));
    let waits = async |node: usize| rig.nodes[node].calls("wait").await;
    assert_eq!((waits(0).await, waits(1).await, waits(2).await), (1, 1, 0));

    for replica in [3, 4] {
        let _frozen = Frozen::new(rig.cluster.servers()[replica]);
        assert_eq!(batch(50).await.unwrap().3, 0, "the least of the answers counts");
    }

    assert_eq!(rig.move_on(&b).await, 2);
    assert_eq!(batch(30_000).await.unwrap(), (4, 4, None, 1));
    assert_eq!(waits(2).await, 1, "it follows a redirected write");
}

#[tokio::test]
async fn a_command_can_be_aimed_at_a_node() {
    let rig = borrow().await;
    let (db, keys) = (rig.connect("").await, keys(100));
    fill(&db, &keys).await;
    let mut sizes = Vec::new();
    for node in db.nodes().await.unwrap() {
        let view = db.on_node(&node);
        let info: String = view.cmd("INFO").arg("server").await.unwrap();
        assert!(info.contains(&format!("tcp_port:{}", node.port())));
        if node.is_primary() {
            sizes.push(view.cmd::<usize>("DBSIZE").await.unwrap());
            assert_eq!(Some(&view.scan::<String>("*").count().await), sizes.last());
        }
    }
    assert!(sizes.iter().sum::<usize>() == 100 && !sizes.contains(&0), "{sizes:?}");

    let elsewhere = db.on_node(&db.node_of(rig.key_on(0).await).await.unwrap());
    let error = fails(elsewhere.get::<u64>(rig.key_on(1).await).await, ErrorKind::Server);
    assert_eq!(error.code(), Some("MOVED"));
    fails(db.pipeline(elsewhere.cmd::<()>("FLUSHDB")).await, ErrorKind::Usage);
}
