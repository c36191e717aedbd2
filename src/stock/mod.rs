//! One product's units, sold exactly. The rules are in `run.lua`.

mod call;
mod outcome;
mod protocol;
mod queue;
mod run;

pub use outcome::{Confirm, Counts, Reserve};
pub(crate) use queue::Queues;

use crate::{convert::Arg, durable::Links, error::Result, exec::Handle, resp::Encoder};
use bytes::Bytes;
use protocol::{Op, Outcome, unexpected};
use std::{fmt, sync::Arc, time::Duration};

/// One product's units, shared by any number of processes. Made by
/// [`Client::stock`](crate::Client::stock).
///
/// Every call first returns overdue holds to the stock, by the server's clock. Every call is safe to
/// repeat, so the client repeats it after a lost reply. Where there are replicas, it answers only once
/// they have the change. Concurrent calls from one client travel as one script call.
///
/// Ids are any bytes, up to 4,096 of them. Units are from 1 to 2^53 - 1.
///
/// ```
/// use redlatch::{Client, Confirm, Reserve, Result};
/// use std::time::Duration;
///
/// async fn sell(db: &Client) -> Result<bool> {
///     let tickets = db.stock("tickets");
///     tickets.add("first batch", 500).await?;
///     match tickets.reserve("order 1", "ada", 2, Duration::from_mins(10)).await? {
///         Reserve::Held { .. } => Ok(tickets.confirm("order 1").await? == Confirm::Confirmed),
///         state => Ok(state == Reserve::Confirmed),
///     }
/// }
/// ```
///
/// # Errors
///
/// - [`Usage`](crate::ErrorKind::Usage): an amount is out of range, or an id is repeated with another
///   customer or number of units. Nothing has changed.
/// - [`NotReplicated`](crate::ErrorKind::NotReplicated) or [`Timeout`](crate::ErrorKind::Timeout):
///   the outcome is open. Repeat the call with the same ids.
/// - [`Config`](crate::ErrorKind::Config): the server may evict keys.
///
/// # Cancel safety
///
/// A call can be dropped at any time. If it has not been sent by then it never is; otherwise it runs
/// whole, and a repeat tells its outcome.
#[derive(Clone)]
pub struct Stock {
    handle: Handle,
    links: Arc<Links>,
    queues: Arc<Queues>,
    name: Result<Bytes>,
}

impl Stock {
    pub(crate) fn new(
        handle: &Handle,
        links: &Arc<Links>,
        queues: &Arc<Queues>,
        name: &impl Arg,
    ) -> Self {
        Self {
            handle: handle.clone(),
            links: Arc::clone(links),
            queues: Arc::clone(queues),
            name: Encoder::to_name(name),
        }
    }

    /// Adds a delivery, once for each id, and returns the units now available.
    pub async fn add(&self, delivery: impl Arg, units: u64) -> Result<u64> {
        self.number(Op::add(&delivery, units)?).await
    }

    /// The units that can be reserved now. A stock that has had no delivery has none.
    pub async fn available(&self) -> Result<u64> {
        Ok(self.counts().await?.available)
    }

    /// How many units were delivered, and how many of them are available, held and confirmed.
    pub async fn counts(&self) -> Result<Counts> {
        match self.submit(Op::count()).await? {
            Outcome::Counts(counts) => Ok(counts),
            _ => Err(unexpected()),
        }
    }

    /// Holds units for an order until it is confirmed or cancelled, or `hold` has passed.
    ///
    /// A customer has one live (held or confirmed) order; pass the order id as the customer where
    /// there is no such limit. A repeat reports the order's state and takes nothing more. Its `hold`
    /// is ignored, so it does not extend the first.
    pub async fn reserve(
        &self,
        order: impl Arg,
        customer: impl Arg,
        units: u64,
        hold: Duration,
    ) -> Result<Reserve> {
        match self.submit(Op::reserve(&order, &customer, units, hold)?).await? {
            Outcome::Number(left) => Ok(Reserve::Held { left, expires_in: hold }),
            Outcome::Order(state) => Ok(state),
            Outcome::Counts(_) => Err(unexpected()),
        }
    }

    /// Sells a held order's units for good.
    pub async fn confirm(&self, order: impl Arg) -> Result<Confirm> {
        let is_confirmed = self.number(Op::confirm(&order)?).await? == 1;
        Ok(if is_confirmed { Confirm::Confirmed } else { Confirm::NotHeld })
    }

    /// Returns a held order's units, and says how many: 0 for an order that is not held. A confirmed
    /// order stays sold.
    pub async fn cancel(&self, order: impl Arg) -> Result<u64> {
        self.number(Op::cancel(&order)?).await
    }

    /// Deletes the stock and its orders. The server frees their memory in the background.
    pub async fn clear(&self) -> Result<()> {
        self.number(Op::clear()).await.map(drop)
    }

    async fn number(&self, op: Op) -> Result<u64> {
        match self.submit(op).await? {
            Outcome::Number(number) => Ok(number),
            _ => Err(unexpected()),
        }
    }

    async fn submit(&self, op: Op) -> Result<Outcome> {
        let name = self.name.as_ref().map_err(Clone::clone)?;
        self.queues.submit(&self.handle, &self.links, name, op).await
    }
}

impl fmt::Debug for Stock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stock").field("name", &self.name.as_ref().ok()).finish_non_exhaustive()
    }
}
