//! A cancelled blocking pop loses nothing.

use crate::support::{self, Lab, eventually, fails, ms, secs, soon, with_settings};
use redlatch::{Client, Cmd, End, ErrorKind, Value, testing::Direction};
use tokio::time::{sleep, timeout};

/// Polls `call` until `moment` comes, and then drops it.
async fn cancel_at<T: std::fmt::Debug>(
    call: impl Future<Output = T>,
    moment: impl Future<Output = ()>,
) {
    tokio::select! {
        biased;
        () = moment => {}
        finished = call => panic!("the call finished with {finished:?}"),
    }
}

/// Drops `pop` after the server has taken its elements from `key`, and before their reply arrives.
async fn cancel_behind_the_server(lab: &Lab, pop: Cmd<'_, ()>, key: &str) {
    let dump = async || lab.admin.cmd::<Option<Vec<u8>>>("DUMP").key(key).await.unwrap();
    let before = dump().await;
    lab.relay.hold_replies_after("POP");
    cancel_at(pop, eventually("the server pops", async || dump().await != before)).await;
    lab.relay.release();
}

async fn until_list_is(db: &Client, key: &str, expected: &[i64]) {
    eventually("the element is put back", async || {
        db.lrange::<i64>(key, 0, -1).await.unwrap() == expected
    })
    .await;
}

#[tokio::test]
async fn an_abandoned_pop_does_not_swallow_a_later_element() {
    let lab = Lab::start().await;
    let db = lab.connect("blocking_pool=1").await;
    cancel_at(db.blpop::<String, i64>("q", None), lab.until_blocked(1)).await;
    lab.until_blocked(0).await;
    lab.admin.rpush("q", 7).await.unwrap();
    assert_eq!(db.llen("q").await.unwrap(), 1);
    assert_eq!(db.blpop("q", None).await.unwrap(), Some(("q".to_owned(), 7)));
}

#[tokio::test]
async fn an_element_pushed_right_after_the_cancellation_is_kept() {
    let lab = Lab::start().await;
    lab.run("ACL SETUSER worker on >word ~* +@all -@dangerous").await;
    let db =
        Client::connect(with_settings(&format!("redis://worker:word@{}", lab.relay.addr()), ""))
            .await
            .unwrap();
    cancel_at(db.blpop::<String, i64>("q", None), lab.until_blocked(1)).await;
    lab.admin.rpush("q", 7).await.unwrap();
    until_list_is(&lab.admin, "q", &[7]).await;
}

#[tokio::test]
async fn an_element_goes_back_to_the_end_it_came_from() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    db.rpush("q", [1, 2, 3]).await.unwrap();
    let mut pops = vec![
        db.blpop::<String, i64>(["empty", "q"], None).ignore(),
        db.brpop::<String, i64>("q", secs(30)).ignore(),
        db.lpop::<i64>("q").ignore(),
        db.cmd::<Value>("RPOP").key("q").arg(2).ignore(),
        db.cmd::<Value>("BRPOP").key("q").arg(0).ignore(),
        db.pipeline((db.ping(), db.blpop::<String, i64>("q", None))).ignore(),
        db.pipeline([db.blpop::<String, i64>("q", None), db.blpop("q", None)]).ignore(),
    ];
    if has_multi_pops(&lab).await {
        pops.extend(
            ["LEFT", "RIGHT"]
                .map(|end| db.cmd::<Value>("BLMPOP 0 1 q").arg((end, "COUNT", 2)).ignore()),
        );
    }
    for (index, pop) in pops.into_iter().enumerate() {
        println!("pop {index}");
        cancel_behind_the_server(&lab, pop, "q").await;
        until_list_is(&lab.admin, "q", &[1, 2, 3]).await;
    }
}

