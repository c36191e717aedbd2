//! A throw-away Cluster.

use super::{
    Server, ServerBuilder,
    console::{Console, Patience, replicating, until_replicated},
};
use crate::{
    config::Config,
    resp::Value,
    topology::{SLOTS, slot_of},
};
use futures::future::try_join_all;
use std::io;

/// A real Cluster of [`Server`]s on loopback, killed on drop.
///
/// Nodes are numbered from 0: first the primaries, which share the slots in equal ranges, then the
/// replicas of each in turn. A node keeps its number when its role changes.
///
/// ```no_run
/// use redlatch::{Client, testing::Cluster};
///
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let cluster = Cluster::builder().replicas(1).start().await?;
/// let db = Client::connect(cluster.url()).await?;
/// db.set("greeting", "hello").await?;
/// cluster.move_slot(Cluster::slot_of("greeting"), 0).await?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Cluster {
    nodes: Vec<Member>,
}

#[derive(Debug)]
struct Member {
    console: Console,
    id: String,
    server: Server,
}

/// The settings of a [`Cluster`] that is yet to start.
#[derive(Debug, Clone)]
#[must_use]
pub struct ClusterBuilder {
    primaries: usize,
    replicas: usize,
    empty: usize,
    server: ServerBuilder,
    access: Config,
}

impl ClusterBuilder {
    /// How many shards there are. Default: 3, the fewest that can fail over by themselves.
    pub fn primaries(self, primaries: usize) -> Self {
        Self { primaries: primaries.clamp(1, SLOTS.into()), ..self }
    }

    /// How many replicas each primary has. Default: none.
    pub fn replicas(self, replicas: usize) -> Self {
        Self { replicas, ..self }
    }

    /// How many more primaries there are that own no slot. They are numbered last. Default: none.
    pub fn empty_primaries(self, empty: usize) -> Self {
        Self { empty, ..self }
    }

    /// The settings of every node, such as a short `cluster-node-timeout` for a quick failover.
    pub fn server(self, server: ServerBuilder) -> Self {
        Self { server, ..self }
    }

    /// The credentials and TLS settings that the nodes demand. The address is not used.
    pub fn access(self, access: Config) -> Self {
        Self { access, ..self }
    }

    /// Starts the nodes, and returns once each serves its slots and knows every other. That takes
    /// over two seconds, for which a new primary refuses commands.
    pub async fn start(self) -> io::Result<Cluster> {
        let Self { primaries, replicas, empty, ref access, .. } = self;
        let server = replicating(self.server)
            .arg("cluster-enabled", "yes")
            .arg("cluster-allow-replica-migration", "no");
        let member = async |epoch: usize| {
            let server = server.clone().start().await?;
            let console = Console::new(server.addr(), access);
            console.run(&("CLUSTER", "SET-CONFIG-EPOCH", epoch)).await?;
            io::Result::Ok(Member { id: console.ask(&("CLUSTER", "MYID")).await?, console, server })
        };
        let serving = primaries * (replicas + 1);
        let cluster = Cluster { nodes: try_join_all((1..=serving + empty).map(member)).await? };
        for (shard, primary) in cluster.nodes.iter().take(primaries).enumerate() {
            let edge = |shard: usize| shard * usize::from(SLOTS) / primaries;
            let slots: Vec<_> = (edge(shard)..edge(shard + 1)).collect();
            primary.console.run(&("CLUSTER", "ADDSLOTS", slots)).await?;
        }
        cluster.gossip_until(|nodes, _| known(nodes).count() == serving + empty).await?;
        for replica in primaries..serving {
            let primary = &cluster.member((replica - primaries) / replicas)?.id;
            cluster.member(replica)?.console.run(&("CLUSTER", "REPLICATE", primary)).await?;
        }
        let patience = Patience::until("the Cluster is up");
        for (index, node) in cluster.nodes.iter().enumerate() {
            while !node.console.ask::<String>(&("CLUSTER", "INFO")).await?.contains("state:ok") {
                patience.pause().await?;
            }
            if index < primaries && replicas > 0 {
                until_replicated(&node.console, replicas).await?;
            }
        }
        cluster.gossip_until(|_, listed| listed == serving).await?;
        cluster.until_linked().await?;
        Ok(cluster)
    }
}

impl Cluster {
    /// Starts three primaries without replicas.
    pub async fn start() -> io::Result<Cluster> {
        Cluster::builder().start().await
    }

