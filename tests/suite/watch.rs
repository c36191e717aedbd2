//! Optimistic transactions with `Watch` and `check_and_set`.

use crate::support::{self, Lab, fails, secs, soon};
use futures::future::try_join_all;
use redlatch::{Client, Commit, ErrorKind, Script};

#[tokio::test]
async fn a_commit_is_retried_when_a_watched_key_changed() {
    let (db, scope) = support::client().await;
    let key = &scope.key("k");
    db.set(key, 1).await.unwrap();
    let mut tx = db.watch();
    assert_eq!(tx.read(db.get(key)).await.unwrap(), Some(1));
    scope.connect("").await.set(key, 2).await.unwrap();
    assert_eq!(tx.commit(db.set(key, 3)).await.unwrap(), Commit::Retry);

    assert_eq!(tx.read(db.get(key)).await.unwrap(), Some(2));
    assert_eq!(tx.commit(db.incr(key)).await.unwrap(), Commit::Done(3));
}

#[tokio::test]
async fn every_key_of_every_read_is_watched() {
    let (db, scope) = support::client().await;
    let keys = scope.keys(["a", "b", "c", "d"]);
    let [a, b, c, d] = &keys;
    for changed in &keys {
        let mut tx = db.watch();
        tx.read((db.mget::<i64>([a, b]), db.exists(c))).await.unwrap();
        tx.read(db.cmd::<u64>("STRLEN").key(d)).await.unwrap();
        db.incr(changed).await.unwrap();
        assert_eq!(tx.commit(()).await.unwrap(), Commit::Retry, "{changed}");
    }
}

#[tokio::test]
async fn a_raw_read_whose_keys_are_not_marked_is_refused() {
    let (db, scope) = support::client().await;
    let unmarked = db.cmd::<u64>("STRLEN").arg(scope.key("k"));
    assert!(fails(db.watch().read(unmarked).await, ErrorKind::Usage).to_string().contains("key()"));
}

#[tokio::test]
async fn another_tasks_transaction_does_not_clear_a_watch() {
    let (db, scope) = support::client().await;
    let [key, other] = &scope.keys(["k", "other"]);
    let mut tx = db.watch();
    tx.read(db.get::<i64>(key)).await.unwrap();
    db.transaction(db.incr(other)).await.unwrap();
    db.check_and_set(db.exists(other), |_| Some(db.incr(other))).await.unwrap();
    db.set(key, 0).await.unwrap();
    assert_eq!(tx.commit(db.set(key, 1)).await.unwrap(), Commit::Retry);
    assert_eq!(db.get(key).await.unwrap(), Some(0));
}

#[tokio::test]
async fn a_dropped_watch_writes_nothing_and_leaves_no_watch_behind() {
    let (_, scope) = support::client().await;
    let db = scope.connect("watch_pool=1").await;
    let [key, other] = &scope.keys(["k", "other"]);
    let mut abandoned = db.watch();
    abandoned.read(db.get::<i64>(key)).await.unwrap();
    drop(abandoned.commit(db.set(key, 100)));
    drop(abandoned);

    let mut tx = db.watch();
    tx.read(db.exists(other)).await.unwrap();
    assert_eq!(db.incr(key).await.unwrap(), 1);
    assert_eq!(tx.commit(db.incr(other)).await.unwrap(), Commit::Done(1));
}

#[tokio::test]
async fn a_failed_commit_leaves_nothing_behind_on_its_connection() {
    let (_, scope) = support::client().await;
    let db = scope.connect("watch_pool=1").await;
    let [key, other] = &scope.keys(["k", "other"]);
    for (bad, kind) in [
        ("GET", ErrorKind::Server),
        ("SELECT 1", ErrorKind::Usage),
        ("SUBSCRIBE a", ErrorKind::Usage),
    ] {
        let mut failing = db.watch();
        failing.read(db.exists(key)).await.unwrap();
        assert!(
            !fails(failing.commit((db.incr(key), db.cmd::<()>(bad))).await, kind).may_have_run()
        );
        drop(failing);

        let mut tx = db.watch();
        tx.read(db.exists(other)).await.unwrap();
        db.set(key, 0).await.unwrap();
        assert_eq!(tx.commit(db.get(key)).await.unwrap(), Commit::Done(Some(0)));
    }
}