#[tokio::test]
async fn a_member_goes_back_with_its_score() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    let members =
        [("a".to_owned(), f64::NEG_INFINITY), ("b".to_owned(), 0.1), ("c".to_owned(), 1.0 / 3.0)];
    db.zadd("z", members.clone().map(|(member, score)| (score, member))).await.unwrap();
    let mut pops = vec![
        db.bzpopmin::<String, String>("z", None).ignore(),
        db.bzpopmax::<String, String>("z", None).ignore(),
    ];
    if has_multi_pops(&lab).await {
        pops.push(db.cmd::<Value>("BZMPOP 0 1 z MAX COUNT 2").ignore());
    }
    for pop in pops {
        cancel_behind_the_server(&lab, pop, "z").await;
        let restored =
            async || db.zrange::<String>("z", 0, -1).with_scores().await.unwrap() == members;
        eventually("the member is put back", restored).await;
    }
}

/// BLMPOP and BZMPOP came with Redis 7.0.
async fn has_multi_pops(lab: &Lab) -> bool {
    lab.admin.cmd::<Vec<Value>>("COMMAND INFO BLMPOP").await.unwrap() != [Value::Nil]
}

#[tokio::test]
async fn a_reply_that_arrived_just_before_the_drop_is_put_back() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    let mut pop = Box::pin(db.blpop::<String, i64>("q", None));
    cancel_at(&mut pop, lab.until_blocked(1)).await;
    let received = lab.relay.bytes(Direction::Replies);
    lab.admin.rpush("q", 7).await.unwrap();
    eventually("a reply is forwarded", async || lab.relay.bytes(Direction::Replies) > received)
        .await;
    db.ping().await.unwrap();
    drop(pop);
    until_list_is(&lab.admin, "q", &[7]).await;
}

#[tokio::test]
async fn close_waits_for_the_put_back() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    db.rpush("q", [1, 2]).await.unwrap();
    cancel_behind_the_server(&lab, db.blpop::<String, i64>("q", None).ignore(), "q").await;
    lab.relay.delay(ms(50));
    soon(db.close()).await;
    lab.relay.cut();
    assert_eq!(lab.admin.lrange::<i64>("q", 0, -1).await.unwrap(), [1, 2]);
}

#[tokio::test]
async fn the_put_back_outlives_the_last_handle() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    db.rpush("q", [1, 2]).await.unwrap();
    cancel_behind_the_server(&lab, db.blpop::<String, i64>("q", None).ignore(), "q").await;
    drop(db);
    until_list_is(&lab.admin, "q", &[1, 2]).await;
    lab.until_open(0).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn workers_that_keep_being_cancelled_get_every_job_exactly_once() {
    const JOBS: u32 = 200;
    let (db, scope) = support::client().await;
    let queue = scope.key("jobs");
    let (finished, mut results) = tokio::sync::mpsc::unbounded_channel();
    let mut workers = tokio::task::JoinSet::new();
    for seed in 0..4 {
        let (db, queue, finished) = (db.clone(), queue.clone(), finished.clone());
        workers.spawn(async move {
            let mut random = fastrand::Rng::with_seed(seed);
            while !finished.is_closed() {
                if let Ok(popped) =
                    timeout(ms(random.u64(..4)), db.brpop::<String, u32>(&queue, None)).await
                {
                    finished.send(popped.unwrap().unwrap().1).expect("no job comes twice");
                }
            }
        });
    }
    for job in 0..JOBS {
        db.lpush(&queue, job).await.unwrap();
        sleep(ms(1)).await;
    }
    let mut jobs = Vec::new();
    while jobs.len() < JOBS as usize {
        jobs.push(soon(results.recv()).await.unwrap());
    }
    drop(results);
    workers.join_all().await;
    jobs.sort_unstable();
    assert_eq!(jobs, (0..JOBS).collect::<Vec<_>>());
    soon(db.close()).await;
    assert_eq!(scope.connect("").await.llen(&queue).await.unwrap(), 0);
}

#[tokio::test]
async fn a_cancelled_move_is_undone() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    db.pipeline((db.rpush("q", [1, 2]), db.rpush("busy", [1, 3]))).await.unwrap();
    lab.relay.hold_replies_after("BLMOVE");
    let moving = db.blmove::<i64>("q", "busy", End::Left, End::Right, None);
    cancel_at(moving, until_list_is(&lab.admin, "busy", &[1, 3, 1])).await;
    lab.relay.release();
    until_list_is(&lab.admin, "q", &[1, 2]).await;
    assert_eq!(db.lrange::<i64>("busy", 0, -1).await.unwrap(), [1, 3]);
}

