//! Redis Cluster, on real processes.

mod discovery;
mod failover;
mod migration;
mod spreading;

use crate::support::{Probe, Shared, with_settings};
use futures::future::join_all;
use redlatch::{
    Client,
    testing::{Cluster, ClusterBuilder, Server},
};
use std::ops::Deref;
use tokio::sync::{Mutex, MutexGuard};

/// A Cluster that one test has to itself, with a probe on each node that serves slots.
pub struct Rig<C> {
    pub cluster: C,
    pub nodes: Vec<Probe>,
}

/// Three primaries with a replica each, without keys, scripts or statistics. A test may move slots
/// among the primaries, but must finish each move, and leave every node running in its role.
pub async fn borrow() -> Rig<MutexGuard<'static, Cluster>> {
    static CLUSTER: Shared<Mutex<Cluster>> = Shared::new();
    let start = async { Mutex::new(Cluster::builder().replicas(1).start().await.unwrap()) };
    let cluster = CLUSTER.get(start).await.lock().await;
    cluster.settle().await.unwrap();
    let rig = Rig { nodes: join_all(cluster.servers().into_iter().map(Probe::of)).await, cluster };
    for primary in &rig.nodes[..3] {
        primary.run("FLUSHALL").await;
    }
    rig.on_all("SCRIPT FLUSH").await;
    rig.on_all("CONFIG RESETSTAT").await;
    rig
}

/// A Cluster to mistreat.
pub async fn own(builder: ClusterBuilder) -> Rig<Box<Cluster>> {
    let cluster = Box::new(builder.start().await.unwrap());
    let db = Client::connect(cluster.url()).await.unwrap();
    let serving = cluster.servers().into_iter().take(db.nodes().await.unwrap().len());
    Rig { nodes: join_all(serving.map(Probe::of)).await, cluster }
}

/// Node 3 is the replica of node 0.
pub async fn quick_to_fail_over() -> Rig<Box<Cluster>> {
    let server = Server::builder()
        .arg("cluster-node-timeout", 1500)
        .arg("cluster-replica-validity-factor", 0);
    let rig = own(Cluster::builder().replicas(1).server(server)).await;
    // On a loaded machine the other primaries could seem dead too.
    for replica in &rig.nodes[4..] {
        replica.run("CONFIG SET cluster-replica-no-failover yes").await;
    }
    rig
}

impl<C: Deref<Target = Cluster>> Rig<C> {
    pub async fn connect(&self, settings: &str) -> Client {
        Client::connect(with_settings(&self.cluster.url(), settings)).await.unwrap()
    }

    pub async fn on_all(&self, command: &str) {
        join_all(self.nodes.iter().map(|node| node.run(command))).await;
    }

    /// How often the nodes together have answered with this error code.
    pub async fn errors(&self, code: &str) -> u64 {
        join_all(self.nodes.iter().map(|node| node.errors(code))).await.into_iter().sum()
    }

    async fn calls(&self, command: &str) -> u64 {
        join_all(self.nodes.iter().map(|node| node.calls(command))).await.into_iter().sum()
    }

    /// Redis 6.2 does not count subcommands apart, and the fixture has many.
    pub async fn slot_lookups(&self) -> u64 {
        self.calls("cluster|slots").await
    }

    pub async fn owner(&self, key: &str) -> usize {
        self.cluster.owner(Cluster::slot_of(key)).await.unwrap()
    }

    /// A key that is a hash tag, and that this node owns.
    pub async fn key_on(&self, node: usize) -> String {
        loop {
            let key = format!("{{{}}}", fastrand::u32(..));
            if self.owner(&key).await == node {
                return key;
            }
        }
    }

    /// Moves a key's slot to the next of the first three nodes, and returns that one.
    pub async fn move_on(&self, key: &str) -> usize {
        let to = (self.owner(key).await + 1) % 3;
        self.cluster.move_slot(Cluster::slot_of(key), to).await.unwrap();
        to
    }
}

pub fn keys(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("key:{number}")).collect()
}

/// Sets each key to its place in the list.
pub async fn fill(db: &Client, keys: &[String]) {
    let sets = keys.iter().enumerate().map(|(place, key)| db.set(key, place));
    db.pipeline(sets.collect::<Vec<_>>()).await.unwrap();
}
