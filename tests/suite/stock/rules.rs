//! Expiry by the real clock, limits, and names.

use super::{HOUR, counts, hold, shift_expiries, stocked};
use crate::support::{self, Lab, eventually, fails, ms};
use futures::future::join_all;
use redlatch::{Confirm, ErrorKind, Reserve};
use std::time::{Duration, Instant};

const MOST: u64 = (1 << 53) - 1;

#[tokio::test]
async fn a_hold_expires_by_itself_and_frees_its_customer() {
    let (db, scope) = support::client().await;
    let stock = stocked(&db, &scope.key("s"), 3).await;
    let start = Instant::now();
    let held = stock.reserve("o1", "ada", 2, ms(50)).await.unwrap();
    assert_eq!(held, Reserve::Held { left: 1, expires_in: ms(50) });
    // A repeat does not extend the hold.
    let is_released =
        async || stock.reserve("o1", "ada", 2, HOUR).await.unwrap() == Reserve::Released;
    eventually("the hold expires", is_released).await;
    assert!(start.elapsed() >= ms(50));

    assert_eq!(stock.confirm("o1").await.unwrap(), Confirm::NotHeld);
    assert_eq!(stock.cancel("o1").await.unwrap(), 0);
    let again = stock.reserve("o2", "ada", 3, HOUR).await.unwrap();
    assert_eq!(again, Reserve::Held { left: 0, expires_in: HOUR });
}

#[tokio::test]
async fn an_expired_order_stays_released_when_the_clock_goes_back() {
    let (db, scope) = support::client().await;
    let name = scope.key("s");
    let stock = stocked(&db, &name, 1).await;
    hold(&stock, "early", 1).await;
    shift_expiries(&db, &name, -2).await;
    hold(&stock, "late", 1).await;
    shift_expiries(&db, &name, 2).await;
    assert_eq!(stock.confirm("early").await.unwrap(), Confirm::NotHeld);
    assert_eq!(counts(&stock).await, [0, 1, 0]);
}

#[tokio::test]
async fn the_largest_amounts_are_exact() {
    let (db, scope) = support::client().await;
    let stock = stocked(&db, &scope.key("s"), MOST - 1).await;
    let error = fails(stock.add("more", 2).await, ErrorKind::Usage);
    assert!(error.to_string().contains("2^53 - 1") && !error.may_have_run(), "{error}");
    assert_eq!(stock.add("more", 1).await.unwrap(), MOST);
    assert_eq!(hold(&stock, "small", 1).await, MOST - 1);
    assert_eq!(hold(&stock, "large", MOST - 2).await, 1);
    assert_eq!(hold(&stock, "large", MOST - 2).await, 1);
    fails(stock.reserve("large", "large", MOST - 3, HOUR).await, ErrorKind::Usage);
    assert_eq!(stock.cancel("large").await.unwrap(), MOST - 2);

    let century = HOUR * 24 * 365 * 100;
    for _ in 0..2 {
        let state = stock.reserve("long", "long", MOST - 3, century).await.unwrap();
        let Reserve::Held { left: 2, expires_in } = state else { panic!("{state:?}") };
        assert!(century - expires_in < HOUR);
    }
    assert_eq!(stock.confirm("long").await.unwrap(), Confirm::Confirmed);
    assert_eq!(counts(&stock).await, [2, 1, MOST - 3]);
}

#[tokio::test]
async fn bad_input_is_refused_with_its_reason_and_changes_nothing() {
    let (db, scope) = support::client().await;
    let stock = stocked(&db, &scope.key("s"), 5).await;
    hold(&stock, "o", 1).await;
    let long = vec![b'x'; 4097];
    for (outcome, reason) in [
        (stock.add("d", 0).await.map(drop), "units must be from 1"),
        (stock.add("d", MOST + 1).await.map(drop), "units must be from 1"),
        (stock.add("first", 6).await.map(drop), "another number of units"),
        (stock.reserve("p", "p", 0, HOUR).await.map(drop), "units must be from 1"),
        (stock.reserve("p", "p", u64::MAX, HOUR).await.map(drop), "units must be from 1"),
        (stock.reserve("p", "p", 1, Duration::ZERO).await.map(drop), "longer than zero"),
        (stock.reserve("p", "p", 1, Duration::MAX).await.map(drop), "100 years"),
        (stock.reserve("o", "p", 1, HOUR).await.map(drop), "another customer"),
        (stock.reserve("o", "o", 2, HOUR).await.map(drop), "another number of units"),
        (stock.reserve("p", &long, 1, HOUR).await.map(drop), "the limit is 4096"),
        (stock.confirm(f64::NAN).await.map(drop), "NaN"),
        (db.stock(f64::NAN).available().await.map(drop), "NaN"),
    ] {
        let error = fails(outcome, ErrorKind::Usage);
        assert!(error.to_string().contains(reason) && !error.may_have_run(), "{error}");
    }
    assert_eq!(counts(&stock).await, [4, 1, 0]);
    let longest = stock.reserve(&long[1..], &long[1..], 1, HOUR).await.unwrap();
    assert_eq!(longest, Reserve::Held { left: 3, expires_in: HOUR });
}

/// Each name gets a stock of its own, and the keys of the same names are left alone.
pub(super) async fn check_odd_names(db: &redlatch::Client) {
    let names: [&[u8]; 11] =
        [b"", b"a", b"{a}", b"{", b"}", b"{}", b"{}a", b"a{", b"}{", b"{a}:~st@@@@x", b"\0\xff"];
    let sales = names.iter().zip(2..).map(async |(name, units)| {
        db.set(name, "mine").await.unwrap();
        let stock = db.stock(name);
        assert_eq!(stock.add("d", units).await.unwrap(), units);
        assert_eq!(hold(&stock, "o", 1).await, units - 1);
        stock
    });
    for (stock, name) in join_all(sales).await.iter().zip(names) {
        assert_eq!(stock.cancel("o").await.unwrap(), 1);
        stock.clear().await.unwrap();
        assert_eq!(db.get::<String>(name).await.unwrap().as_deref(), Some("mine"));
    }
}

#[tokio::test]
async fn any_name_is_a_stock_of_its_own() {
    let lab = Lab::start().await;
    check_odd_names(&lab.admin).await;
    let (stock, like_its_key) = (lab.admin.stock("{b}"), lab.admin.stock("{b}:~st@@@@"));
    assert_eq!(stock.add("d", 1).await.unwrap(), 1);
    assert_eq!(like_its_key.add("d", 2).await.unwrap(), 2);
}
