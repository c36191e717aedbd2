//! What the calls of a stock answer.

use bytes::Bytes;
use std::time::Duration;

/// The state of an order after [`Stock::reserve`](super::Stock::reserve).
///
/// `CustomerHas` and `SoldOut` store nothing, so the same order id can be tried again.
#[must_use]
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reserve {
    /// The units are set aside for this order.
    Held {
        /// The units that are still available to others.
        left: u64,
        /// How much of the hold remained when the server answered.
        expires_in: Duration,
    },
    /// The order has been confirmed.
    Confirmed,
    /// The order was cancelled or has expired. A new attempt needs a new order id.
    Released,
    /// The customer has another order that is held or confirmed.
    CustomerHas {
        /// The id of that order.
        order: Bytes,
    },
    /// Fewer units are available than were asked for.
    SoldOut {
        /// The units that are available.
        left: u64,
    },
}

/// The answer of [`Stock::confirm`](super::Stock::confirm).
#[must_use]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Confirm {
    /// The order's units are sold, by this call or an earlier one.
    Confirmed,
    /// The order is unknown, was cancelled or has expired.
    NotHeld,
}

/// Where a stock's units are at one moment: `delivered` is the sum of the other three.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// The units of all deliveries.
    pub delivered: u64,
    /// The units that can be reserved.
    pub available: u64,
    /// The units of orders that are held.
    pub held: u64,
    /// The units of orders that are confirmed.
    pub confirmed: u64,
}