#[tokio::test]
async fn a_run_time_error_in_a_commit_is_not_a_conflict() {
    let (db, scope) = support::client().await;
    let key = &scope.key("k");
    let mut attempts = 0;
    let result = db.check_and_set(db.exists(key), |_| {
        attempts += 1;
        Some((db.incr(key), db.lpush(key, 1)))
    });
    let error = fails(result.await, ErrorKind::Server);
    assert_eq!((error.index(), error.may_have_run(), attempts), (Some(1), true, 1));
    assert_eq!(db.get(key).await.unwrap(), Some(1));
}

#[tokio::test]
async fn a_read_refuses_writes_and_a_commit_needs_a_read() {
    static WRITE: Script = Script::new("return redis.call('INCR', KEYS[1])");
    let (db, scope) = support::client().await;
    let key = &scope.key("k");
    fails(db.watch().read((db.exists(key), db.incr(key))).await, ErrorKind::Usage);
    fails(db.watch().read(db.eval::<i64>(&WRITE, key, ())).await, ErrorKind::Usage);
    fails(db.watch().read(db.blpop::<String, i64>(key, None)).await, ErrorKind::Usage);
    fails(db.watch().commit(db.incr(key)).await, ErrorKind::Usage);
    assert!(!db.exists(key).await.unwrap());

    let mut tx = db.watch();
    tx.read(db.exists(key)).await.unwrap();
    assert_eq!(tx.commit(db.eval::<i64>(&WRITE, key, ())).await.unwrap(), Commit::Done(1));
    fails(tx.commit(db.incr(key)).await, ErrorKind::Usage);
    assert_eq!(db.get(key).await.unwrap(), Some(1));
}

#[tokio::test]
async fn nesting_that_would_escape_the_watch_is_refused() {
    let (db, scope) = support::client().await;
    let key = &scope.key("k");
    let stranger = scope.connect("").await;
    fails(db.watch().read(stranger.exists(key)).await, ErrorKind::Usage);
    fails(db.watch().read(db.transaction(db.exists(key))).await, ErrorKind::Usage);
    let mut tx = db.watch();
    fails(db.pipeline(tx.read(db.exists(key))).await, ErrorKind::Usage);
    tx.read(db.exists(key)).await.unwrap();
    fails(db.pipeline(tx.commit(db.incr(key))).await, ErrorKind::Usage);
    assert!(!db.exists(key).await.unwrap());
}

#[tokio::test]
async fn an_attempt_takes_two_round_trips_and_none_at_checkout() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    let increment = async || {
        db.check_and_set((db.exists("a"), db.exists("b")), |_| Some(db.incr("a"))).await.unwrap()
    };
    increment().await;
    let before = lab.relay.round_trips();
    assert_eq!([increment().await, increment().await], [Some(2), Some(3)]);
    assert_eq!(lab.relay.round_trips() - before, 4);
}

