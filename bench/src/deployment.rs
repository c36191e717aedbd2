//! The servers that a row runs against, and the harness's own connection to them.

use anyhow::{Context, Result};
use redlatch::{
    Client,
    testing::{Direction, Relay, Server},
};
use std::{
    net::SocketAddr,
    time::{Duration, Instant},
};
use workloads::{Command, Endpoint};

#[derive(Clone, Copy, PartialEq)]
pub enum Deployment {
    Loopback,
    /// One server behind a relay that adds about 1 ms to each round trip.
    Delayed,
}

impl Deployment {
    /// What a row's name and title end with.
    pub fn suffixes(self) -> (&'static str, &'static str) {
        match self {
            Self::Loopback => ("", ""),
            Self::Delayed => ("-1ms", ", 1 ms away"),
        }
    }
}

/// A running deployment. Dropping it stops it.
pub struct Site {
    pub endpoint: Endpoint,
    /// Goes straight to the server, whatever stands in the clients' way.
    control: Client,
    server: Server,
    _relay: Option<Relay>,
}

impl Site {
    pub async fn start(deployment: Deployment) -> Result<Self> {
        let server = Server::start().await?;
        let (url, relay) = match deployment {
            Deployment::Loopback => (server.url(), None),
            Deployment::Delayed => {
                let relay = Relay::start(server.addr()).await?;
                // Timers round up to a whole millisecond, so this is the least that can be added.
                relay.delay_only(Direction::Replies, Duration::from_micros(100));
                (relay.url(), Some(relay))
            }
        };
        let control = Client::connect(server.url()).await?.with_timeout(Duration::from_secs(60));
        Ok(Self { endpoint: Endpoint { url }, control, server, _relay: relay })
    }

    pub fn server_addr(&self) -> SocketAddr {
        self.server.addr()
    }

    /// The server's version, and the round trip that clients see.
    pub async fn describe(&self) -> Result<String> {
        let info: String = self.control.cmd("INFO").arg("server").await?;
        let field = |name| info.lines().find_map(|line| line.strip_prefix(name));
        let server = match field("valkey_version:") {
            Some(version) => format!("Valkey {version}"),
            None => format!("Redis {}", field("redis_version:").context("INFO has no version")?),
        };
        let client = Client::connect(&self.endpoint.url).await?;
        let (pings, start) = (50, Instant::now());
        for _ in 0..pings {
            client.ping().await?;
        }
        Ok(format!("{server}, with a round trip of {:.1?}", start.elapsed() / pings))
    }

    pub async fn send(&self, commands: &[Command]) -> Result<()> {
        let db = &self.control;
        for chunk in commands.chunks(1000) {
            let batch = chunk.iter().map(|command| {
                db.cmd::<redlatch::Value>(command.name).key(&command.key).arg(&command.args)
            });
            db.pipeline(batch.collect::<Vec<_>>()).await?;
        }
        Ok(())
    }

    pub async fn read(&self, keys: impl Iterator<Item = &String>) -> Result<Vec<Option<String>>> {
        let batch: Vec<_> = keys.map(|key| self.control.get(key)).collect();
        Ok(self.control.pipeline(batch).await?)
    }

    pub async fn clear(&self) -> Result<()> {
        Ok(self.control.cmd("FLUSHALL").await?)
    }
}
