//! One server: the connection that most calls share, and two pools of exclusive ones.

mod pool;

pub(crate) use pool::{Lease, Pool};

use crate::connection::{Connection, Dialer};
use std::sync::Arc;

pub(crate) struct Node {
    /// Opens further connections, for those who need one of their own.
    pub(crate) dialer: Arc<Dialer>,
    pub(crate) shared: Connection,
    pub(crate) watch_pool: Pool,
    /// Apart from the other, so that idle workers cannot starve transactions.
    pub(crate) blocking_pool: Pool,
}

impl Node {
    /// Opens nothing yet.
    pub(crate) fn new(dialer: Arc<Dialer>) -> Arc<Self> {
        Arc::new(Self {
            shared: Connection::persistent(Arc::clone(&dialer)),
            watch_pool: Pool::new(&dialer, dialer.config.watch_pool),
            blocking_pool: Pool::new(&dialer, dialer.config.blocking_pool),
            dialer,
        })
    }
}
