//! Which server owns which keys. A single server is a table with one shard.

use crate::{
    config::Config,
    connection::{Dialer, Shutdown},
    error::Result,
    node::Node,
};
use arc_swap::{ArcSwap, Guard};
use std::sync::Arc;
use tokio::sync::watch;

/// A hash slot of a Cluster.
pub(crate) type Slot = u16;

pub(crate) struct Topology {
    table: ArcSwap<Table>,
    changes: watch::Sender<()>,
}

/// One moment's view of the deployment.
pub(crate) struct Table {
    primary: Arc<Node>,
}

impl Topology {
    /// Opens nothing yet.
    pub(crate) fn new(config: &Arc<Config>, sockets: &Shutdown) -> Self {
        let dialer = Dialer::new(config.address.clone(), Arc::clone(config), sockets.clone());
        Self {
            table: ArcSwap::from_pointee(Table { primary: Node::new(dialer) }),
            changes: watch::Sender::default(),
        }
    }

    /// Makes one attempt to reach the deployment.
    pub(crate) async fn connect(&self) -> Result<()> {
        let node = Arc::clone(self.table().primary(None));
        node.shared.adopt(node.dialer.dial().await?);
        Ok(())
    }

    /// Not to be held across an await.
    #[inline]
    pub(crate) fn table(&self) -> Guard<Arc<Table>> {
        self.table.load()
    }

    /// Fires whenever some slot has a new primary.
    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }
}

impl Table {
    /// The slot that all these keys are in: `None` if there are no keys, or no slots.
    #[inline]
    pub(crate) fn common_slot<'a>(
        &self,
        _keys: impl Iterator<Item = &'a [u8]>,
    ) -> Result<Option<Slot>> {
        Ok(None)
    }

    /// The primary that owns a slot, or for `None` one that takes commands without keys.
    #[inline]
    pub(crate) fn primary(&self, _slot: Option<Slot>) -> &Arc<Node> {
        &self.primary
    }

    pub(crate) fn primaries(&self) -> impl Iterator<Item = &Arc<Node>> {
        std::iter::once(&self.primary)
    }
}
