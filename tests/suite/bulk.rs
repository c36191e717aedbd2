//! Bulk does not hold up the small calls of other tasks, and overtakes nothing that it must follow.

use crate::support::{Lab, client, eventually, fails, ms, open_second_socket, poll_once, soon};
use futures::future::{join_all, try_join_all};
use redlatch::{Client, ErrorKind, testing::Direction};
use tokio::task::JoinHandle;

fn megabytes(count: usize) -> Vec<u8> {
    vec![b'x'; count << 20]
}

fn in_a_task<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
    db: &Client,
    call: impl FnOnce(Client) -> F,
) -> JoinHandle<T> {
    tokio::spawn(call(db.clone()))
}

/// Keeps back the reply to `bulk`, which must name the key `bulky`, and makes a small call meanwhile.
async fn is_overtaken(lab: &Lab, db: &Client, bulk: impl FnOnce() -> JoinHandle<()>) {
    lab.relay.record();
    lab.relay.hold_replies_after("bulky");
    let bulk = bulk();
    lab.until_sent("bulky").await;
    soon(db.incr("small")).await.unwrap();
    assert!(!bulk.is_finished());
    lab.relay.release();
    bulk.await.unwrap();
}

#[tokio::test]
async fn a_small_call_overtakes_a_huge_value_a_huge_pipeline_and_a_reply_known_to_be_huge() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    open_second_socket(&db).await;
    let get = async |db: Client| assert_eq!(db.get("bulky").await.unwrap(), Some(megabytes(1)));

    let set = async |db: Client| db.set("bulky", megabytes(1)).await.unwrap();
    is_overtaken(&lab, &db, || in_a_task(&db, set)).await;

    let pipeline = async |db: Client| {
        let counts: Vec<_> = (0..10_000).map(|_| db.incr("bulky:count")).collect();
        assert!(db.pipeline(counts).await.unwrap().into_iter().eq(1..=10_000));
    };
    is_overtaken(&lab, &db, || in_a_task(&db, pipeline)).await;

    get(db.clone()).await;
    is_overtaken(&lab, &db, || in_a_task(&db, get)).await;
    assert_eq!(lab.relay.total_links(), 2);
}

#[tokio::test]
async fn a_small_call_overtakes_a_huge_reply_that_nobody_foresaw() {
    let lab = Lab::start().await;
    lab.admin.set("bulky", megabytes(8)).await.unwrap();
    let db = lab.connect("timeout=60s").await;
    open_second_socket(&db).await;
    lab.relay.throttle(1 << 20);
    let bulk = in_a_task(&db, async |db| db.get::<Vec<u8>>("bulky").await.unwrap());
    eventually("the reply is on its way", async || lab.relay.bytes(Direction::Replies) > 200_000)
        .await;

    assert_eq!(db.incr("small").await.unwrap(), 1);
    assert!(lab.relay.bytes(Direction::Replies) < 8 << 20);
    lab.relay.throttle(0);
    assert_eq!(bulk.await.unwrap(), Some(megabytes(8)));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_calls_of_each_task_keep_their_order_at_any_mix_of_sizes() {
    let (db, scope) = client().await;
    let tasks = (0..8).map(|seed| {
        let key = scope.key(format!("log{seed}"));
        in_a_task(&db, async move |db| {
            let mut random = fastrand::Rng::with_seed(seed);
            for _ in 0..10 {
                let sizes: Vec<u64> =
                    (0..20).map(|_| if random.u8(..5) == 0 { 140_000 } else { 3 }).collect();
                let appends = sizes.iter().map(|&size| db.append(&key, vec![b'x'; size as usize]));
                let lengths = try_join_all(appends).await.unwrap();
                let sums = sizes.iter().scan(0, |sum, size| {
                    *sum += size;
                    Some(*sum)
                });
                assert_eq!(lengths, sums.collect::<Vec<_>>());
                db.del(&key).await.unwrap();
            }
        })
    });
    join_all(tasks).await.into_iter().for_each(Result::unwrap);
}

#[tokio::test]
async fn a_huge_write_that_was_cancelled_or_timed_out_is_not_overtaken() {
    for times_out in [false, true] {
        let lab = Lab::start().await;
        let db = lab.connect("timeout=60s").await;
        open_second_socket(&db).await;
        let sent = lab.relay.bytes(Direction::Requests);
        lab.relay.throttle(1 << 20);
        let hasty = db.with_timeout(if times_out { ms(500) } else { ms(60_000) });
        let bulk = in_a_task(&hasty, async |db| db.set("key", megabytes(8)).await);
        eventually("it is begun", async || lab.relay.bytes(Direction::Requests) > sent).await;
        if times_out {
            assert!(fails(bulk.await.unwrap(), ErrorKind::Timeout).may_have_run());
        } else {
            bulk.abort();
            assert!(bulk.await.unwrap_err().is_cancelled());
        }

        let later = in_a_task(&db, async |db| db.set("key", "later").await.unwrap());
        tokio::time::sleep(ms(50)).await;
        lab.relay.throttle(0);
        later.await.unwrap();
        eventually("both have run", async || lab.calls("set").await == 2).await;
        assert_eq!(lab.admin.strlen("key").await.unwrap(), 5);
    }
}

#[tokio::test]
async fn a_huge_write_does_not_overtake_a_cancelled_small_one() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    open_second_socket(&db).await;
    lab.relay.record();
    lab.relay.hold_replies_after("earlier");
    let small = in_a_task(&db, async |db| db.set("key", "earlier").await);
    lab.until_sent("earlier").await;
    small.abort();
    assert!(small.await.unwrap_err().is_cancelled());

    let bulk = in_a_task(&db, async |db| db.set("key", megabytes(1)).await.unwrap());
    tokio::time::sleep(ms(100)).await;
    assert_eq!(lab.relay.times_sent("xxx"), 0, "the earlier write is not answered yet");
    lab.relay.release();
    bulk.await.unwrap();
    assert_eq!(lab.admin.strlen("key").await.unwrap(), 1 << 20);
}

