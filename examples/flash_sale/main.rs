//! A flash sale: thousands of buyers on several clients race for a small stock, once for each way
//! of selling it. It fails if a safe way miscounts.

mod strategies;
#[path = "../support/mod.rs"]
mod support;

use futures::future::try_join_all;
use redlatch::Client;
use std::{
    process::ExitCode,
    time::{Duration, Instant},
};
use strategies::{Shop, Strategy};
use support::{Result, Sandbox};

const UNITS: u64 = 500;
const BUYERS: usize = 5000;
/// Each stands for one instance of a service.
const CLIENTS: usize = 4;
/// The whole crowd arrives at once, so on a distant server the last buyer waits a long time.
const PATIENCE: Duration = Duration::from_mins(2);

#[tokio::main]
async fn main() -> ExitCode {
    support::run(compare).await
}

async fn compare(db: &Client, sandbox: &Sandbox) -> Result {
    let clients = try_join_all((0..CLIENTS).map(|_| Client::connect(&sandbox.url))).await?;
    println!("{BUYERS} buyers on {CLIENTS} clients each order one of {UNITS} units.\n");
    println!("{:16} {:>6} {:>6} {:>9} {:>9}", "", "sold", "left", "orders/s", "p99");

    for strategy in Strategy::ALL {
        let name = strategy.name();
        let shop = |db: &Client| Shop::new(db.with_timeout(PATIENCE), strategy, &sandbox.key(name));
        shop(db).open(UNITS).await?;
        let Rush { sold, orders_per_second, p99 } =
            rush(clients.iter().map(shop).collect()).await?;
        let left = shop(db).left().await?;

        let verdict = match (sold, left) {
            (UNITS, 0) => "exact".into(),
            _ if sold > UNITS => format!("oversold by {}", sold - UNITS),
            _ => "miscounted".into(),
        };
        println!("{name:16} {sold:6} {left:6} {orders_per_second:9.0} {p99:>9.1?}  {verdict}");
        if strategy.is_safe() && (sold, left) != (UNITS, 0) {
            return Err(format!("{name} sold {sold} of {UNITS} units and left {left}").into());
        }
    }
    Ok(())
}

struct Rush {
    /// The buyers who were told that they had a unit.
    sold: u64,
    /// Orders answered, with a unit or with "sold out".
    orders_per_second: f64,
    p99: Duration,
}

async fn rush(shops: Vec<Shop>) -> Result<Rush> {
    let start = Instant::now();
    let buyers = shops.iter().cycle().take(BUYERS).cloned().enumerate().map(|(buyer, shop)| {
        tokio::spawn(async move {
            let arrival = Instant::now();
            shop.buy(buyer).await.map(|bought| (bought, arrival.elapsed()))
        })
    });
    let (mut sold, mut waits) = (0, Vec::new());
    for answer in try_join_all(buyers).await? {
        let (bought, wait) = answer?;
        sold += u64::from(bought);
        waits.push(wait);
    }
    let orders_per_second = BUYERS as f64 / start.elapsed().as_secs_f64();
    waits.sort();
    Ok(Rush { sold, orders_per_second, p99: waits[BUYERS * 99 / 100] })
}
