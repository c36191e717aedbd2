//! A write never runs twice, and `may_have_run` tells the truth.

use crate::support::{Lab, eventually, fails, ms, poll_once};
use redlatch::{
    Client, ErrorKind, Script,
    testing::{Direction, Server},
};

static INCREMENT: Script = Script::new("return redis.call('INCR', KEYS[1])");

/// Cuts the client's link, and returns once the client has noticed that it cannot get another.
async fn begin_outage(lab: &Lab, db: &Client) {
    let links = lab.relay.total_links();
    lab.relay.refuse(true);
    lab.relay.cut();
    eventually("the client reconnects", async || {
        db.with_timeout(ms(20)).ping().await.unwrap_err();
        lab.relay.total_links() > links
    })
    .await;
}

#[tokio::test]
async fn a_write_whose_reply_is_lost_runs_once_and_says_that_it_may_have() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    db.script_load(&INCREMENT).await.unwrap();
    let dedicated = db.dedicated();
    let writes = [
        db.incr("counter").ignore(),
        dedicated.incr("counter").ignore(),
        db.cmd::<()>("INCRBYFLOAT").key("counter").arg(1).ignore(),
        db.eval::<()>(&INCREMENT, "counter", ()),
        db.pipeline((db.get::<i64>("other"), db.incr("counter"))).ignore(),
        db.transaction((db.get::<i64>("other"), db.incr("counter"))).ignore(),
    ];
    for (write, runs) in writes.into_iter().zip(1..) {
        lab.relay.cut_before_reply("counter");
        assert!(fails(write.await, ErrorKind::Connection).may_have_run(), "write {runs}");
        db.ping().await.unwrap();
        assert_eq!(lab.admin.get("counter").await.unwrap(), Some(runs));
    }
}

#[tokio::test]
async fn a_read_whose_reply_is_lost_is_sent_again() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    db.set("answer", 42).await.unwrap();
    let get = || db.get::<i64>("answer");
    for read in [get(), db.pipeline(get()), db.transaction(get())] {
        lab.relay.cut_before_reply("answer");
        assert_eq!(read.await.unwrap(), Some(42));
    }
    lab.relay.cut_before_reply("answer");
    assert_eq!(db.cmd::<u64>("strlen").key("answer").await.unwrap(), 2);
    assert_eq!(lab.relay.total_links(), 5);
}

#[tokio::test]
async fn an_unknown_command_counts_as_a_write_unless_marked_read_only() {
    let lab = Lab::with(Server::builder().args("rename-command", ["GET", "MODULE.GET"])).await;
    let db = lab.connect("").await;
    db.set("answer", 42).await.unwrap();
    let read = || db.cmd::<i64>("MODULE.GET").key("answer");
    lab.relay.cut_before_reply("answer");
    assert!(fails(read().await, ErrorKind::Connection).may_have_run());
    lab.relay.cut_before_reply("answer");
    assert_eq!(read().read_only().await.unwrap(), 42);
}

#[tokio::test]
async fn a_sort_is_a_write_only_when_it_stores() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    db.rpush("list", [2, 1]).await.unwrap();
    lab.relay.cut_before_reply("SORT");
    assert_eq!(db.sort::<i64>("list").await.unwrap(), [1, 2]);
    lab.relay.cut_before_reply("SORT");
    assert!(
        fails(db.sort::<i64>("list").store("sorted").await, ErrorKind::Connection).may_have_run()
    );
}

#[tokio::test]
async fn a_cut_at_any_byte_neither_repeats_a_write_nor_denies_one() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    let batch = || db.pipeline((db.incr("a"), db.transaction((db.incr("b"), db.incr("c")))));
    for direction in [Direction::Requests, Direction::Replies] {
        for byte in (0..).step_by(3) {
            db.transaction(db.del(["a", "b", "c"])).await.unwrap();
            lab.relay.cut_after(direction, byte);
            let result = batch().await;
            lab.relay.cut_after(direction, usize::MAX);
            db.ping().await.unwrap();
            let counts = lab.admin.mget::<i64>(["a", "b", "c"]).await.unwrap();
            assert!(
                counts.iter().all(|count| *count <= Some(1)) && counts[1] == counts[2],
                "{counts:?} at {byte}"
            );
            match result {
                Ok(replies) => {
                    assert_eq!(replies, (1, (1, 1)));
                    assert!(byte > 30, "the cut at {byte} went unnoticed");
                    break;
                }
                Err(error) => {
                    assert!(error.may_have_run() || counts == [None; 3], "{error} at {byte}")
                }
            }
        }
    }
}

#[tokio::test]
async fn a_write_made_during_an_outage_is_sent_once_it_ends() {
    let lab = Lab::start().await;
    let db = lab.connect("timeout=30s").await;
    begin_outage(&lab, &db).await;
    let write = poll_once(db.incr("n")).await;
    lab.relay.refuse(false);
    assert_eq!(write.await.unwrap(), 1);
}

#[tokio::test]
async fn a_write_whose_caller_has_gone_or_timed_out_is_never_sent() {
    let lab = Lab::start().await;
    let db = lab.connect("timeout=30s").await;
    begin_outage(&lab, &db).await;
    lab.relay.record();
    drop(poll_once(db.incr("dropped")).await);
    drop(poll_once(db.dedicated().incr("dropped")).await);
    let hasty = db.with_timeout(ms(20));
    let neglected = poll_once(hasty.incr("neglected")).await;
    assert!(!fails(hasty.transaction(db.incr("late")).await, ErrorKind::Timeout).may_have_run());
    assert!(!fails(hasty.incr("late").await, ErrorKind::Timeout).may_have_run());

    lab.relay.refuse(false);
    db.ping().await.unwrap();
    assert!(!fails(neglected.await, ErrorKind::Timeout).may_have_run());
    assert_eq!(lab.relay.times_sent("INCR"), 0);
}

#[tokio::test]
async fn a_write_that_times_out_in_flight_may_have_run() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    lab.relay.hold(Direction::Replies);
    assert!(fails(db.with_timeout(ms(300)).incr("n").await, ErrorKind::Timeout).may_have_run());
    lab.relay.release();
    assert_eq!(db.get("n").await.unwrap(), Some(1));
}

#[tokio::test]
async fn commands_refused_by_a_loading_server_run_once_it_has_loaded() {
    let mut lab =
        Lab::with(Server::builder().arg("appendonly", "yes").arg("key-load-delay", 20)).await;
    lab.admin.pipeline(vec![lab.admin.incr("loaded"); 15_000]).await.unwrap();
    lab.server.restart().await.unwrap();
    let db = lab.connect("timeout=30s").await;
    let finish_loading = async {
        let errors = || lab.admin.cmd::<String>("INFO errorstats");
        eventually("a command is refused", async || errors().await.unwrap().contains("LOADING"))
            .await;
        // Only saves time, and Redis 6.2 refuses it.
        lab.admin.cmd::<()>("CONFIG SET key-load-delay 0").await.ok();
        Ok(())
    };
    let results = tokio::try_join!(
        db.incr("loaded"),
        db.pipeline([db.incr("a"), db.incr("a")]),
        db.transaction([db.incr("b"), db.incr("b")]),
        db.eval::<i64>(&INCREMENT, "c", ()),
        finish_loading,
    );
    assert_eq!(results.unwrap(), (15_001, [1, 2], [1, 2], 1, ()));
}