#[tokio::test]
async fn bulk_takes_the_first_socket_when_the_server_allows_no_second() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    lab.run("CONFIG SET maxclients 2").await;
    for _ in 0..3 {
        db.append("key", megabytes(1)).await.unwrap();
    }
    assert_eq!(db.strlen("key").await.unwrap(), 3 << 20);
    eventually("a dial is refused", async || lab.info("rejected_connections").await > 0).await;
}

#[tokio::test]
async fn bulk_takes_the_first_socket_while_the_second_hangs_in_its_handshake() {
    let lab = Lab::start().await;
    let db = lab.connect("timeout=1h&connect_timeout=1h").await;
    lab.relay.hold_replies_after("HELLO");
    let both = futures::future::try_join(db.append("key", megabytes(1)), db.append("key", "x"));
    assert_eq!(soon(both).await.unwrap(), (1 << 20, (1 << 20) + 1));
}

#[tokio::test]
async fn both_sockets_leave_a_demoted_server_whichever_of_them_finds_out() {
    for (written, read) in [(1, 200_000), (200_000, 1)] {
        let (lab, primary) = (Lab::start().await, Lab::start().await);
        let db = lab.connect("timeout=30s").await;
        open_second_socket(&db).await;
        primary.relay.hold(Direction::Requests);
        lab.run(&format!("REPLICAOF 127.0.0.1 {}", primary.relay.addr().port())).await;
        lab.relay.redirect(primary.server.addr());

        db.set("key", vec![b'x'; written]).await.unwrap();
        let found = db.pipeline((db.strlen("key"), db.exists(vec![b'x'; read]))).await.unwrap();
        assert_eq!(found.0, written as u64);
    }
}

#[tokio::test]
async fn close_finishes_bulk_that_was_sent_and_leaves_no_socket() {
    let lab = Lab::start().await;
    let db = lab.connect("").await;
    let bulk = poll_once(db.append("key", megabytes(1))).await;
    db.close().await;
    assert_eq!(bulk.await.unwrap(), 1 << 20);
    lab.until_open(0).await;
}

#[tokio::test]
async fn nothing_waits_for_a_silent_second_socket_that_is_still_read_for_a_pop() {
    let lab = Lab::start().await;
    lab.admin.rpush("queue", [megabytes(1), megabytes(1), megabytes(1)]).await.unwrap();
    let db = lab.connect("timeout=2s").await;
    let patient = db.with_timeout(ms(30_000));
    open_second_socket(&patient).await;
    for _ in 0..2 {
        assert_eq!(patient.lpop("queue").await.unwrap(), Some(megabytes(1)));
    }
    let socket = async || patient.cmd::<u64>("CLIENT ID").await.unwrap();
    let first = socket().await;
    lab.relay.hold_replies_after("queue");
    assert!(db.with_timeout(ms(500)).lpop::<Vec<u8>>("queue").await.is_err());
    eventually("small calls are back on the first socket", async || socket().await == first).await;
    lab.relay.release();
    eventually("it is put back", async || lab.admin.llen("queue").await.unwrap() == 1).await;
}
