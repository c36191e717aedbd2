//! `Stock`.

mod batching;
mod failover;
mod faults;
mod format;
mod model;
mod rules;

use redlatch::{Client, Reserve, Script, Stock};
use std::time::Duration;

const HOUR: Duration = Duration::from_hours(1);

/// The keys of a stock whose name has a hash tag: its ledger and its holds.
fn keys(name: &str) -> [String; 2] {
    [format!("{name}:~st@@@@"), format!("{name}:~sh@@@@")]
}

/// A stock that has had one delivery.
async fn stocked(db: &Client, name: &str, units: u64) -> Stock {
    let stock = db.stock(name);
    assert_eq!(stock.add("first", units).await.unwrap(), units);
    stock
}

/// Holds units for an hour for a customer named like the order, and returns what is left.
async fn hold(stock: &Stock, order: impl ToString, units: u64) -> u64 {
    match stock.reserve(order.to_string(), order.to_string(), units, HOUR).await.unwrap() {
        Reserve::Held { left, .. } => left,
        other => panic!("expected a hold, found {other:?}"),
    }
}

/// What is available, held and confirmed.
async fn counts(stock: &Stock) -> [u64; 3] {
    let counts = stock.counts().await.unwrap();
    assert_eq!(counts.available + counts.held + counts.confirmed, counts.delivered);
    [counts.available, counts.held, counts.confirmed]
}

/// Moves every expiry, which to the stock is the same as the server's clock moving the other way.
async fn shift_expiries(db: &Client, name: &str, hours: i64) {
    static SHIFT: Script = Script::new(
        "for _, group in ipairs(redis.call('ZRANGE', KEYS[2], 0, -1)) do
           local expiry, units = string.match(redis.call('HGET', KEYS[1], group), '(%d+) (%d+)')
           expiry = string.format('%.0f', expiry + ARGV[1] * 3600e6)
           redis.call('HSET', KEYS[1], group, expiry .. ' ' .. units)
           redis.call('ZADD', KEYS[2], expiry, group)
         end",
    );
    db.eval::<()>(&SHIFT, keys(name), hours).await.unwrap();
}

/// Stores what lone callers leave behind: a group for every order, all long overdue.
async fn store_overdue_holds(db: &Client, name: &str, holds: u64) {
    static STORE: Script = Script::new(
        "for n = ARGV[1] + 1, ARGV[1] + 10000 do
           local group, order, customer = 'g:' .. n, 'o:' .. n, 'c:' .. n
           redis.call('HSET', KEYS[1], group, n .. ' 1', order, group .. ' 1 ' .. customer, customer, order)
           redis.call('ZADD', KEYS[2], n, group)
         end",
    );
    stocked(db, name, holds).await;
    for first in (0..holds).step_by(10_000) {
        db.eval::<()>(&STORE, keys(name), first).await.unwrap();
    }
    db.hset(&keys(name)[0], (("available", 0), ("groups", holds))).await.unwrap();
}
