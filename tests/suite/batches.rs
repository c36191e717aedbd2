//! Pipelines and transactions.

use crate::support::{self, Lab, fails, full_text, poll_once, secs, with_settings};
use futures::future::try_join_all;
use redlatch::{Client, ErrorKind, testing::Direction};

#[tokio::test]
async fn a_transaction_returns_each_result_with_its_type() {
    let (db, scope) = support::client().await;
    let [k1, k2, k3] = &scope.keys(["k1", "k2", "k3"]);
    let results = db
        .transaction((db.set(k1, "v1"), db.set(k2, "v2"), db.get::<String>(k2), db.set(k3, "v3")))
        .await;
    assert_eq!(results.unwrap(), ((), (), Some("v2".into()), ()));
    assert_eq!(db.mget::<String>([k1, k3]).await.unwrap(), [Some("v1".into()), Some("v3".into())]);
}

#[tokio::test]
async fn results_have_the_shape_of_their_batch() {
    let (db, scope) = support::client().await;
    let key = &scope.key("n");
    let up = || db.incr(key);
    let batch =
        || (db.set(key, 0), [up(), up()], vec![(up(), Some(up()))], false.then(up), (), up());
    let expected = ((), [1, 2], vec![(3, Some(4))], None, (), 5);
    assert_eq!(db.pipeline(batch()).await.unwrap(), expected);
    assert_eq!(db.transaction(batch()).await.unwrap(), expected);
    let twelve = (up(), up(), up(), up(), up(), up(), up(), up(), up(), up(), up(), up());
    assert_eq!(db.pipeline(twelve).await.unwrap().11, 17);
}

#[tokio::test]
async fn a_batch_that_is_dropped_unpolled_writes_nothing() {
    let (db, scope) = support::client().await;
    let key = &scope.key("k");
    drop(db.transaction((db.set(key, 1), db.incr(key))));
    drop(db.pipeline((db.set(key, 1), db.incr(key))));
    assert!(!db.exists(key).await.unwrap());
}

#[tokio::test]
async fn a_command_refused_while_queueing_aborts_the_transaction_and_is_named() {
    let (db, scope) = support::client().await;
    let [a, b] = &scope.keys(["a", "b"]);
    let result = db.transaction((db.set(a, 1), db.cmd::<()>("SET").key(b), db.set(b, 2))).await;
    let error = fails(result, ErrorKind::Server);
    assert_eq!((error.index(), error.code(), error.may_have_run()), (Some(1), Some("ERR"), false));
    assert!(error.to_string().contains("wrong number of arguments"), "{error}");
    assert_eq!(db.mget::<i64>([a, b]).await.unwrap(), [None, None]);
}

#[tokio::test]
async fn catch_does_not_hide_that_a_transaction_was_aborted() {
    let (db, scope) = support::client().await;
    let key = &scope.key("k");
    let result = db.transaction((db.set(key, 1), db.cmd::<()>("SET").key(key).catch())).await;
    assert!(!fails(result, ErrorKind::Server).may_have_run());
    assert!(!db.exists(key).await.unwrap());
}

#[tokio::test]
async fn a_command_that_fails_while_running_leaves_the_rest_applied() {
    let (db, scope) = support::client().await;
    let [k1, k2] = &scope.keys(["k1", "k2"]);
    let batch = (
        db.set(k1, "v1"),
        db.get::<String>(k1),
        db.incr(k1),
        db.set(k2, "v2"),
        db.get::<String>(k2),
    );
    for run in [db.transaction(batch.clone()), db.pipeline(batch)] {
        let error = fails(run.await, ErrorKind::Server);
        assert_eq!((error.index(), error.may_have_run()), (Some(2), true));
        assert_eq!(db.del([k1, k2]).await.unwrap(), 2);
    }
}

#[tokio::test]
async fn catch_yields_every_result() {
    let (db, scope) = support::client().await;
    let [k1, k2] = &scope.keys(["k1", "k2"]);
    let batch = (
        db.set(k1, "v1"),
        db.get::<String>(k1),
        db.incr(k1).catch(),
        db.set(k2, "v2"),
        db.get::<String>(k2),
    );
    for run in [db.transaction(batch.clone()), db.pipeline(batch)] {
        let ((), first, failed, (), second) = run.await.unwrap();
        assert_eq!((first.as_deref(), second.as_deref()), (Some("v1"), Some("v2")));
        assert_eq!(fails(failed, ErrorKind::Server).code(), Some("ERR"));
    }
}

#[tokio::test]
async fn a_reply_that_does_not_convert_fails_only_its_command() {
    let (db, scope) = support::client().await;
    let [list, n] = &scope.keys(["list", "n"]);
    db.rpush(list, ["1", "two", "3"]).await.unwrap();
    let numbers = || db.lrange::<i64>(list, 0, -1);
    let (before, failed, after) =
        db.transaction((db.incr(n), numbers().catch(), db.incr(n))).await.unwrap();
    assert_eq!((before, after), (1, 2));
    fails(failed, ErrorKind::Conversion);
    let error = fails(db.pipeline((db.incr(n), numbers())).await, ErrorKind::Conversion);
    assert_eq!((error.index(), error.may_have_run()), (Some(1), true));
}

