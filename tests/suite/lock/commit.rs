//! Writes that apply only while the lock is owned.

use super::*;
use crate::support::{fails, ms, poll_once, secs};
use redlatch::{ErrorKind, Script};
use std::collections::HashMap;

#[tokio::test]
async fn a_commit_has_the_results_of_a_transaction() {
    let ([db], name, scope) = processes().await;
    let [text, hash, ranks, missing] = scope.keys(["text", "hash", "ranks", "missing"]);
    let batch = (
        (
            db.del((&text, &hash, &ranks)).ignore(),
            db.set(&text, b"\xff\r\n"),
            db.set(&text, 1).nx(),
        ),
        db.mget::<Vec<u8>>((&missing, &text, &missing)),
        (db.hincrby(&hash, "n", (1 << 53) - 1), db.hgetall::<HashMap<String, i64>>(&hash)),
        (
            db.zadd(&ranks, [(1.5, "a"), (f64::INFINITY, "b")]),
            db.zrange::<String>(&ranks, 0, -1).with_scores(),
        ),
        (db.get::<String>(&missing), db.ttl(&text), db.del(Vec::<String>::new())),
    );
    let guard = db.lock(&name).acquire().await.unwrap();
    assert_eq!(guard.commit(batch.clone()).await.unwrap(), db.transaction(batch).await.unwrap());
}

#[tokio::test]
async fn a_stale_guard_commits_nothing() {
    let ([db, other], name, scope) = processes().await;
    let stale = db.lock(&name).ttl(secs(600)).acquire().await.unwrap();
    db.del(&name).await.unwrap();
    let _guard = other.lock(&name).acquire().await.unwrap();
    assert!(stale.is_held(), "only the server knows");
    assert!(
        !fails(stale.commit(db.set(scope.key("k"), 1)).await, ErrorKind::LockLost).may_have_run()
    );
    assert!(!stale.is_held() && !db.exists(scope.key("k")).await.unwrap());
}

#[tokio::test]
async fn an_error_stops_the_commit_unless_it_is_caught() {
    let ([db], name, scope) = processes().await;
    let [text, count] = scope.keys(["text", "count"]);
    let guard = db.lock(&name).acquire().await.unwrap();
    let error = fails(
        guard.commit((db.set(&text, "a"), db.incr(&text), db.incr(&count))).await,
        ErrorKind::Server,
    );
    assert_eq!((error.index(), error.may_have_run()), (Some(1), true));
    let (caught, counted) =
        guard.commit((db.lpush(&text, 1).catch(), db.incr(&count))).await.unwrap();
    assert_eq!((caught.unwrap_err().code(), counted), (Some("WRONGTYPE"), 1));
    guard.release().await.unwrap();
}

#[tokio::test]
async fn an_integer_that_lua_would_round_is_an_error() {
    let ([db], name, scope) = processes().await;
    let guard = db.lock(&name).acquire().await.unwrap();
    let error = guard.commit(db.incrby(scope.key("n"), (1 << 53) + 1)).await.unwrap_err();
    assert!(error.may_have_run() && error.to_string().contains("2^53"), "{error}");
}

#[tokio::test]
async fn what_a_script_cannot_run_is_refused_before_anything_is_sent() {
    static SCRIPT: Script = Script::new("return 1");
    let ([db, unrelated], name, scope) = processes().await;
    let [first, list] = scope.keys(["first", "list"]);
    let guard = db.lock(&name).acquire().await.unwrap();
    for command in [
        db.rpush(&list, vec![0; 6999]).ignore(),
        db.brpop::<String, String>(&list, secs(1)).ignore(),
        db.eval::<i64>(&SCRIPT, &list, ()).ignore(),
        db.cmd::<i64>("evalsha").arg((SCRIPT.sha1(), 0)).ignore(),
        db.transaction(db.incr(&list)).ignore(),
        unrelated.incr(&list).ignore(),
    ] {
        fails(guard.commit((db.incr(&first), command)).await, ErrorKind::Usage);
    }
    fails(db.pipeline(guard.commit(db.incr(&first))).await, ErrorKind::Usage);
    assert!(!db.exists(&first).await.unwrap());
    assert_eq!(guard.commit(db.rpush(&list, vec![0; 6998])).await.unwrap(), 6998);
    assert_eq!(guard.commit(vec![db.incr(&first); 10_000]).await.unwrap().last(), Some(&10_000));
}

#[tokio::test]
async fn a_commit_whose_reply_is_lost_runs_once_and_retires_the_guard() {
    let (lab, db, rival) = lab().await;
    let guard = db.lock(NAME).acquire().await.unwrap();
    lab.run("SCRIPT FLUSH").await;
    guard.commit(db.incr("{app}:n")).await.unwrap();
    lab.relay.cut_before_reply("{app}:n");
    assert!(fails(guard.commit(db.incr("{app}:n")).await, ErrorKind::Connection).may_have_run());
    assert!(!guard.is_held());
    assert_eq!(rival.get("{app}:n").await.unwrap(), Some(2));
}

#[tokio::test]
async fn a_commit_that_nobody_polls_holds_up_no_other_lock() {
    let (_lab, db, _) = lab().await;
    let guard = db.lock(NAME).ttl(secs(600)).acquire().await.unwrap();
    // After a second, the next request on the link first checks the server again.
    tokio::time::sleep(ms(1100)).await;
    let commit = poll_once(guard.commit(db.incr("{app}:n"))).await;
    drop(db.lock("other").acquire().await.unwrap());
    assert_eq!(commit.await.unwrap(), 1);
}
