//! One sale from start to audit, against instances that are running.

use crate::{
    audit::Ledger,
    crowd::{self, End},
    front::Front,
};
use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use redlatch::Client;
use std::{
    cell::{Cell, RefCell},
    sync::atomic::Ordering::Relaxed,
    time::{Duration, Instant},
};
use tokio::{sync::Notify, time::sleep};

pub const WAVES: u64 = 10;
/// The units trickle in with the buyers, so that there are orders under way at every moment.
const BUYERS_A_DELIVERY: u64 = 200;
const SLOW_WAVE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
pub struct Size {
    pub units: u64,
    pub buyers: u64,
}

/// `meanwhile` is given the number of each wave, as soon as that is under way.
pub async fn run(
    front: &Front,
    db: &Client,
    size: Size,
    meanwhile: impl AsyncFnMut(u64) -> Result<()>,
) -> Result<()> {
    let Size { units, buyers } = size;
    ensure!(units > 0 && buyers / 2 >= units, "a sale needs units, and two buyers for each");
    tokio::select! {
        outcome = sell(front, db, size, meanwhile) => outcome,
        () = front.listen() => Ok(()),
    }
}

async fn sell(
    front: &Front,
    db: &Client,
    Size { units, buyers }: Size,
    mut meanwhile: impl AsyncFnMut(u64) -> Result<()>,
) -> Result<()> {
    let (start, mut deliveries, mut visits) = (Instant::now(), Vec::new(), Vec::new());
    let per_wave = (buyers / WAVES / BUYERS_A_DELIVERY).max(8);
    for wave in 0..WAVES {
        let (under_way, is_over, delivered) = (Notify::new(), Cell::new(false), RefCell::default());
        let arrivals = stream::iter(0..per_wave).then(async |step| {
            match step {
                0 => {}
                1 => under_way.notify_one(),
                // A small crowd would be gone before a slow fault has happened.
                _ if step >= per_wave / 2 && !is_over.get() => {
                    sleep(SLOW_WAVE / per_wave as u32).await
                }
                _ => {}
            }
            let (id, all) = (wave * per_wave + step, WAVES * per_wave);
            let share = |total: u64| total * id / all..total * (id + 1) / all;
            if !share(units).is_empty() {
                let delivery = crowd::deliver(front, id, share(units).count() as u64).await?;
                Vec::push(&mut delivered.borrow_mut(), delivery);
            }
            anyhow::Ok(stream::iter(share(buyers)).map(Ok))
        });
        let disturb = async {
            under_way.notified().await;
            meanwhile(wave).await.map(|()| is_over.set(true))
        };
        visits.extend(tokio::try_join!(crowd::rush(front, arrivals.try_flatten()), disturb)?.0);
        deliveries.extend(delivered.take());
    }
    let audit = async |when: &str, visits: &[_]| {
        let ledger = Ledger::read(db, &front.product).await?;
        let (confirmed, held, available) = (ledger.confirmed(), ledger.held(), ledger.available);
        println!("{when}: {confirmed} confirmed + {held} held + {available} available of {units}");
        ledger.audit(&deliveries, visits).map(|()| confirmed)
    };
    let elapsed = start.elapsed();
    audit("After the rush", &visits).await?;
    crowd::sell_the_rest(front, &mut visits).await?;
    ensure!(audit("In the end", &visits).await? == units, "some units were not sold");

    let ended = |is_it: fn(End) -> bool| visits.iter().filter(|visit| is_it(visit.end)).count();
    println!(
        "{buyers} buyers in {elapsed:.1?}: {} paid, {} cancelled or let the hold run out, \
         {} had another order, and {} were turned away.",
        ended(|end| end == End::Paid),
        ended(|end| matches!(end, End::Released(_))),
        ended(|end| end == End::CustomerHasOne),
        ended(|end| end == End::TurnedAway),
    );
    let notices = front.sold_out_notices.load(Relaxed);
    let repeats = front.failed_requests.load(Relaxed);
    println!("{repeats} requests were repeated, and {notices} sold-out notices were heard.");
    ensure!(notices > 0, "the sold-out broadcast did not arrive");
    println!("No order is missing, no customer has two, and nobody was turned away from a unit.");
    Ok(())
}