#[tokio::test]
async fn ignore_drops_a_reply_but_not_an_error() {
    let (db, scope) = support::client().await;
    let key = &scope.key("k");
    assert_eq!(
        db.pipeline(vec![db.set(key, 1).ignore(), db.incr(key).ignore()]).await.unwrap(),
        [(), ()]
    );
    let batch = vec![db.incr(key).ignore(), db.lpush(key, 1).ignore()];
    for run in [db.pipeline(batch.clone()), db.transaction(batch)] {
        let error = fails(run.await, ErrorKind::Server);
        assert_eq!((error.index(), error.code()), (Some(1), Some("WRONGTYPE")));
    }
}

#[tokio::test]
async fn a_failed_batch_leaves_no_reply_for_the_next_caller() {
    let (db, scope) = support::client().await;
    let [k, a, b] = &scope.keys(["k", "a", "b"]);
    db.mset([(k, "x"), (a, "a"), (b, "b")]).await.unwrap();
    let pipeline = db.pipeline((db.hget::<String>(k, "f"), db.get::<String>(a)));
    let transaction = db.transaction((db.cmd::<()>("GET"), db.get::<String>(a)));
    let (pipeline, first, transaction, second) =
        tokio::join!(pipeline, db.get::<String>(b), transaction, db.get::<String>(b));
    fails(pipeline, ErrorKind::Server);
    fails(transaction, ErrorKind::Server);
    assert_eq!([first.unwrap().unwrap(), second.unwrap().unwrap()], ["b", "b"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn nothing_comes_between_the_commands_of_a_transaction() {
    let (db, scope) = support::client().await;
    let key = &scope.key("n");
    for atomic in [true, false] {
        let (rival, rival_key) = (scope.connect("").await, key.clone());
        let decrements = tokio::spawn(async move {
            for _ in 0..1_000 {
                rival.decr(&rival_key).await.unwrap();
            }
        });
        while !decrements.is_finished() && db.get::<i64>(key).await.unwrap().unwrap_or(0) == 0 {}
        let increments = vec![db.incr(key); 1_000];
        let replies = if atomic { db.transaction(increments) } else { db.pipeline(increments) }
            .await
            .unwrap();
        assert_eq!(replies.len(), 1_000);
        assert!(!atomic || replies.windows(2).all(|pair| pair[1] == pair[0] + 1), "{replies:?}");
        decrements.await.unwrap();
        assert_eq!(db.get(key).await.unwrap(), Some(0));
    }
}

#[tokio::test]
async fn transactions_that_share_a_connection_do_not_mix() {
    let (db, scope) = support::client().await;
    let key = &scope.key("n");
    let pairs =
        try_join_all((0..200).map(|_| db.transaction((db.incr(key), db.decr(key))))).await.unwrap();
    assert_eq!(pairs, [(1, 0); 200]);
}

#[tokio::test]
async fn a_transaction_inside_a_pipeline_takes_one_round_trip() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    db.transaction((db.set("k", 1), db.hset("h", ("f", 1)), db.zadd("z", [(1.0, "m")])))
        .await
        .unwrap();

    lab.relay.record();
    lab.relay.hold(Direction::Replies);
    let removals = db.transaction((db.del("k"), db.hdel("h", "f"), db.zrem("z", "m")));
    let pipeline =
        poll_once(db.pipeline((db.exists("k"), removals, db.echo::<String>("last")))).await;
    lab.until_sent("last").await;
    assert_eq!((lab.relay.times_sent("MULTI"), lab.relay.times_sent("EXEC")), (1, 1));
    lab.relay.release();
    assert_eq!(pipeline.await.unwrap(), (true, (1, 1, 1), "last".into()));
    assert_eq!(lab.relay.times_sent("EXEC"), 1);
}

#[tokio::test]
async fn an_aborted_transaction_inside_a_pipeline_leaves_its_neighbours_applied() {
    let (db, scope) = support::client().await;
    let key = &scope.key("n");
    let aborted = || db.transaction((db.incrby(key, 100), db.cmd::<()>("SET").key(key)));
    let (before, failed, after) =
        db.pipeline((db.incr(key), aborted().catch(), db.incr(key))).await.unwrap();
    assert_eq!((before, after), (1, 2));
    fails(failed, ErrorKind::Server);
    assert!(fails(db.pipeline((db.incr(key), aborted())).await, ErrorKind::Server).may_have_run());
}

#[tokio::test]
async fn a_transaction_inside_a_transaction_is_refused_unsent() {
    let (db, scope) = support::client().await;
    let key = &scope.key("n");
    let inner = || db.transaction(db.incr(key));
    assert!(!fails(db.transaction((db.incr(key), inner())).await, ErrorKind::Usage).may_have_run());
    fails(db.transaction(db.pipeline((db.incr(key), inner()))).await, ErrorKind::Usage);
    assert!(!db.exists(key).await.unwrap());
}

#[tokio::test]
async fn a_batch_takes_commands_of_clones_and_views_but_not_of_strangers() {
    let (db, scope) = support::client().await;
    let key = &scope.key("n");
    let (clone, view, dedicated, stranger) =
        (db.clone(), db.with_timeout(secs(9)), db.dedicated(), scope.connect("").await);
    assert!(
        !fails(db.pipeline((db.incr(key), stranger.incr(key))).await, ErrorKind::Usage)
            .may_have_run()
    );
    fails(db.transaction(stranger.incr(key)).await, ErrorKind::Usage);
    assert_eq!(
        db.transaction([clone.incr(key), view.incr(key), dedicated.incr(key)]).await.unwrap(),
        [1, 2, 3]
    );
}

#[tokio::test]
async fn a_batch_with_a_command_that_cannot_be_encoded_sends_nothing() {
    let (db, scope) = support::client().await;
    let [n, set] = &scope.keys(["n", "z"]);
    let error =
        fails(db.pipeline((db.incr(n), db.zadd(set, [(f64::NAN, "m")]))).await, ErrorKind::Usage);
    assert_eq!((error.index(), error.may_have_run()), (Some(1), false));
    assert!(!db.exists(n).await.unwrap());
}

#[tokio::test]
async fn a_user_who_may_not_use_multi_gets_no_command_applied() {
    let lab = Lab::start().await;
    lab.run("ACL SETUSER plain on >word ~* +@read +@write").await;
    let db =
        Client::connect(with_settings(&format!("redis://plain:word@{}", lab.relay.addr()), ""))
            .await
            .unwrap();
    for _ in 0..2 {
        let error = db.transaction((db.incr("a"), db.incr("b"))).await.unwrap_err();
        assert!(!error.may_have_run());
        assert!(full_text(&error).to_lowercase().contains("multi"), "{error}");
        assert!(db.pipeline((db.get::<i64>("a"), db.transaction(db.incr("a")))).await.is_err());
        assert_eq!(db.mget::<i64>(["a", "b"]).await.unwrap(), [None, None]);
        lab.relay.cut();
        db.exists("a").await.unwrap();
    }
}

#[tokio::test]
async fn permission_to_use_multi_is_proven_again_on_a_new_connection() {
    let lab = Lab::start().await;
    lab.run("ACL SETUSER app on >word ~* +@all").await;
    let db = Client::connect(with_settings(&format!("redis://app:word@{}", lab.relay.addr()), ""))
        .await
        .unwrap();
    assert_eq!(db.transaction(db.incr("n")).await.unwrap(), 1);
    lab.run("ACL SETUSER app -multi").await;
    lab.relay.cut();
    db.exists("n").await.unwrap();
    assert!(!db.transaction(db.incr("n")).await.unwrap_err().may_have_run());
    assert_eq!(db.get("n").await.unwrap(), Some(1));
}

#[tokio::test]
async fn a_transaction_that_ran_outside_multi_says_so() {
    let lab = Lab::start().await;
    lab.run("ACL SETUSER app on >word ~* +@all").await;
    let db = Client::connect(with_settings(&format!("redis://app:word@{}", lab.relay.addr()), ""))
        .await
        .unwrap();
    assert_eq!(db.transaction(db.incr("n")).await.unwrap(), 1);
    lab.run("ACL SETUSER app -multi").await;
    let error = db.transaction(db.incr("n")).await.unwrap_err();
    assert_eq!(error.may_have_run(), db.get("n").await.unwrap() == Some(2));
}

#[tokio::test]
async fn a_server_that_is_out_of_memory_refuses_a_transaction_whole() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    lab.run("CONFIG SET maxmemory 1").await;
    let error = fails(db.transaction((db.incr("a"), db.incr("b"))).await, ErrorKind::Server);
    assert_eq!((error.code(), error.index(), error.may_have_run()), (Some("OOM"), Some(0), false));
    lab.run("CONFIG SET maxmemory 0").await;
    assert_eq!(db.transaction((db.incr("a"), db.incr("b"))).await.unwrap(), (1, 1));
}

#[tokio::test]
async fn an_iterator_of_commands_is_a_batch() {
    let (db, scope) = support::client().await;
    let keys = scope.keys(["a", "b", "c"]);
    let counts = db.pipeline(keys.iter().zip(1..).map(|(key, by)| db.incrby(key, by)));
    assert_eq!(counts.await.unwrap(), [1, 2, 3]);
    let twice = db.transaction(keys.iter().flat_map(|key| [db.incr(key), db.decr(key)]));
    assert_eq!(twice.await.unwrap(), [2, 1, 3, 2, 4, 3]);
    let mut unset = keys.iter().map(|key| db.get::<i64>(key));
    unset.by_ref().for_each(drop);
    assert_eq!(db.pipeline(unset).await.unwrap(), []);

    let wrong_type = db.pipeline(keys.iter().filter_map(|key| key.get(..).map(|key| db.llen(key))));
    assert_eq!(fails(wrong_type.await, ErrorKind::Server).index(), Some(0));
}
