//! What all the clones and views of a client share, and what each view has of its own.

use super::{abandoned::Abandoned, catalog::Flags, route::Route};
use crate::{
    config::Config,
    connection::{Shutdown, Sockets, after},
    error::{Error, Result},
    node::Node,
    telemetry::Telemetry,
    topology::{Table, Topology},
};
use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};
use tokio::time::{Instant, timeout};

pub(crate) struct Core {
    pub(crate) config: Arc<Config>,
    pub(crate) topology: Arc<Topology>,
    pub(crate) abandoned: Arc<Abandoned>,
    /// Held by whatever must finish, or be told to, before the sockets close.
    pub(crate) work: Shutdown,
    sockets: Sockets,
    closed: AtomicBool,
}

#[derive(Clone)]
pub(crate) struct Handle {
    pub(crate) core: Arc<Core>,
    pub(crate) timeout: Duration,
    /// Each call takes a pooled connection instead of the shared one.
    pub(crate) dedicated: bool,
    pub(crate) route: Route,
}

impl Handle {
    /// Opens nothing yet.
    pub(crate) fn new(config: Config) -> Result<Self> {
        config.validate()?;
        let (config, sockets) = (Arc::new(config), Sockets::default());
        Ok(Self::default_view(Arc::new(Core {
            topology: Topology::new(&config, &sockets),
            abandoned: Arc::default(),
            work: Shutdown::default(),
            closed: AtomicBool::new(false),
            config,
            sockets,
        })))
    }

    /// For the client's own work, which should not inherit the settings of one caller.
    pub(crate) fn default_view(core: Arc<Core>) -> Self {
        Self { timeout: core.config.timeout, dedicated: false, route: Route::Primaries, core }
    }

    /// The deadline of a call that starts now.
    pub(crate) fn deadline(&self) -> Instant {
        after(Instant::now(), self.timeout)
    }

    /// The server for a call that is likely to need one request on its shared connection, and so
    /// none of the request loop.
    #[inline]
    pub(crate) fn direct<'a, 'k>(
        &self,
        table: &'a Table,
        flags: Flags,
        keys: impl Iterator<Item = &'k [u8]>,
    ) -> Option<&'a Arc<Node>> {
        if self.dedicated || flags.contains(Flags::BLOCKS) {
            return None;
        }
        self.route.sole_node(table, flags, keys)
    }

    /// A user's call starts with this. Clean-up work does not, so that it can go on during `close`.
    #[inline]
    pub(crate) fn ensure_open(&self) -> Result<()> {
        if self.core.closed.load(Ordering::Relaxed) { Err(Error::closed()) } else { Ok(()) }
    }
}

impl Core {
    pub(crate) fn telemetry(&self) -> &Arc<Telemetry> {
        &self.sockets.telemetry
    }

    pub(crate) async fn close(&self) {
        self.closed.store(true, Ordering::Relaxed);
        // Bounded, because a future that nobody polls any more would hold these for ever.
        let patience = self.config.timeout.saturating_add(super::blocking::LONGEST_SLICE * 2);
        let _ = timeout(patience, self.work.stop()).await;
        let _ = timeout(patience, self.sockets.stop()).await;
    }
}
