//! Blocking commands wait on connections of their own.

use crate::support::{self, Lab, eventually, fails, ms, poll_once, secs, soon};
use futures::future::try_join_all;
use redlatch::{Client, End, ErrorKind, Value, testing::Server};
use std::time::{Duration, Instant};
use tokio::time::sleep;

#[tokio::test]
async fn a_work_queue_hands_out_each_job_in_order() {
    let (db, scope) = support::client().await;
    let queue = &scope.key("jobs");
    let work = async {
        for job in 0..20 {
            let wait = (job % 2 == 0).then_some(secs(30));
            assert_eq!(db.brpop(queue, wait).await.unwrap(), Some((queue.clone(), job)));
        }
    };
    let produce = async {
        for job in 0..20 {
            db.lpush(queue, job).await.unwrap();
        }
    };
    soon(async { tokio::join!(work, produce) }).await;
}

#[tokio::test]
async fn a_pop_takes_from_the_first_key_that_has_an_element() {
    let (db, scope) = support::client().await;
    let [high, normal, low] = &scope.keys(["high", "normal", "low"]);
    db.pipeline((db.lpush(low, "sweep"), db.lpush(normal, "ship"))).await.unwrap();
    let next = || db.brpop::<String, String>([high, normal, low], None);
    assert_eq!(next().await.unwrap(), Some((normal.clone(), "ship".into())));
    db.lpush(high, "refund").await.unwrap();
    assert_eq!(next().await.unwrap(), Some((high.clone(), "refund".into())));
    assert_eq!(next().await.unwrap(), Some((low.clone(), "sweep".into())));
}

#[tokio::test]
async fn each_pop_takes_from_its_own_end() {
    let (db, scope) = support::client().await;
    let [list, other, set] = &scope.keys(["list", "other", "set"]);
    db.pipeline((db.rpush(list, [1, 2, 3, 4]), db.zadd(set, [(1.5, "a"), (2.0, "b"), (3.0, "c")])))
        .await
        .unwrap();
    assert_eq!(db.blpop(list, None).await.unwrap(), Some((list.clone(), 1)));
    assert_eq!(db.brpop(list, None).await.unwrap(), Some((list.clone(), 4)));
    assert_eq!(db.blmove(list, other, End::Right, End::Left, None).await.unwrap(), Some(3));
    assert_eq!(db.blmove(list, other, End::Left, End::Right, None).await.unwrap(), Some(2));
    assert_eq!(db.lrange::<i32>(other, 0, -1).await.unwrap(), [3, 2]);
    assert_eq!(db.bzpopmin(set, None).await.unwrap(), Some((set.clone(), "a".to_owned(), 1.5)));
    assert_eq!(db.bzpopmax(set, None).await.unwrap(), Some((set.clone(), "c".to_owned(), 3.0)));
}

#[tokio::test]
async fn a_wait_however_short_ends_with_none_and_not_before_its_time() {
    let (db, scope) = support::client().await;
    let queue = &scope.key("q");
    let waits = [Duration::ZERO, Duration::from_nanos(1), ms(1), ms(500)].map(async |wait| {
        let start = Instant::now();
        assert_eq!(soon(db.blpop::<String, i64>(queue, wait)).await.unwrap(), None);
        assert!(start.elapsed() + ms(5) >= wait, "{wait:?}");
    });
    futures::future::join_all(waits).await;
}

#[tokio::test]
async fn a_blocked_command_does_not_stall_the_push_that_releases_it() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    let entry = || db.cmd::<()>("XADD").key("x").arg(("*", "f", "v")).ignore();
    let push = || db.rpush("q", 1).ignore();
    let raw = |words: &str| db.cmd::<Value>(words).ignore();
    lab.run("XGROUP CREATE x group $ MKSTREAM").await;
    for (blocked, release) in [
        (db.blpop::<String, i64>("q", None).ignore(), push()),
        (raw("blpop q 0"), push()),
        (raw("BRPOPLPUSH q done 0"), push()),
        (raw("BLMOVE q done LEFT LEFT 0"), push()),
        (raw("BZPOPMAX z 0"), db.zadd("z", [(1.0, "m")]).ignore()),
        (raw("XREADGROUP GROUP group block BLOCK 0 STREAMS x >"), entry()),
        (raw("XREAD COUNT 1 block 0 STREAMS x $"), entry()),
        (db.pipeline((db.ping(), db.blpop::<String, i64>("q", None))).ignore(), push()),
    ] {
        let release = async {
            lab.until_blocked(1).await;
            release.await
        };
        soon(async { tokio::try_join!(blocked, release) }).await.unwrap();
    }
}

