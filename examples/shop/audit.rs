//! Compares what the buyers were told with what the server has stored. It reads the stock's ledger
//! directly, as docs/flash-sale.md describes it, and takes none of its totals on trust.

use crate::{
    crowd::{Delivery, End, Visit, customer_of},
    service::name_of,
};
use anyhow::{Context, Result, bail, ensure};
use futures::TryStreamExt;
use redlatch::Client;
use std::collections::{HashMap, HashSet};

#[derive(Debug, Clone, Copy, PartialEq)]
enum State {
    Held,
    Confirmed,
    Released,
}

/// A stock at one moment. Each of its orders is for one unit.
pub struct Ledger {
    pub available: u64,
    orders: HashMap<u64, State>,
}

impl Ledger {
    pub async fn read(db: &Client, product: &str) -> Result<Self> {
        let keys: Vec<String> = db.scan(name_of(product) + ":~st????").try_collect().await?;
        let fields: HashMap<String, String> = db.hgetall(keys.first().context("no stock")?).await?;
        let mut orders = HashMap::new();
        for (field, value) in &fields {
            let Some(order) = field.strip_prefix("o:") else { continue };
            let state = match value.split(' ').next() {
                Some("confirmed") => State::Confirmed,
                Some(group) if fields.contains_key(group) => State::Held,
                _ => State::Released,
            };
            orders.insert(order.parse()?, state);
        }
        Ok(Self { available: fields["available"].parse()?, orders })
    }

    pub fn confirmed(&self) -> u64 {
        self.count(State::Confirmed)
    }

    pub fn held(&self) -> u64 {
        self.count(State::Held)
    }

    fn count(&self, state: State) -> u64 {
        self.orders.values().filter(|its| **its == state).count() as u64
    }

    pub fn audit(&self, deliveries: &[Delivery], visits: &[Visit]) -> Result<()> {
        let delivered: u64 = deliveries.iter().map(|delivery| delivery.units).sum();
        let (confirmed, held, available) = (self.confirmed(), self.held(), self.available);
        ensure!(
            confirmed + held + available == delivered,
            "{confirmed} confirmed + {held} held + {available} available, but {delivered} delivered"
        );
        self.has_every_acknowledged_order(visits)?;
        self.has_one_order_a_customer()?;
        self.turned_nobody_away_wrongly(deliveries, visits)
    }

    fn has_every_acknowledged_order(&self, visits: &[Visit]) -> Result<()> {
        for Visit { order, end, .. } in visits {
            match (end, self.orders.get(order)) {
                (End::Paid, Some(State::Confirmed))
                | (End::Released(_), Some(State::Held | State::Released))
                | (End::TurnedAway | End::CustomerHasOne, _) => {}
                (_, stored) => bail!("order {order} ended as {end:?}, but is stored as {stored:?}"),
            }
        }
        let paid = visits.iter().filter(|visit| visit.end == End::Paid).count() as u64;
        ensure!(paid == self.confirmed(), "{paid} paid, but {} are confirmed", self.confirmed());
        Ok(())
    }

    fn has_one_order_a_customer(&self) -> Result<()> {
        let mut customers = HashSet::new();
        for (&order, _) in self.orders.iter().filter(|(_, state)| **state != State::Released) {
            ensure!(customers.insert(customer_of(order)), "order {order} is its customer's second");
        }
        Ok(())
    }

    /// While a buyer was being turned away, other orders must account for every delivered unit.
    fn turned_nobody_away_wrongly(&self, deliveries: &[Delivery], visits: &[Visit]) -> Result<()> {
        let (mut taken, mut released) = (HashMap::new(), Vec::new());
        for visit in visits.iter().filter(|visit| self.orders.contains_key(&visit.order)) {
            taken.insert(visit.order, visit.asked.start);
            if let End::Released(time) = visit.end {
                released.push(time);
            }
        }
        let mut taken: Vec<_> = taken.into_values().collect();
        taken.sort();
        released.sort();
        let each_unit = |it: &Delivery| std::iter::repeat_n(it.acknowledged, it.units as usize);
        let arrived: Vec<_> = deliveries.iter().flat_map(each_unit).collect();
        for Visit { order, asked, .. } in visits.iter().filter(|it| it.end == End::TurnedAway) {
            let delivered = arrived.partition_point(|time| *time < asked.start);
            let at_most = taken.partition_point(|time| *time <= asked.end)
                - released.partition_point(|time| *time < asked.start);
            ensure!(
                at_most >= delivered,
                "order {order} was turned away with at most {at_most} of {delivered} units taken"
            );
        }
        Ok(())
    }
}