    /// Begins the settings of a Cluster.
    pub fn builder() -> ClusterBuilder {
        let (server, access) = (Server::builder(), Config::new("localhost", 6379));
        ClusterBuilder { primaries: 3, replicas: 0, empty: 0, server, access }
    }

    /// The hash slot of a key.
    pub fn slot_of(key: impl AsRef<[u8]>) -> u16 {
        slot_of(key.as_ref())
    }

    /// The URL of node 0, which is enough to find the rest.
    pub fn url(&self) -> String {
        self.nodes.first().map_or_default(|node| node.server.url())
    }

    /// All the nodes, in the order of their numbers.
    pub fn servers(&self) -> Vec<&Server> {
        self.nodes.iter().map(|node| &node.server).collect()
    }

    /// The same, to [`stop`](Server::stop) or [`restart`](Server::restart) one.
    pub fn servers_mut(&mut self) -> Vec<&mut Server> {
        self.nodes.iter_mut().map(|node| &mut node.server).collect()
    }

    /// The number of the running node that claims a slot, waiting for one if there is none.
    pub async fn owner(&self, slot: u16) -> io::Result<usize> {
        let patience = Patience::until("one node claims the slot");
        loop {
            let claims = self.running().map(async |(index, node)| {
                let nodes: String = node.console.ask(&("CLUSTER", "NODES")).await?;
                let mut own = nodes.lines().filter(|line| line.contains("myself,master"));
                io::Result::Ok(own.any(|line| lists(line, slot)).then_some(index))
            });
            let claims: Vec<_> = try_join_all(claims).await?.into_iter().flatten().collect();
            if let [owner] = claims[..] {
                return Ok(owner);
            }
            patience.pause().await?;
        }
    }

    /// Moves a slot with its keys to a primary, in the steps that `redis-cli --cluster` takes.
    pub async fn move_slot(&self, slot: u16, to: usize) -> io::Result<()> {
        self.begin_move(slot, to).await?.finish().await
    }

    /// Marks a slot as on its way to a primary, and moves no key yet.
    pub async fn begin_move(&self, slot: u16, to: usize) -> io::Result<SlotMove<'_>> {
        let (from, to) = (self.member(self.owner(slot).await?)?, self.member(to)?);
        if from.id != to.id {
            to.console.run(&("CLUSTER", "SETSLOT", slot, "IMPORTING", &from.id)).await?;
            from.console.run(&("CLUSTER", "SETSLOT", slot, "MIGRATING", &to.id)).await?;
        }
        Ok(SlotMove { slot, from, to })
    }

    /// Waits until every running node has heard of the moves and failovers so far.
    pub async fn settle(&self) -> io::Result<()> {
        let patience = Patience::until("the nodes agree on the slots");
        loop {
            let views = self.running().map(async |(_, node)| {
                let ranges: Vec<Vec<Value>> = node.console.ask(&("CLUSTER", "SLOTS")).await?;
                let owners = ranges.into_iter().map(|range| range.into_iter().take(3).collect());
                io::Result::<Vec<Vec<_>>>::Ok(owners.collect())
            });
            let mut views = try_join_all(views).await?;
            views.dedup();
            if views.len() <= 1 {
                return Ok(());
            }
            try_join_all(self.running().map(|(_, node)| self.meet_all(node))).await?;
            patience.pause().await?;
        }
    }

    /// Has a replica take over from its running primary, and returns once it has.
    pub async fn fail_over(&self, replica: usize) -> io::Result<()> {
        let (console, patience) = (&self.member(replica)?.console, Patience::until("it took over"));
        self.until_linked().await?;
        // It is refused until the replica is in touch with its primary, and dropped without a word if
        // it is not through within five seconds.
        let mut accepted: Option<std::time::Instant> = None;
        while !console.ask::<String>(&("INFO", "replication")).await?.contains("role:master") {
            if accepted.is_none_or(|at| at.elapsed().as_secs() > 5) {
                let outcome = console.run(&("CLUSTER", "FAILOVER")).await;
                accepted = outcome.is_ok().then(std::time::Instant::now);
            }
            patience.pause().await?;
        }
        Ok(())
    }

    fn member(&self, index: usize) -> io::Result<&Member> {
        let missing = || io::Error::new(io::ErrorKind::InvalidInput, format!("no node {index}"));
        self.nodes.get(index).ok_or_else(missing)
    }

    fn running(&self) -> impl Iterator<Item = (usize, &Member)> {
        self.nodes.iter().enumerate().filter(|(_, node)| node.server.pid().is_some())
    }

    /// Meeting again makes nodes exchange news now, rather than within half of their timeout.
    async fn meet_all(&self, node: &Member) -> io::Result<()> {
        for (_, other) in self.running().filter(|(_, other)| other.id != node.id) {
            let (ip, port) = (other.server.addr().ip(), other.server.addr().port());
            node.console.run(&("CLUSTER", "MEET", ip.to_string(), port)).await?;
        }
        Ok(())
    }

    /// Meeting again breaks the links between nodes for a moment, and a request for votes that is lost
    /// then is not repeated for four times the node timeout.
    async fn until_linked(&self) -> io::Result<()> {
        let (patience, mut calm_rounds) = (Patience::until("the nodes are linked"), 0);
        while calm_rounds < 3 {
            calm_rounds += 1;
            for (_, node) in self.running() {
                let nodes: String = node.console.ask(&("CLUSTER", "NODES")).await?;
                let is_linked = |(_, other): (_, &Member)| {
                    nodes
                        .lines()
                        .any(|line| line.starts_with(&other.id) && line.contains(" connected"))
                };
                if nodes.contains("handshake") || !self.running().all(is_linked) {
                    calm_rounds = 0;
                }
            }
            patience.pause().await?;
        }
        Ok(())
    }

    /// `is_done` gets a node's CLUSTER NODES, and how many servers its CLUSTER SLOTS lists.
    async fn gossip_until(&self, is_done: impl Fn(&str, usize) -> bool) -> io::Result<()> {
        let patience = Patience::until("the nodes agree");
        loop {
            let mut all_done = true;
            for node in &self.nodes {
                let nodes: String = node.console.ask(&("CLUSTER", "NODES")).await?;
                let ranges: Vec<Vec<Value>> = node.console.ask(&("CLUSTER", "SLOTS")).await?;
                if is_done(&nodes, ranges.iter().map(|it| it.len().saturating_sub(2)).sum()) {
                    continue;
                }
                all_done = false;
                self.meet_all(node).await?;
            }
            if all_done {
                return Ok(());
            }
            patience.pause().await?;
        }
    }
}