#[tokio::test]
async fn the_deadline_adds_the_commands_own_wait() {
    let lab = Lab::start().await;
    let db = Client::lazy(lab.url("timeout=1s")).unwrap();
    let pushes = async {
        lab.until_blocked(5).await;
        sleep(ms(1_500)).await;
        lab.admin.rpush("q", [7; 4]).await?;
        lab.admin.cmd::<()>("XADD").key("x").arg(("*", "f", "v")).await
    };
    let (limited, endless, raw, batched, entries, ()) = tokio::try_join!(
        db.blpop::<String, i64>("q", secs(30)),
        db.blpop::<String, i64>("q", None),
        db.cmd::<Option<(String, i64)>>("BLPOP").key("q").arg(30.5),
        db.pipeline(db.blpop::<String, i64>("q", secs(30))),
        db.cmd::<Value>("XREAD").arg(("BLOCK", 30_000, "STREAMS")).key("x").arg("$"),
        pushes,
    )
    .unwrap();
    assert!([limited, endless, raw, batched].iter().all(|popped| *popped == Some(("q".into(), 7))));
    assert_ne!(entries, Value::Nil);
    assert_eq!(lab.calls("xread").await, 1, "a read from $ that is sent again could miss entries");
    assert!(lab.calls("blpop").await > 4, "pops block in slices");
}

#[tokio::test]
async fn a_pipeline_with_a_blocking_command_runs_whole_on_one_other_connection() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    let id = || db.cmd::<u64>("CLIENT ID");
    let batch = (id(), db.rpush("q", 1), db.blpop::<String, i64>("q", secs(30)), id());
    let (first, _, popped, last) = db.pipeline(batch).await.unwrap();
    assert_eq!((first, popped), (last, Some(("q".into(), 1))));
    assert_ne!(first, id().await.unwrap());
}

#[tokio::test]
async fn a_blocking_command_inside_a_transaction_does_not_wait() {
    let (db, scope) = support::client().await;
    let queue = &scope.key("q");
    let pop = || db.blpop::<String, i64>(queue, None);
    match soon(db.transaction((pop(), db.rpush(queue, 1), pop()))).await {
        Ok(results) => assert_eq!(results, (None, 1, Some((queue.clone(), 1)))),
        refused => assert!(!fails(refused, ErrorKind::Usage).may_have_run()),
    }
}

#[tokio::test]
async fn idle_workers_starve_neither_commands_nor_transactions() {
    let lab = Lab::start().await;
    let db = lab.connect("blocking_pool=2&watch_pool=1&timeout=30s").await;
    let workers = try_join_all((0..5).map(|_| db.brpop::<String, i64>("jobs", None)));
    let produce = async {
        lab.until_blocked(2).await;
        db.check_and_set(db.llen("jobs"), |_| Some(db.lpush("jobs", [1, 2, 3, 4, 5]))).await
    };
    let (jobs, _) = soon(async { tokio::try_join!(workers, produce) }).await.unwrap();
    assert_eq!(jobs.into_iter().map(|job| job.unwrap().1).sum::<i64>(), 15);
    assert_eq!(lab.relay.total_links(), 4);
}

#[tokio::test]
async fn the_wait_for_a_pooled_connection_is_bounded() {
    let lab = Lab::start().await;
    let db = lab.connect("blocking_pool=1").await;
    let hog = db.cmd::<Value>("XREAD BLOCK 0 STREAMS x $");
    let starved = async {
        lab.until_blocked(1).await;
        soon(db.with_timeout(ms(50)).dedicated().incr("n")).await
    };
    tokio::select! {
        ended = hog => panic!("{ended:?}"),
        starved = starved => assert!(!fails(starved, ErrorKind::Timeout).may_have_run()),
    }
    // The abandoned read would block for ever, so its connection is not used again.
    assert_eq!(db.dedicated().incr("n").await.unwrap(), 1);
    lab.until_blocked(0).await;
}

