//! Buyers race for money and stock.

use crate::support::{self, Lab, fails, ms, secs, with_settings};
use futures::future::try_join_all;
use redlatch::{
    Client, ErrorKind, Result, Script,
    testing::{Direction, Server},
};
use std::collections::HashMap;

async fn buy_crabs(db: &Client, count: i64) -> Result<bool> {
    let reads = (db.hmget::<i64>("market", ["price", "crabs"]), db.hget::<i64>("buyer", "funds"));
    let purchase = db.check_and_set(reads, |(market, funds)| {
        let (cost, in_stock) = (market[0]? * count, market[1]?);
        (in_stock >= count && funds? >= cost).then(|| {
            let transfer = |from, to, field, amount: i64| {
                (db.hincrby(from, field, -amount), db.hincrby(to, field, amount))
            };
            (
                transfer("buyer", "market", "funds", cost),
                transfer("market", "buyer", "crabs", count),
            )
        })
    });
    Ok(purchase.await?.is_some())
}

async fn holdings(db: &Client, owner: &str) -> (i64, i64) {
    let fields: HashMap<String, i64> = db.hgetall(owner).await.unwrap();
    (fields["funds"], fields["crabs"])
}

#[tokio::test]
async fn a_purchase_moves_funds_and_goods_together_or_not_at_all() {
    let lab = Lab::start().await;
    let db = lab.connect("db=4").await;
    db.hset("buyer", ("funds", 1_000)).await.unwrap();
    db.hset("market", [("crabs", 1_000), ("price", 100), ("funds", 10_000)]).await.unwrap();

    assert!(buy_crabs(&db, 5).await.unwrap());
    assert!(!buy_crabs(&db, 50).await.unwrap());
    lab.relay.hold(Direction::Replies);
    assert!(
        !fails(buy_crabs(&db.with_timeout(ms(100)), 1).await, ErrorKind::Timeout).may_have_run()
    );
    lab.relay.release();

    assert_eq!(
        (holdings(&db, "buyer").await, holdings(&db, "market").await),
        ((500, 5), (10_500, 995))
    );
    assert!(!lab.admin.exists("buyer").await.unwrap(), "database 0 is untouched");
}

#[tokio::test]
async fn racing_withdrawals_never_overdraw() {
    let (db, scope) = support::client().await;
    let key = &scope.key("balance");
    let clients = [db.clone(), scope.connect("").await, scope.connect("").await];
    let mut amounts = [8_000, 5_000, 1_000];
    for _ in 0..12 {
        db.set(key, 10_000).await.unwrap();
        let withdrawals = clients.iter().zip(amounts).map(|(db, amount)| {
            db.check_and_set(db.get::<i64>(key), move |balance| {
                (balance? >= amount).then(|| db.decrby(key, amount))
            })
        });
        let outcomes = try_join_all(withdrawals).await.unwrap();
        let paid: i64 = outcomes
            .iter()
            .zip(amounts)
            .filter_map(|(outcome, amount)| outcome.map(|_| amount))
            .sum();
        assert!(paid == 9_000 || paid == 6_000, "{outcomes:?}");
        assert_eq!(db.get(key).await.unwrap(), Some(10_000 - paid));
        amounts.rotate_left(1);
    }
}

#[derive(Clone, Copy)]
enum Guard {
    Watch,
    Script,
    Lock,
}

static TAKE_ONE: Script = Script::new(
    "if tonumber(redis.call('GET', KEYS[1])) < 1 then return 0 end
     redis.call('DECR', KEYS[1])
     return 1",
);

async fn buy(db: Client, stock: String, guard: Guard) -> Result<bool> {
    match guard {
        Guard::Watch => {
            let take_one = |left: Option<i64>| {
                left.filter(|&left| left > 0).map(|left| db.set(&stock, left - 1))
            };
            Ok(db.check_and_set(db.get(&stock), take_one).await?.is_some())
        }
        Guard::Script => db.eval(&TAKE_ONE, &stock, ()).await,
        Guard::Lock => {
            let held = db.lock(format!("{stock}:lock")).acquire().await?;
            let left = db.get::<i64>(&stock).await?.unwrap_or(0);
            if left > 0 {
                db.set(&stock, left - 1).await?;
            }
            held.release().await?;
            Ok(left > 0)
        }
    }
}

async fn assert_sells_out_exactly(
    url: &str,
    stock: &str,
    guard: Guard,
    clients: usize,
    buyers: usize,
) {
    const UNITS: usize = 100;
    let clients = try_join_all((0..clients).map(|_| Client::connect(url))).await.unwrap();
    clients[0].set(stock, UNITS).await.unwrap();
    let buyers = clients
        .iter()
        .cycle()
        .take(buyers)
        .map(|db| tokio::spawn(buy(db.with_timeout(secs(60)), stock.into(), guard)));
    let outcomes = try_join_all(buyers).await.unwrap();
    let sold = outcomes.into_iter().map(Result::unwrap).filter(|&bought| bought).count();
    assert_eq!((sold, clients[0].get(stock).await.unwrap()), (UNITS, Some(0)));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_flash_sale_sells_every_unit_once() {
    let (_, scope) = support::client().await;
    for guard in [Guard::Watch, Guard::Script, Guard::Lock] {
        assert_sells_out_exactly(&scope.url(""), &scope.key("stock"), guard, 4, 400).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn thousands_of_buyers_do_not_exhaust_a_server_with_a_hundred_connections() {
    for guard in [Guard::Watch, Guard::Script, Guard::Lock] {
        let server = Server::builder().arg("maxclients", 100).start().await.unwrap();
        // Eight full pools would be 128 connections.
        assert_sells_out_exactly(&with_settings(&server.url(), ""), "stock", guard, 8, 2_000).await;
    }
}
