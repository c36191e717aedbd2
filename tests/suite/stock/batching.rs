//! Concurrent calls share runs of the script, and no run is long.

use super::{HOUR, counts, hold, shift_expiries, stocked, store_overdue_holds};
use crate::support::{self, Lab, eventually, fails, ms, poll_once, secs, soon};
use futures::future::join_all;
use redlatch::{Confirm, ErrorKind, Reserve, testing::Direction};
use std::assert_matches;

async fn runs(lab: &Lab) -> u64 {
    lab.calls("evalsha").await + lab.calls("eval").await
}

#[tokio::test]
async fn concurrent_calls_share_runs_of_bounded_size_and_keep_their_order() {
    let lab = Lab::start().await;
    let db = lab.connect("timeout=30s").await;
    stocked(&db, "s", 5000).await;
    let before = runs(&lab).await;
    // Each caller has a handle of its own, as in a service.
    let left = join_all((0..200).map(async |order| hold(&db.stock("s"), order, 1).await)).await;
    assert_eq!(left, (4800..5000).rev().collect::<Vec<_>>());
    // The runtime may start the first run before it has polled every caller.
    assert!(runs(&lab).await - before <= 2);

    let before = runs(&lab).await;
    let mut left =
        join_all((200..5000).map(async |order| hold(&db.stock("s"), order, 1).await)).await;
    left.sort();
    assert_eq!(left, (0..4800).collect::<Vec<_>>());
    assert!((19..100).contains(&(runs(&lab).await - before)));
}

