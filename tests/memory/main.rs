//! Memory stays bounded. A binary of its own, because it counts every allocation of its process.

mod limits;

use futures::{StreamExt, future::try_join_all};
use peak_alloc::PeakAlloc;
use redlatch::{
    Client, ErrorKind, Event,
    testing::{Direction, Relay, Server},
};
use std::{assert_matches, time::Duration};
use tokio::sync::Mutex;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;
static ONE_TEST_AT_A_TIME: Mutex<()> = Mutex::const_new(());

const MIB: usize = 1 << 20;

/// How far the heap has grown since a starting point.
struct Growth(usize);

impl Growth {
    fn from_now() -> Growth {
        HEAP.reset_peak_usage();
        Growth(HEAP.current_usage())
    }

    #[track_caller]
    fn assert_within(&self, peak_limit: usize, kept_limit: usize) {
        let (peak, kept) =
            (HEAP.peak_usage().saturating_sub(self.0), HEAP.current_usage().saturating_sub(self.0));
        println!(
            "the heap grew by {} KiB at most, and by {} KiB in the end",
            peak / 1024,
            kept / 1024
        );
        assert!(
            peak <= peak_limit && kept <= kept_limit,
            "grew by {peak} bytes at most, and kept {kept}"
        );
    }
}

fn lazy(url: String, settings: &str) -> Client {
    let protocol = std::env::var("REDLATCH_PROTOCOL").ok().filter(|value| !value.is_empty());
    Client::lazy(format!(
        "{url}?timeout=1h&protocol={}&{settings}",
        protocol.as_deref().unwrap_or("3")
    ))
    .unwrap()
}

/// Makes `2_000 * rounds` calls that are all given up, 2,000 at a time.
async fn from_many_tasks<F>(rounds: usize, call: impl Fn() -> F + Clone + Send + 'static)
where
    F: Future<Output = ()> + Send,
{
    let tasks = (0..2_000).map(|_| {
        let call = call.clone();
        tokio::spawn(async move {
            for _ in 0..rounds {
                call().await;
            }
        })
    });
    try_join_all(tasks).await.unwrap();
}

#[tokio::test]
async fn calls_that_time_out_while_the_server_is_down_are_freed_and_never_run() {
    let _alone = ONE_TEST_AT_A_TIME.lock().await;
    let mut server = Server::start().await.unwrap();
    let db = lazy(server.url(), "");
    db.ping().await.unwrap();
    server.stop();
    let hasty = db.with_timeout(Duration::from_millis(10));
    hasty.ping().await.unwrap_err();

    let growth = Growth::from_now();
    // 200,000 calls with 200 bytes of key each: 40 MB if they were kept.
    from_many_tasks(100, move || {
        let db = hasty.clone();
        async move {
            let error = db.incr([b'n'; 200]).await.unwrap_err();
            assert_eq!(
                (error.kind(), error.may_have_run()),
                (ErrorKind::Timeout, false),
                "{error}"
            );
        }
    })
    .await;
    growth.assert_within(8 * MIB, MIB);

    server.restart().await.unwrap();
    assert_eq!(db.incr([b'n'; 200]).await.unwrap(), 1);
}

#[tokio::test]
async fn calls_that_are_dropped_while_the_server_is_down_are_freed_and_never_run() {
    let _alone = ONE_TEST_AT_A_TIME.lock().await;
    let mut server = Server::start().await.unwrap();
    server.stop();
    let db = lazy(server.url(), "");
    let mut oldest = Box::pin(db.incr([b'n'; 1_000]));
    assert!(futures::poll!(&mut oldest).is_pending());

    let growth = Growth::from_now();
    for _ in 0..500 {
        for _ in 0..100 {
            assert!(futures::poll!(Box::pin(db.incr([b'n'; 1_000]))).is_pending());
        }
        tokio::task::yield_now().await;
    }
    growth.assert_within(8 * MIB, 8 * MIB);

    server.restart().await.unwrap();
    assert_eq!((oldest.await.unwrap(), db.incr([b'n'; 1_000]).await.unwrap()), (1, 2));
}

#[tokio::test]
async fn calls_to_a_server_that_does_not_answer_stay_within_the_budget() {
    let _alone = ONE_TEST_AT_A_TIME.lock().await;
    let server = Server::start().await.unwrap();
    let relay = Relay::start(server.addr()).await.unwrap();
    let db = lazy(relay.url(), "request_budget=1MiB");
    db.ping().await.unwrap();
    relay.hold(Direction::Replies);

    let growth = Growth::from_now();
    let hasty = db.with_timeout(Duration::from_millis(10));
    from_many_tasks(20, move || {
        let db = hasty.clone();
        async move {
            assert_eq!(db.set("k", vec![b'x'; 1_000]).await.unwrap_err().kind(), ErrorKind::Timeout)
        }
    })
    .await;
    growth.assert_within(16 * MIB, 6 * MIB);
}

#[tokio::test]
async fn a_subscriber_that_never_reads_keeps_16_mib_and_stalls_no_other() {
    let _alone = ONE_TEST_AT_A_TIME.lock().await;
    let server = Server::start().await.unwrap();
    let db = lazy(server.url(), "");
    let (mut idle, mut busy) =
        (db.subscribe("feed").await.unwrap(), db.subscribe("feed").await.unwrap());

    let growth = Growth::from_now();
    let burst = db.pipeline(vec![db.publish("feed", [b'x'; 1_024]); 500]);
    for _ in 0..200 {
        burst.clone().await.unwrap();
        for _ in 0..500 {
            assert_matches!(busy.next().await, Some(Event::Message(_)));
        }
    }
    growth.assert_within(24 * MIB, 22 * MIB);

    let Some(Event::Gap(gap)) = idle.next().await else { panic!("the loss is not reported") };
    assert!((100_000 - 16_384..90_000).contains(&gap.dropped().unwrap()), "{gap}");
}

#[tokio::test]
async fn large_transfers_leave_no_large_buffer_behind() {
    let _alone = ONE_TEST_AT_A_TIME.lock().await;
    let server = Server::start().await.unwrap();
    let (db, limited) = (lazy(server.url(), ""), lazy(server.url(), "max_reply_size=1MiB"));
    db.set("small", "x").await.unwrap();

    let growth = Growth::from_now();
    db.set("big", vec![b'x'; 32 * MIB]).await.unwrap();
    let (big, small) =
        tokio::try_join!(db.get::<redlatch::Bytes>("big"), db.get::<redlatch::Bytes>("small"))
            .unwrap();
    drop(big);
    // Also on a connection that stays busy, with replies that are large but far smaller.
    let began = std::time::Instant::now();
    while HEAP.current_usage() > growth.0 + MIB && began.elapsed().as_secs() < 30 {
        db.getrange::<redlatch::Bytes>("big", 0, 50_000).await.unwrap();
    }
    growth.assert_within(4 * 32 * MIB, 2 * MIB);
    assert_eq!(small.unwrap(), "x");

    // A reply past the limit is skipped, not gathered.
    let growth = Growth::from_now();
    limited.get::<redlatch::Bytes>("big").await.unwrap_err();
    limited.ping().await.unwrap();
    growth.assert_within(8 * MIB, 8 * MIB);
}
