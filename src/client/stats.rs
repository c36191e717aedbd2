//! A client's own figures.

use super::Client;
use crate::node::{Node, Pool};

/// A client's connections now, and what has befallen it since it was made. See [`Client::stats`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Connections open now, of every kind and to every server.
    pub connections: u64,
    /// Connections that got through their handshake.
    pub connections_opened: u64,
    /// Connections that broke or went silent, as against those that the client closed.
    pub connections_lost: u64,
    /// Attempts to connect that failed.
    pub failed_connects: u64,
    /// The connections for WATCH.
    pub watch_pool: PoolStats,
    /// The connections for blocking commands and [`dedicated`](Client::dedicated) calls.
    pub blocking_pool: PoolStats,
    /// Times that a call was sent again, after a refusal, a redirect or a broken connection.
    pub retries: u64,
    /// WATCH commits that had to start over.
    pub conflicts: u64,
    /// Primaries that Sentinel or the Cluster replaced.
    pub failovers: u64,
    /// [`Gap`](crate::Gap)s that subscriptions got.
    pub gaps: u64,
    /// Locks that were lost while a guard held them.
    pub locks_lost: u64,
}

/// The pools of one kind at one moment, summed over the servers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolStats {
    /// Connections, idle or in use.
    pub open: u64,
    /// Connections that a call has.
    pub in_use: u64,
    /// Calls that wait for a connection.
    pub waiting: u64,
}

impl Client {
    /// The figures of this client, which all its clones and views share. It asks no server.
    pub fn stats(&self) -> Stats {
        let (telemetry, table) = (self.handle.core.telemetry(), self.handle.core.topology.table());
        let pools = |pool: fn(&Node) -> &Pool| {
            let loads = table.primaries().chain(table.replicas()).map(|node| pool(node).load());
            loads.fold(PoolStats::default(), |sum, load| PoolStats {
                open: sum.open + load.open,
                in_use: sum.in_use + load.in_use,
                waiting: sum.waiting + load.waiting,
            })
        };
        Stats {
            connections: telemetry.connections.get(),
            connections_opened: telemetry.connections_opened.get(),
            connections_lost: telemetry.connections_lost.get(),
            failed_connects: telemetry.failed_connects.get(),
            watch_pool: pools(|node| &node.watch_pool),
            blocking_pool: pools(|node| &node.blocking_pool),
            retries: telemetry.retries.get(),
            conflicts: telemetry.conflicts.get(),
            failovers: telemetry.failovers.get(),
            gaps: telemetry.gaps.get(),
            locks_lost: telemetry.locks_lost.get(),
        }
    }
}