#[tokio::test]
async fn workers_share_the_connections_that_a_full_server_allows() {
    let lab = Lab::with(Server::builder().arg("maxclients", 5)).await;
    lab.run("PING").await;
    let db = lab.connect("timeout=30s").await;
    let workers = try_join_all((0..20).map(|_| db.brpop::<String, i64>("jobs", None)));
    let produce = async {
        eventually("the server is full", async || lab.info("rejected_connections").await > 0).await;
        db.lpush("jobs", [1; 20]).await
    };
    let (jobs, _) = soon(async { tokio::try_join!(workers, produce) }).await.unwrap();
    assert_eq!(jobs.into_iter().flatten().count(), 20);
}

#[tokio::test]
async fn a_pop_without_a_timeout_notices_a_dead_socket() {
    let lab = Lab::start().await;
    let db = Client::lazy(lab.url("timeout=500ms")).unwrap();
    let pop = db.blpop::<String, i64>("q", None);
    let freeze = async {
        lab.until_blocked(1).await;
        lab.relay.freeze();
    };
    let (popped, ()) = soon(async { tokio::join!(pop, freeze) }).await;
    assert!(popped.unwrap_err().may_have_run());
}

#[tokio::test]
async fn a_pop_whose_reply_is_lost_takes_no_second_element() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    db.rpush("q", [1, 2]).await.unwrap();
    lab.relay.cut_before_reply("BLPOP");
    assert!(fails(db.blpop::<String, i64>("q", None).await, ErrorKind::Connection).may_have_run());
    assert_eq!(db.lrange::<i64>("q", 0, -1).await.unwrap(), [2]);
}

#[tokio::test]
async fn close_ends_a_pop_that_would_wait_for_ever() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    let pop = poll_once(db.blpop::<String, i64>("q", None)).await;
    let close = async {
        lab.until_blocked(1).await;
        db.close().await;
    };
    let (popped, ()) = soon(async { tokio::join!(pop, close) }).await;
    assert!(!fails(popped, ErrorKind::Closed).may_have_run());
    lab.until_open(0).await;
}

#[tokio::test]
async fn a_huge_timeout_does_not_cut_a_wait_short() {
    let lab = Lab::start().await;
    let db = lab.connect("").await.with_timeout(secs(u32::MAX.into()));
    let push = async {
        eventually("a second slice begins", async || lab.calls("brpop").await > 1).await;
        lab.admin.rpush("q", 7).await.unwrap()
    };
    let (popped, _) = tokio::join!(db.brpop::<String, i64>("q", None), push);
    assert_eq!(popped.unwrap(), Some(("q".to_owned(), 7)));
}

#[tokio::test]
async fn close_ends_a_blocked_call_while_the_server_is_down() {
    let mut lab = Lab::start().await;
    let db = lab.connect("").await;
    lab.server.stop();
    let both = async { tokio::join!(db.brpop::<String, i64>("q", None), db.close()) };
    let (popped, ()) = crate::support::soon(both).await;
    assert_eq!(popped.unwrap_err().kind(), redlatch::ErrorKind::Closed);
}

#[tokio::test]
async fn a_blocking_read_that_starts_over_does_not_wait_twice() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    lab.relay.record();
    let read = db.cmd::<()>("XREAD").arg(("BLOCK", 60_000, "STREAMS")).key("s").arg(0);
    let interrupt = async {
        lab.until_blocked(1).await;
        tokio::time::sleep(ms(1100)).await;
        lab.relay.cut();
        eventually("it is sent again", async || lab.relay.times_sent("XREAD") == 2).await;
        lab.run("XADD s * field value").await;
    };
    tokio::join!(read, interrupt).0.unwrap();
    let sent = lab.relay.recorded().concat();
    let wait = sent.rsplit("BLOCK").next().unwrap().split_whitespace().nth(1).unwrap();
    assert!(wait.parse::<u64>().unwrap() < 59_000, "{wait}");
}
