//! Reservations of one unit, each for a new order and a new customer.

use crate::{
    Contender, Expected, Fixture, Job, Latencies, Probe, Workload, commands::Commands, run_tasks,
};
use anyhow::{Result, ensure};
use futures::future::try_join_all;
use std::{fmt::Write, time::Duration};

/// A stock with these rules: an order counts once, a customer has one live order, and holds run
/// out by the server's clock.
pub trait Seller: Commands {
    fn open(&mut self, units: u64) -> impl Future<Output = Result<()>> + Send;
    /// Fails unless the unit is held. Returns the units that are left.
    fn reserve(
        &mut self,
        order: &str,
        customer: &str,
        hold: Duration,
    ) -> impl Future<Output = Result<u64>> + Send;
}

const UNITS: u64 = 1_000_000_000;
const HOLD: Duration = Duration::from_mins(10);
const TAKEN: &str = "taken";
const FILLERS: usize = 1000;

pub(crate) fn fixture() -> Fixture {
    Fixture { expected: vec![(TAKEN.into(), Expected::Operations)], ..Fixture::default() }
}

/// A run begins with as many orders in the stock as the row's size, divided by `FEWER`.
pub fn contender<S: Seller, const FEWER: usize>(name: &'static str) -> Contender {
    Contender {
        name,
        supports: |workload| workload == Workload::Stock,
        run: |job| Box::pin(run::<S>(job.shape.size / FEWER / FILLERS, job)),
    }
}

async fn run<S: Seller>(orders_a_filler: usize, job: Job) -> Result<Latencies> {
    let mut seller = S::connect(&job.endpoint).await?;
    seller.open(UNITS).await?;
    let fillers = (0..FILLERS).map(|filler| {
        let mut buyer = Buyer::new(seller.clone(), format!("early{filler}"));
        tokio::spawn(async move {
            for _ in 0..orders_a_filler {
                buyer.buy().await?;
            }
            anyhow::Ok(())
        })
    });
    try_join_all(fillers).await?.into_iter().collect::<Result<()>>()?;

    let before = seller.reserve("first", "first", HOLD).await?;
    let latencies = run_tasks(&job, reservations::<S>).await?;
    // A repeat takes nothing, and tells what is left.
    let taken = before - seller.reserve("first", "first", HOLD).await?;
    seller.set(TAKEN, &taken.to_string()).await?;
    Ok(latencies)
}

async fn reservations<S: Seller>(seller: S, mut probe: Probe) -> Result<Latencies> {
    let mut buyer = Buyer::new(seller, probe.task.to_string());
    probe.sample_every(16);
    while probe.begin() {
        buyer.buy().await?;
        probe.end(1);
    }
    Ok(probe.latencies())
}

struct Buyer<S> {
    seller: S,
    name: String,
    id: String,
    left: u64,
}

impl<S: Seller> Buyer<S> {
    fn new(seller: S, name: String) -> Self {
        Self { seller, name, id: String::new(), left: UNITS }
    }

    async fn buy(&mut self) -> Result<()> {
        self.id.clear();
        write!(self.id, "order-{}-{}", self.name, self.left)?;
        let left = self.seller.reserve(&self.id, &self.id["order".len()..], HOLD).await?;
        ensure!(left < self.left, "the stock went from {} to {left}", self.left);
        self.left = left;
        Ok(())
    }
}