#[tokio::test]
async fn an_element_whose_reply_comes_after_the_deadline_is_put_back() {
    let lab = Lab::start().await;
    let db = lab.connect("timeout=30s").await;
    db.dedicated().rpush("q", [1, 2]).await.unwrap();
    lab.relay.hold_replies_after("BLPOP");
    fails(db.with_timeout(ms(500)).blpop::<String, i64>("q", ms(10)).await, ErrorKind::Timeout);
    until_list_is(&lab.admin, "q", &[2]).await;
    lab.relay.release();
    until_list_is(&lab.admin, "q", &[1, 2]).await;
}

#[tokio::test]
async fn a_pop_that_does_not_block_is_put_back_when_it_is_late_or_unread() {
    let lab = Lab::start().await;
    let db = lab.connect("timeout=30s").await;
    db.rpush("q", [1, 2]).await.unwrap();
    lab.relay.hold_replies_after("LPOP");
    fails(db.with_timeout(ms(500)).lpop::<i64>("q").await, ErrorKind::Timeout);
    until_list_is(&lab.admin, "q", &[2]).await;
    lab.relay.release();
    until_list_is(&lab.admin, "q", &[1, 2]).await;

    let unread = support::poll_once(db.rpop::<i64>("q")).await;
    assert_eq!(db.llen("q").await.unwrap(), 1);
    drop(unread);
    soon(db.close()).await;
    assert_eq!(lab.admin.lrange::<i64>("q", 0, -1).await.unwrap(), [1, 2]);
}

#[tokio::test]
async fn a_worker_that_pops_again_at_once_still_gets_the_elements_in_order() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    db.rpush("q", [1, 2]).await.unwrap();
    let pop = || db.blpop::<String, i64>("q", None);
    cancel_behind_the_server(&lab, pop().ignore(), "q").await;
    assert_eq!([pop().await.unwrap().unwrap().1, pop().await.unwrap().unwrap().1], [1, 2]);
}

#[tokio::test]
async fn a_pop_that_outlasts_its_socket_is_put_back() {
    let lab = Lab::start().await;
    lab.admin.rpush("q", [1, 2, 3]).await.unwrap();
    for blocks in [false, true] {
        let db = lab.connect("timeout=500ms").await;
        lab.relay.hold_replies_after("POP");
        let error = match blocks {
            true => db.blpop::<String, i64>("q", None).await.unwrap_err(),
            false => db.lpop::<i64>("q").await.unwrap_err(),
        };
        assert!(error.may_have_run(), "{error}");
        until_list_is(&lab.admin, "q", &[2, 3]).await;
        lab.relay.release();
        until_list_is(&lab.admin, "q", &[1, 2, 3]).await;
    }
}

#[tokio::test]
async fn a_server_that_is_out_of_memory_takes_elements_back() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    db.rpush("q", [1, 2, 3]).await.unwrap();
    db.zadd("z", (1.5, "a")).await.unwrap();
    lab.run("CONFIG SET maxmemory 1").await;
    cancel_behind_the_server(&lab, db.brpop::<String, i64>("q", None).ignore(), "q").await;
    until_list_is(&db, "q", &[1, 2, 3]).await;
    cancel_behind_the_server(&lab, db.bzpopmin::<String, String>("z", None).ignore(), "z").await;
    eventually("it is back", async || db.zscore("z", "a").await.unwrap() == Some(1.5)).await;
}

#[tokio::test]
async fn a_pipeline_that_fails_for_another_command_puts_its_element_back() {
    let (db, scope) = support::client().await;
    let queue = &scope.key("q");
    db.rpush(queue, [1, 2]).await.unwrap();
    let error =
        db.pipeline((db.incr(queue), db.blpop::<String, i64>(queue, None))).await.unwrap_err();
    assert_eq!(error.index(), Some(0));
    until_list_is(&db, queue, &[1, 2]).await;
}
