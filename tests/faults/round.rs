//! What the workloads of one round share, and the loop that drives them.

use crate::{clients::Clients, evidence::Evidence, ms, outages::Outage, step::Step, tally::Tally};
use fastrand::Rng;
use futures::{StreamExt, stream::FuturesUnordered};
use redlatch::Client;
use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    time::Instant,
};
use tokio::time::sleep;

/// The hash tags of all keys. At first each shard of a Cluster has one.
pub const TAGS: [&str; 3] = ["{b}", "{c}", "{a}"];
/// The longest pause between two steps of one worker, in milliseconds.
const PACE: u64 = 100;

pub struct Round<'a> {
    pub outage: Outage,
    pub began: Instant,
    pub clients: &'a Clients,
    pub tally: &'a Tally,
    pub evidence: Evidence,
    number: u64,
    dice: RefCell<Rng>,
    last_id: Cell<u64>,
    is_calm: Cell<bool>,
    /// Each with the number of its client.
    workers: RefCell<BTreeSet<(&'static str, usize)>>,
}

impl<'a> Round<'a> {
    pub fn new(
        number: u64,
        outage: Outage,
        clients: &'a Clients,
        tally: &'a Tally,
        dice: Rng,
    ) -> Self {
        let began = Instant::now();
        Round {
            outage,
            began,
            clients,
            tally,
            evidence: Evidence::new(began),
            number,
            dice: dice.into(),
            last_id: Cell::new(number * 1_000_000),
            is_calm: Cell::new(false),
            workers: RefCell::default(),
        }
    }

    pub fn admin(&self) -> &Client {
        &self.clients.admin
    }

    /// A name of this round alone, which a late write from an earlier one cannot touch. Names with
    /// equal `place` share a slot, and the places take turns on the shards.
    pub fn key(&self, place: usize, name: &str) -> String {
        format!("{}:{name}:{}", TAGS[(place + self.number as usize) % TAGS.len()], self.number)
    }

    /// Greater than every earlier one of the run.
    pub fn new_id(&self) -> u64 {
        self.last_id.replace(self.last_id.get() + 1)
    }

    pub fn calm_down(&self) {
        self.is_calm.set(true);
    }

    /// Whether the faults are over, and the deployment is whole.
    pub fn is_calm(&self) -> bool {
        self.is_calm.get()
    }

    /// Has every client repeat a step, until one that began after the faults has succeeded.
    pub async fn repeat(&self, feature: &'static str, act: impl AsyncFn(Step<'_>) -> Option<()>) {
        self.repeat_until(feature, || true, act).await;
    }

    /// The same, and for as long as `is_done` is false.
    pub async fn repeat_until(
        &self,
        feature: &'static str,
        is_done: impl Fn() -> bool,
        act: impl AsyncFn(Step<'_>) -> Option<()>,
    ) {
        let work = async |client: usize, mut dice: Rng| {
            self.workers.borrow_mut().insert((feature, client));
            let mut has_recovered = false;
            while !(has_recovered && is_done()) {
                sleep(ms(dice.u64(..PACE))).await;
                let was_calm = self.is_calm();
                let has_succeeded =
                    act(Step::new(self, feature, client, dice.fork())).await.is_some();
                self.tally.stepped(feature, has_succeeded && !was_calm);
                has_recovered |= has_succeeded && was_calm;
            }
            self.workers.borrow_mut().remove(&(feature, client));
        };
        let workers = (0..self.clients.tested.len())
            .map(|client| work(client, self.dice.borrow_mut().fork()));
        workers.collect::<FuturesUnordered<_>>().count().await;
    }

    pub fn unfinished(&self) -> String {
        let phase = if self.is_calm() { "after" } else { "during" };
        format!("{phase} the outage, with these features and clients: {:?}", self.workers.borrow())
    }
}
