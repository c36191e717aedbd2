//! Which server owns which keys. A single server is a table with one shard; Sentinel and Cluster are
//! ways to discover the table.
//!
//! A client starts with one node, at its first seed. If that is no single server, discovery replaces
//! the table and retires the node, which hands its queue back to the request loop. Every later change
//! of primary takes the same way.

mod cluster;
mod hedge;
mod layout;
mod refresh;
mod sentinel;
mod table;
mod warden;

pub(crate) use cluster::endpoint;
pub(crate) use table::{Kind, SLOTS, Slot, Table, slot_of};

use crate::{
    config::Config,
    connection::{Backoff, Sockets},
    error::{Error, ErrorKind, Result},
    node::{Kept, Node},
};
use arc_swap::{ArcSwap, Guard};
use parking_lot::Mutex;
use std::{
    ops::Deref,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};
use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};
use warden::{NodeMaker, Post};

pub(crate) struct Topology {
    table: ArcSwap<Table>,
    /// The table while `is_single`. Reading it here takes no atomic write.
    single: OnceLock<Arc<Table>>,
    is_single: AtomicBool,
    /// Held to replace the table, and never across I/O.
    editing: Mutex<layout::Guests>,
    changes: watch::Sender<()>,
    nodes: NodeMaker,
    refresher: refresh::Refresher,
    /// The dial by which `settle` learns what the seed is.
    first_contact: Kept<()>,
}

pub(crate) enum Current<'a> {
    Single(&'a Arc<Table>),
    Loaded(Guard<Arc<Table>>),
}

impl Deref for Current<'_> {
    type Target = Arc<Table>;

    #[inline]
    fn deref(&self) -> &Arc<Table> {
        match self {
            Self::Single(table) => table,
            Self::Loaded(table) => table,
        }
    }
}

impl Topology {
    /// Opens nothing yet.
    pub(crate) fn new(config: &Arc<Config>, sockets: &Sockets) -> Arc<Self> {
        Arc::new_cyclic(|topology| {
            let (config, sockets) = (Arc::clone(config), sockets.clone());
            let nodes = NodeMaker { topology: topology.clone(), config, sockets };
            let seed = nodes.at(&nodes.config.address, Post::Seed);
            Self {
                table: ArcSwap::from_pointee(Table::of_one(Kind::Unknown, seed)),
                single: OnceLock::new(),
                is_single: AtomicBool::new(false),
                editing: Mutex::default(),
                changes: watch::Sender::default(),
                nodes,
                refresher: refresh::Refresher::default(),
                first_contact: Kept::default(),
            }
        })
    }

    /// Makes one attempt to reach the deployment.
    pub(crate) async fn connect(&self) -> Result<()> {
        let seed = Arc::clone(self.table().primary(None));
        match open(Arc::clone(&seed)).await {
            Err(_) if seed.is_retired() => {}
            outcome => return outcome,
        }
        let attempts = self.table().primaries().cloned().map(open).collect();
        hedge::first_success(attempts).await.map_err(|error| match error.kind() {
            ErrorKind::Connection => Error::connection(
                "no primary is reachable at the address announced for it (behind NAT or a tunnel, \
                 set map_address)",
            )
            .because(error),
            _ => error,
        })
    }

    /// Returns once it is known whether this is a Cluster, and waits for a server that is away. For
    /// calls that would be wrong, not just redirected, if it were one.
    pub(crate) async fn settle(&self, deadline: Instant) -> Result<()> {
        let (mut backoff, mut obstacle) = (Backoff::for_server(), None);
        let attempts = async {
            while matches!(self.table().kind, Kind::Unknown | Kind::Presumed) {
                backoff.pause().await;
                let table = self.table.load_full();
                let outcome = match table.kind {
                    Kind::Unknown => {
                        let seed = Arc::clone(table.primary(None));
                        self.first_contact.get(|()| true, |_| open(seed)).await
                    }
                    Kind::Presumed => self.refresh().await,
                    _ => Ok(()),
                };
                match outcome {
                    Err(error) if error.kind() != ErrorKind::Connection => return Err(error),
                    outcome => obstacle = outcome.err(),
                }
            }
            Ok(())
        };
        let outcome = timeout_at(deadline, attempts).await;
        outcome.unwrap_or_else(|_| Err(Error::timeout("a connection", obstacle.as_ref())))
    }

    /// Not to be held across an await.
    #[inline]
    pub(crate) fn table(&self) -> Current<'_> {
        match self.single.get() {
            Some(table) if self.is_single.load(Ordering::Acquire) => Current::Single(table),
            _ => Current::Loaded(self.table.load()),
        }
    }

    /// Fires whenever some slot has a new primary.
    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }
}

async fn open(node: Arc<Node>) -> Result<()> {
    node.shared.adopt(node.dialer.dial().await?);
    Ok(())
}
