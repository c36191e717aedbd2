//! The servers that a row runs against, and the harness's own connection to them.

use anyhow::{Context, Result};
use redlatch::{
    Client,
    testing::{Certificates, Cluster, Direction, Relay, Server},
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
    Tls,
    /// Three primaries.
    Cluster,
    Resp2,
    /// From its start on, the process has a `tracing` subscriber at INFO.
    Traced,
}

impl Deployment {
    /// What a row's name and title end with.
    pub fn suffixes(self) -> (&'static str, &'static str) {
        match self {
            Self::Loopback => ("", ""),
            Self::Delayed => ("-1ms", ", 1 ms away"),
            Self::Tls => ("-tls", ", over TLS"),
            Self::Cluster => ("-cluster", ", on a Cluster of 3"),
            Self::Resp2 => ("-resp2", ", in RESP2"),
            Self::Traced => ("-traced", ", with tracing at INFO"),
        }
    }
}

/// A running deployment. Dropping it stops it.
pub struct Site {
    pub endpoint: Endpoint,
    /// Goes straight to the server, whatever stands in the clients' way.
    control: Client,
    servers: Servers,
    _relay: Option<Relay>,
}

enum Servers {
    One(Server),
    Cluster(Cluster),
}

impl Servers {
    async fn start(deployment: Deployment, ca: &mut Option<Vec<u8>>) -> Result<Self> {
        Ok(match deployment {
            Deployment::Tls => {
                let certificates = Certificates::generate()?;
                *ca = Some(std::fs::read(certificates.ca_file())?);
                let builder = Server::builder().tls(&certificates).arg("tls-auth-clients", "no");
                Self::One(builder.start().await?)
            }
            Deployment::Cluster => Self::Cluster(Cluster::start().await?),
            _ => Self::One(Server::start().await?),
        })
    }

    fn first(&self) -> &Server {
        match self {
            Self::One(server) => server,
            Self::Cluster(cluster) => cluster.servers()[0],
        }
    }
}

impl Site {
    pub async fn start(deployment: Deployment) -> Result<Self> {
        let mut ca = None;
        let servers = Servers::start(deployment, &mut ca).await?;
        let server = servers.first();
        let (mut addr, mut relay) = (server.addr(), None);
        if deployment == Deployment::Delayed {
            let relay = relay.insert(Relay::start(addr).await?);
            // Timers round up to a whole millisecond, so this is the least that can be added.
            relay.delay_only(Direction::Replies, Duration::from_micros(100));
            addr = relay.addr();
        }
        if deployment == Deployment::Traced {
            // It fails if there is one already.
            _ = tracing_subscriber::fmt().with_writer(std::io::sink).try_init();
        }
        let url = format!("{}://{addr}", if ca.is_some() { "rediss" } else { "redis" });
        let endpoint = Endpoint {
            url,
            ca,
            is_cluster: deployment == Deployment::Cluster,
            is_resp2: deployment == Deployment::Resp2,
        };
        let control = Client::connect(server.url()).await?.with_timeout(Duration::from_mins(1));
        Ok(Self { endpoint, control, servers, _relay: relay })
    }

    pub fn server_addr(&self) -> SocketAddr {
        self.servers.first().addr()
    }

    /// The server's version, and the round trip that clients see.
    pub async fn describe(&self) -> Result<String> {
        let info: String = self.control.cmd("INFO").arg("server").await?;
        let field = |name| info.lines().find_map(|line| line.strip_prefix(name));
        let server = match field("valkey_version:") {
            Some(version) => format!("Valkey {version}"),
            None => format!("Redis {}", field("redis_version:").context("INFO has no version")?),
        };
        let client = ours::connect(&self.endpoint).await?;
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