#[tokio::test]
async fn a_lone_call_is_one_round_trip_and_waits_for_no_timer() {
    let lab = Lab::start().await;
    let stock = stocked(&lab.connect("").await, "s", 100).await;
    let before = runs(&lab).await;
    // With the clock stopped and the runtime never idle, no timer can fire.
    tokio::time::pause();
    let mut call = std::pin::pin!(hold(&stock, "o", 1));
    let start = std::time::Instant::now();
    while futures::poll!(&mut call).is_pending() {
        assert!(start.elapsed() < secs(30), "the call hangs");
        tokio::task::yield_now().await;
    }
    tokio::time::resume();
    assert_eq!(runs(&lab).await - before, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_crowd_on_several_clients_buys_exactly_the_stock() {
    let (db, scope) = support::client().await;
    let name = scope.key("s");
    let stock = stocked(&db, &name, 500).await;
    let clients = join_all((0..4).map(|_| scope.connect("timeout=30s"))).await;
    let buyers = (0..4000).zip(clients.iter().cycle()).map(|(order, db)| {
        let stock = db.stock(&name);
        // Each customer tries on two clients at once.
        tokio::spawn(async move {
            match stock.reserve(order, order / 2, 1, HOUR).await.unwrap() {
                Reserve::Held { .. } => {
                    assert_eq!(stock.confirm(order).await.unwrap(), Confirm::Confirmed);
                    Some(order / 2)
                }
                Reserve::CustomerHas { order: other } => {
                    assert_eq!(other, (order ^ 1).to_string());
                    None
                }
                state => {
                    assert_eq!(state, Reserve::SoldOut { left: 0 });
                    None
                }
            }
        })
    });
    let mut served: Vec<i32> =
        join_all(buyers).await.into_iter().flat_map(Result::unwrap).collect();
    assert_eq!(served.len(), 500);
    served.dedup();
    assert_eq!(served.len(), 500);
    assert_eq!(counts(&stock).await, [0, 0, 500]);
}

#[tokio::test]
async fn answers_are_right_and_runs_short_when_100_000_holds_expire_at_once() {
    let lab = Lab::start().await;
    store_overdue_holds(&lab.admin, "{s}", 100_000).await;
    let (stock, before) = (lab.admin.stock("{s}"), runs(&lab).await);
    let (last, everything) =
        tokio::join!(stock.confirm(100_000), stock.reserve("all", 99_999, 100_000, HOUR));
    assert_eq!(last.unwrap(), Confirm::NotHeld);
    assert_eq!(everything.unwrap(), Reserve::Held { left: 0, expires_in: HOUR });
    assert_eq!(runs(&lab).await - before, 101);

    // Nor does the server stop to free the orders.
    stock.clear().await.unwrap();
    eventually("memory is freed aside", async || lab.info("lazyfreed_objects").await > 0).await;
}

#[tokio::test]
async fn the_holds_of_a_crowd_expire_in_one_run() {
    let lab = Lab::start().await;
    let stock = stocked(&lab.admin, "{s}", 5000).await;
    join_all((0..5000).map(|order| hold(&stock, order, 1))).await;
    shift_expiries(&lab.admin, "{s}", -1).await;
    let before = runs(&lab).await;
    assert_eq!(counts(&stock).await, [5000, 0, 0]);
    assert_eq!(runs(&lab).await - before, 1);
}

#[tokio::test]
async fn the_largest_run_fits_in_lua() {
    let lab = Lab::start().await;
    store_overdue_holds(&lab.admin, "{s}", 10_000).await;
    let stock = lab.admin.stock("{s}");
    let calls = (0..1024).map(|n| stock.reserve(-n, -n, 1, HOUR + secs(n as u64)));
    for state in join_all(calls).await {
        assert_matches!(state, Ok(Reserve::Held { .. }));
    }
    assert_eq!(counts(&stock).await, [10_000 - 1024, 1024, 0]);
}

#[tokio::test]
async fn a_call_that_is_dropped_or_timed_out_in_the_queue_is_never_sent() {
    let lab = Lab::start().await;
    let db = lab.connect("timeout=30s").await;
    let stock = stocked(&db, "s", 100).await;
    lab.relay.record();
    lab.relay.hold_replies_after("o:ahead");
    let ahead = poll_once(hold(&stock, "ahead", 1)).await;
    lab.until_sent("o:ahead").await;

    for order in 0..1000 {
        drop(poll_once(hold(&stock, order, 1)).await);
    }
    let hasty = db.with_timeout(ms(20)).stock("s").reserve("hasty", "c", 1, HOUR).await;
    assert!(!fails(hasty, ErrorKind::Timeout).may_have_run());
    let patient = poll_once(hold(&stock, "patient", 1)).await;
    // A caller that goes after its call was sent holds up nobody.
    drop(ahead);
    lab.relay.release();
    assert_eq!(soon(patient).await, 98);
}

#[tokio::test]
async fn calls_in_one_run_keep_their_own_deadlines() {
    let lab = Lab::start().await;
    let db = lab.connect("timeout=30s").await;
    let stock = stocked(&db, "s", 100).await;
    let hurried = db.with_timeout(ms(500)).stock("s");
    lab.relay.hold(Direction::Replies);
    let patient = poll_once(hold(&stock, "patient", 1)).await;
    let error = fails(hurried.reserve("hasty", "c", 1, HOUR).await, ErrorKind::Timeout);
    lab.relay.release();
    assert_eq!(soon(patient).await, 99);
    assert_eq!(stock.cancel("hasty").await.unwrap(), u64::from(error.may_have_run()));
}

#[tokio::test]
async fn close_finishes_the_calls_that_have_begun() {
    let (db, scope) = support::client().await;
    let stock = stocked(&db, &scope.key("s"), 10).await;
    let begun = poll_once(hold(&stock, "o", 1)).await;
    db.close().await;
    assert_eq!(begun.await, 9);
    fails(stock.available().await, ErrorKind::Closed);
}

#[tokio::test]
async fn a_stock_keeps_its_client_alive_and_no_longer() {
    let lab = Lab::start().await;
    let stock = lab.connect("").await.stock("s");
    assert_eq!(stock.add("d", 1).await.unwrap(), 1);
    drop(stock);
    lab.until_open(0).await;
}

#[tokio::test]
async fn a_runtime_that_shuts_down_mid_call_leaves_the_stock_usable() {
    let (db, scope) = support::client().await;
    let stock = stocked(&db, &scope.key("s"), 10).await;
    std::thread::scope(|threads| {
        threads.spawn(|| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            drop(runtime.unwrap().block_on(poll_once(stock.available())));
        });
    });
    assert_eq!(hold(&stock, "o", 1).await, 9);
}
