//! The servers of a deployment, and the views that choose among them.

use super::Client;
use crate::{
    config::Address,
    convert::Arg,
    error::{Error, Result},
    exec::{Command, Route, spec},
    topology::Table,
};
use std::{fmt, ops::RangeInclusive, sync::Arc};

/// One server of the deployment, as it was when [`Client::nodes`] was called.
///
/// It is displayed as `host:port`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Node {
    address: Arc<Address>,
    is_primary: bool,
    slots: Vec<RangeInclusive<u16>>,
}

impl Node {
    /// The host that the deployment announces, before any address mapping.
    pub fn host(&self) -> &str {
        self.address.host()
    }

    /// The port that the deployment announces, or 0 for a Unix socket.
    pub fn port(&self) -> u16 {
        self.address.port()
    }

    /// False for a replica.
    pub fn is_primary(&self) -> bool {
        self.is_primary
    }

    /// The hash slots of its shard. Outside a Cluster there are none.
    pub fn slots(&self) -> &[RangeInclusive<u16>] {
        &self.slots
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(f)
    }
}

impl Client {
    /// A view that sends reads to the replicas of a Cluster or a Sentinel service. They lag behind
    /// their primary, so a read may miss a recent write, even this client's own.
    ///
    /// Writes, batches that hold a write, WATCH, locks, consumers and subscriptions still use the primary.
    /// So do reads while no replica of their shard is well, and on a single server.
    ///
    /// ```
    /// # async fn example(db: redlatch::Client) -> redlatch::Result<()> {
    /// let name: Option<String> = db.replica_reads().get("user:1:name").await?;
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn replica_reads(&self) -> Client {
        self.routed(Route::Replicas)
    }

    /// A view that sends every command to one server, whatever its keys, and follows no redirect.
    ///
    /// WATCH, locks, consumers and subscriptions still go where their keys are.
    ///
    /// ```
    /// # async fn example(db: redlatch::Client) -> redlatch::Result<()> {
    /// for node in db.nodes().await? {
    ///     let memory: String = db.on_node(&node).cmd("INFO").arg("memory").await?;
    ///     println!("{node}: {memory}");
    /// }
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn on_node(&self, node: &Node) -> Client {
        self.routed(Route::Node(Arc::clone(&node.address)))
    }

    /// The primary of each shard, followed by those of its replicas that are fit to be read. The list
    /// is the one that the client routes by, so it can be a few seconds old.
    pub async fn nodes(&self) -> Result<Vec<Node>> {
        Ok(describe(&*self.settled_table().await?))
    }

    /// The primary to which the client sends commands on this key.
    pub async fn node_of(&self, key: impl Arg) -> Result<Node> {
        let mut command = Command::new(spec!("TYPE"));
        command.key(key).finish()?;
        let table = self.settled_table().await?;
        let address = &table.primary(table.common_slot(command.encoder.keys())?).address;
        let found = describe(&table).into_iter().find(|node| *node.address == *address);
        found.ok_or_else(Error::closed)
    }

    pub(super) fn routed(&self, route: Route) -> Client {
        let mut view = self.clone();
        view.handle.route = route;
        view
    }

    pub(super) async fn settled_table(&self) -> Result<Arc<Table>> {
        self.handle.ensure_open()?;
        let topology = &self.handle.core.topology;
        topology.settle(self.handle.deadline()).await?;
        Ok(Arc::clone(&topology.table()))
    }
}

fn describe(table: &Table) -> Vec<Node> {
    let mut nodes = Vec::new();
    for (shard, slots) in table.shards().zip(table.slot_ranges()) {
        for (place, node) in std::iter::once(&shard.primary).chain(&shard.replicas).enumerate() {
            let address = Arc::new(node.address.clone());
            nodes.push(Node { address, is_primary: place == 0, slots: slots.clone() });
        }
    }
    nodes
}
