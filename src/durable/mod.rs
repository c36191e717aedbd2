//! Writes that survive a failover, and the checks for servers that restart or evict.
//!
//! They travel on one [`Link`] to each primary. It is not the shared connection, so that WAIT stalls
//! no other call and no large reply delays a renewal.

mod channels;
mod clock;
mod companion;
pub(crate) mod facts;
pub(crate) mod history;
mod link;
mod links;

pub(crate) use channels::{Heard, Listening};
pub(crate) use clock::{Time, now};
pub(crate) use companion::companion;
pub(crate) use link::{LONGEST_WAIT, Link, LinkId, failure_of};
pub(crate) use links::{Links, Observer};