/// A slot that is being migrated, from [`Cluster::begin_move`].
#[derive(Debug)]
#[must_use = "the slot stays half migrated until the move is finished"]
pub struct SlotMove<'a> {
    slot: u16,
    from: &'a Member,
    to: &'a Member,
}

impl SlotMove<'_> {
    /// Moves one key of the slot. The nodes must not demand a password.
    pub async fn move_key(&self, key: impl AsRef<[u8]>) -> io::Result<()> {
        self.move_keys(&[key.as_ref().to_vec()]).await
    }

    /// Moves the remaining keys, and hands the slot over.
    pub async fn finish(self) -> io::Result<()> {
        let Self { slot, from, to } = self;
        if from.id == to.id {
            return Ok(());
        }
        loop {
            let keys: Vec<Vec<u8>> =
                from.console.ask(&("CLUSTER", "GETKEYSINSLOT", slot, 100)).await?;
            if keys.is_empty() {
                to.console.run(&("CLUSTER", "SETSLOT", slot, "NODE", &to.id)).await?;
                return from.console.run(&("CLUSTER", "SETSLOT", slot, "NODE", &to.id)).await;
            }
            self.move_keys(&keys).await?;
        }
    }

    async fn move_keys(&self, keys: &[Vec<u8>]) -> io::Result<()> {
        let (ip, port) = (self.to.server.addr().ip().to_string(), self.to.server.addr().port());
        let sent = self.from.console.run(&("MIGRATE", ip, port, "", 0, 60_000, "KEYS", keys));
        sent.await
    }
}

/// The lines of CLUSTER NODES for nodes that have been met.
fn known(nodes: &str) -> impl Iterator<Item = &str> {
    nodes.lines().filter(|line| !line.contains("handshake"))
}

/// Whether a line of CLUSTER NODES has this slot.
fn lists(line: &str, slot: u16) -> bool {
    line.split(' ').skip(8).any(|range| {
        let (start, end) = range.split_once('-').unwrap_or((range, range));
        matches!((start.parse(), end.parse()), (Ok(start), Ok(end)) if (start..=end).contains(&slot))
    })
}