/// Changes a key from inside a closure that cannot await.
fn set_now(db: &Client, key: &str, value: i64) {
    tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(db.set(key, value)))
        .unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn declining_counts_only_if_the_reads_were_one_snapshot() {
    let (db, scope) = support::client().await;
    let [a, b] = &scope.keys(["a", "b"]);
    let mut seen = Vec::new();
    let result = db.check_and_set([db.get::<i64>(a), db.get(b)], |values| {
        if seen.is_empty() {
            set_now(&db, a, 1);
        }
        seen.push(values);
        None::<()>
    });
    assert_eq!(result.await.unwrap(), None);
    assert_eq!(seen, [[None, None], [Some(1), None]]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn endless_conflicts_back_off_and_end_in_an_error() {
    let (db, scope) = support::client().await;
    let key = &scope.key("k");
    let hasty = db.with_timeout(secs(1));
    let mut attempts = 0;
    let result = hasty.check_and_set(db.exists(key), |_| {
        attempts += 1;
        set_now(&db, key, attempts);
        Some(db.set(key, -1))
    });
    let error = soon(result).await.unwrap_err();
    assert_eq!((error.kind(), error.may_have_run()), (ErrorKind::Conflict, false), "{error}");
    assert!((2..500).contains(&attempts), "{attempts} attempts");
    assert_eq!(db.get(key).await.unwrap(), Some(attempts));
}

#[tokio::test]
async fn a_hand_written_loop_ends_at_the_deadline_too() {
    let (db, scope) = support::client().await;
    let key = &scope.key("k");
    let mut tx = db.with_timeout(secs(1)).watch();
    let attempts = async {
        loop {
            tx.read(db.exists(key)).await?;
            db.incr(key).await?;
            assert_eq!(tx.commit(db.del(key)).await?, Commit::Retry);
        }
    };
    fails::<()>(soon(attempts).await, ErrorKind::Conflict);
}

#[tokio::test]
async fn a_watch_can_be_used_again_long_after_its_commit() {
    let (db, scope) = support::client().await;
    let key = &scope.key("k");
    let mut tx = db.watch();
    for count in 1..=2 {
        tx.read(db.exists(key)).await.unwrap();
        assert_eq!(tx.commit(db.incr(key)).await.unwrap(), Commit::Done(count));
        tokio::time::pause();
        tokio::time::advance(secs(10)).await;
        tokio::time::resume();
    }
}

#[tokio::test]
async fn rivals_in_one_process_take_turns_instead_of_wasting_attempts() {
    let (db, scope) = support::client().await;
    let (db, key) = (db.with_timeout(secs(30)), &scope.key("n"));
    let attempts = std::cell::Cell::new(0);
    let increment = |_| {
        db.check_and_set(db.get::<i64>(key), |count| {
            attempts.set(attempts.get() + 1);
            Some(db.set(key, count.unwrap_or(0) + 1))
        })
    };
    try_join_all((0..300).map(increment)).await.unwrap();
    assert_eq!(db.get(key).await.unwrap(), Some(300));
    assert!(attempts.get() < 4 * 300, "{} attempts", attempts.get());
}

#[tokio::test]
async fn a_rival_that_stalls_in_its_turn_does_not_block_the_others() {
    let (db, scope) = support::client().await;
    let key = &scope.key("n");
    let (mut stalled, mut tx) = (db.watch(), db.watch());
    stalled.read(db.exists(key)).await.unwrap();
    tx.read(db.exists(key)).await.unwrap();
    db.incr(key).await.unwrap();
    assert_eq!(stalled.commit(db.incr(key)).await.unwrap(), Commit::Retry);
    assert_eq!(tx.commit(db.incr(key)).await.unwrap(), Commit::Retry);

    stalled.read(db.exists(key)).await.unwrap();
    tx.read(db.exists(key)).await.unwrap();
    assert_eq!(tx.commit(db.incr(key)).await.unwrap(), Commit::Done(2));
    assert_eq!(stalled.commit(db.incr(key)).await.unwrap(), Commit::Retry);
}

#[tokio::test]
async fn attempts_do_not_queue_for_a_key_that_they_only_read() {
    let (db, scope) = support::client().await;
    let [price, mine, theirs] = &scope.keys(["price", "mine", "theirs"]);
    let (mut stalled, mut tx) = (db.watch(), db.watch());
    stalled.read(db.mget::<i64>([price, theirs])).await.unwrap();
    tx.read(db.mget::<i64>([price, mine])).await.unwrap();
    db.incr(price).await.unwrap();
    assert_eq!(stalled.commit(db.incr(theirs)).await.unwrap(), Commit::Retry);
    assert_eq!(tx.commit(db.incr(mine)).await.unwrap(), Commit::Retry);
    stalled.read(db.mget::<i64>([price, theirs])).await.unwrap();

    // A paused clock stands still while a blocking task runs, so no wait for a turn could run out.
    let (_finished, waiting) = std::sync::mpsc::channel::<()>();
    let clock_stopper = tokio::task::spawn_blocking(move || waiting.recv_timeout(secs(30)));
    tokio::time::pause();
    tx.read(db.mget::<i64>([price, mine])).await.unwrap();
    assert_eq!(tx.commit(db.incr(mine)).await.unwrap(), Commit::Done(1));
    assert!(!clock_stopper.is_finished());
}

#[tokio::test]
async fn a_transaction_that_only_reads_a_contested_key_does_not_take_turns() {
    let (db, scope) = support::client().await;
    let (hot, own) = (&scope.key("hot"), &scope.key("own"));
    let mut writer = db.watch();
    writer.read(db.exists(hot)).await.unwrap();
    db.incr(hot).await.unwrap();
    assert_eq!(writer.commit(db.incr(hot)).await.unwrap(), Commit::Retry);
    writer.read(db.exists(hot)).await.unwrap();

    // While the clock stands still, a turn that is held never ends.
    tokio::time::pause();
    let (keep_still, stop) = std::sync::mpsc::channel::<()>();
    let still = tokio::task::spawn_blocking(move || stop.recv_timeout(secs(30)));
    let copied = db.check_and_set(db.get::<i64>(hot), |value| Some(db.set(own, value?))).await;
    assert!(!still.is_finished());
    tokio::time::resume();
    drop(keep_still);
    assert_eq!(copied.unwrap(), Some(()));
    assert_eq!(writer.commit(db.incr(hot)).await.unwrap(), Commit::Done(2));
}
