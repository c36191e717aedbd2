//! Subscriptions that outlive their connections.
//!
//! Each channel or pattern has one task that keeps it subscribed, however many readers it has. The
//! tasks share one connection to each server, whose driver puts messages straight into the mailboxes.

mod event;
mod keeper;
mod link;
mod mailbox;
mod subscription;
mod topics;

pub use event::{Event, Gap, Message};
pub use subscription::Subscription;
pub(crate) use topics::Kind;

use parking_lot::Mutex;
use std::sync::Arc;

/// One client's subscriptions.
#[derive(Default)]
pub(crate) struct Hub {
    topics: Arc<Mutex<topics::Topics>>,
    links: link::Links,
}

impl Hub {
    /// Ends every stream, behind what it has already received.
    pub(crate) fn close(&self) {
        self.topics.lock().close();
    }
}
