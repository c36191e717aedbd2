//! One server: the connection that most calls share, and two pools of exclusive ones.

mod kept;
mod pool;

pub(crate) use kept::Kept;
pub(crate) use pool::{Lease, Pool};

use crate::{
    config::Address,
    connection::{Connection, Dialer},
};
use parking_lot::Mutex;
use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

/// A server in one role. When that changes the node is retired, and a new one may take its address.
pub(crate) struct Node {
    /// As the deployment announces it. The dialer has it after address mapping.
    pub(crate) address: Address,
    /// Opens further connections, for those who need one of their own.
    pub(crate) dialer: Arc<Dialer>,
    pub(crate) shared: Connection,
    pub(crate) watch_pool: Pool,
    /// Apart from the other, so that idle workers cannot starve transactions.
    pub(crate) blocking_pool: Pool,
    is_suspect: AtomicBool,
    promotable: Mutex<Option<usize>>,
}

impl Node {
    /// Opens nothing yet.
    pub(crate) fn new(address: Address, dialer: Arc<Dialer>) -> Self {
        Self {
            address,
            shared: Connection::persistent(Arc::clone(&dialer)),
            watch_pool: Pool::new(&dialer, dialer.config.watch_pool),
            blocking_pool: Pool::new(&dialer, dialer.config.blocking_pool),
            dialer,
            is_suspect: AtomicBool::new(false),
            promotable: Mutex::default(),
        }
    }

    pub(crate) fn is_retired(&self) -> bool {
        self.dialer.oversight.is_retired()
    }

    /// Ready once the server has lost this role. Every connection from `dialer` then ends by itself.
    pub(crate) async fn retired(&self) {
        self.dialer.oversight.retired().await;
    }

    /// How many replicas Sentinel or the Cluster could promote in place of this primary. `None` on a
    /// plain endpoint, where nobody says.
    pub(crate) fn promotable(&self) -> Option<usize> {
        *self.promotable.lock()
    }

    pub(crate) fn set_promotable(&self, replicas: Option<usize>) {
        *self.promotable.lock() = replicas;
    }

    /// Whether it has lately failed to connect or to answer.
    #[inline]
    pub(crate) fn is_suspect(&self) -> bool {
        self.is_suspect.load(Ordering::Relaxed)
    }

    pub(crate) fn set_suspect(&self, is_suspect: bool) {
        self.is_suspect.store(is_suspect, Ordering::Relaxed);
    }
}
