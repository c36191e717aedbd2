//! Sentinel, on real processes.

mod discovery;
mod failover;

use crate::support::{Probe, with_settings};
use futures::future::join_all;
use redlatch::{
    Client,
    testing::{Sentinel, SentinelBuilder},
};

/// A deployment to mistreat, with a probe on the primary and on each replica.
pub struct Rig {
    pub servers: Vec<Probe>,
    pub deployment: Sentinel,
}

impl Rig {
    pub async fn start(builder: SentinelBuilder) -> Rig {
        let deployment = builder.start().await.unwrap();
        Rig { servers: join_all(deployment.servers().iter().map(Probe::of)).await, deployment }
    }

    pub async fn connect(&self, settings: &str) -> Client {
        Client::connect(with_settings(&self.deployment.url(), settings)).await.unwrap()
    }
}
