//! A primary and a replica.

use super::{Lab, eventually};
use redlatch::testing::{Relay, Server};

pub struct Pair {
    pub primary: Lab,
    /// Its relay is not used.
    pub replica: Lab,
    pub replication: Relay,
}

impl Pair {
    pub async fn start() -> Pair {
        let primary = Lab::with(Server::builder().arg("repl-diskless-sync", "no")).await;
        let (replica, replication) =
            (Lab::start().await, Relay::start(primary.server.addr()).await.unwrap());
        replica.run(&format!("REPLICAOF 127.0.0.1 {}", replication.addr().port())).await;
        let admin = &primary.admin;
        let confirmed =
            || admin.pipeline((admin.incr("synced"), admin.cmd::<u64>("WAIT").arg((1, 100))));
        eventually("the replica is in sync", async || confirmed().await.unwrap().1 == 1).await;
        Pair { primary, replica, replication }
    }
}
