//! Format version 1, which every later release must go on reading.

use super::{HOUR, counts, hold, keys, stocked};
use crate::support::{self, Lab, fails};
use redlatch::{Confirm, ErrorKind, Reserve};
use std::collections::BTreeMap;

#[tokio::test]
async fn the_keys_have_their_documented_names() {
    let lab = Lab::start().await;
    hold(&stocked(&lab.admin, "tickets", 2).await, "o", 1).await;
    let mut keys: Vec<String> = lab.admin.cmd("KEYS").arg("*").await.unwrap();
    keys.sort();
    assert_eq!(keys, ["tickets:~shCJOM", "tickets:~st@@AN"]);
}

#[tokio::test]
async fn a_stock_is_written_as_documented() {
    let (db, scope) = support::client().await;
    let name = scope.key("s");
    let stock = stocked(&db, &name, 10).await;
    for (order, units) in [("paid", 1), ("dropped", 2), ("open", 3)] {
        hold(&stock, order, units).await;
    }
    assert_eq!(stock.confirm("paid").await.unwrap(), Confirm::Confirmed);
    assert_eq!(stock.cancel("dropped").await.unwrap(), 2);

    let [ledger, holds] = keys(&name);
    let mut fields: BTreeMap<String, String> = db.hgetall(ledger).await.unwrap();
    let created: u64 = fields.remove("created").unwrap().parse().unwrap();
    let dropped = fields.remove("o:dropped").unwrap();
    let token = dropped.strip_prefix("cancelled:").unwrap().strip_suffix(" 2 c:dropped").unwrap();
    token.parse::<u64>().unwrap();
    let groups: Vec<(String, f64)> =
        db.cmd("ZRANGE").key(holds).arg((0, -1, "WITHSCORES")).await.unwrap();
    let [(group, expiry)] = &groups[..] else { panic!("{groups:?}") };
    assert_eq!((&**group, (*expiry as u64 - created) / HOUR.as_micros() as u64), ("g:3", 1));
    let fields: Vec<_> = fields.iter().map(|(field, value)| format!("{field}={value}")).collect();
    let expected = [
        "available=6",
        "c:dropped=o:dropped",
        "c:open=o:open",
        "c:paid=o:paid",
        "confirmed=1",
        "d:first=10",
        "delivered=10",
        "format=1",
        &format!("g:3={expiry} 3"),
        "groups=3",
        "o:open=g:3 3 c:open",
        "o:paid=confirmed 1 c:paid",
    ];
    assert_eq!(fields, expected);
}

#[tokio::test]
async fn a_stock_is_read_as_documented() {
    let (db, scope) = support::client().await;
    let name = scope.key("s");
    let [ledger, holds] = keys(&name);
    let fields = "format=1,created=5,delivered=20,available=10,confirmed=1,groups=9,d:d=20,\
        o:paid=confirmed 1 c:ada,c:ada=o:paid,o:dropped=cancelled:77 2 c:bo,c:bo=o:dropped,\
        o:open=g:9 4 c:cy,c:cy=o:open,g:9=9000000000000000 4,\
        o:late=g:8 5 c:di,c:di=o:late,g:8=6 5,o:gone=g:7 1 c:ed,c:ed=o:gone";
    let fields: Vec<_> = fields.split([',', '=']).collect();
    db.hset(ledger, fields).await.unwrap();
    db.cmd::<()>("ZADD").key(holds).arg((6, "g:8", 9e15, "g:9")).await.unwrap();

    let stock = db.stock(&name);
    assert_eq!(counts(&stock).await, [15, 4, 1]);
    assert_eq!(stock.add("d", 20).await.unwrap(), 15);
    for (order, customer, units, state) in [
        ("paid", "ada", 1, Reserve::Confirmed),
        ("dropped", "bo", 2, Reserve::Released),
        ("late", "di", 5, Reserve::Released),
        ("gone", "ed", 1, Reserve::Released),
        ("new", "cy", 1, Reserve::CustomerHas { order: "open".into() }),
    ] {
        assert_eq!(stock.reserve(order, customer, units, HOUR).await.unwrap(), state);
    }
    assert_eq!(stock.cancel("open").await.unwrap(), 4);
}

#[tokio::test]
async fn a_later_format_is_refused_and_left_alone() {
    let (db, scope) = support::client().await;
    let name = scope.key("s");
    let [ledger, _] = keys(&name);
    db.hset(&ledger, ("format", 2)).await.unwrap();
    let stock = db.stock(&name);
    for outcome in [stock.add("d", 1).await.map(drop), stock.clear().await] {
        let error = fails(outcome, ErrorKind::Config);
        assert!(error.to_string().contains("format 2") && !error.may_have_run(), "{error}");
    }
    assert_eq!(db.hgetall::<Vec<String>>(ledger).await.unwrap(), ["format", "2"]);
}

#[tokio::test]
async fn a_stock_without_a_delivery_has_no_keys() {
    let (db, scope) = support::client().await;
    let name = scope.key("s");
    let stock = stocked(&db, &name, 2).await;
    hold(&stock, "o", 1).await;
    for _ in 0..2 {
        stock.clear().await.unwrap();
        assert_eq!(stock.reserve("o", "c", 1, HOUR).await.unwrap(), Reserve::SoldOut { left: 0 });
        assert_eq!(stock.confirm("o").await.unwrap(), Confirm::NotHeld);
        for key in keys(&name) {
            assert!(!db.exists(key).await.unwrap());
        }
    }
}
