//! How the fixtures talk to their servers.

use crate::{
    config::{Address, Config},
    connection::{Connection, Deadline, Dialer, Request, Sockets},
    convert::{Args, FromReply},
    resp::Encoder,
};
use std::{fmt, io, net::SocketAddr, sync::Arc, time::Duration};
use tokio::time::{Instant, sleep};

/// Long enough for a heavily loaded machine.
const PATIENCE: Duration = Duration::from_mins(1);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// A connection to one server, with no routing and no retries. It works on any runtime.
pub(super) struct Console(Connection);

impl Console {
    /// `settings` has the credentials and TLS; its address is not used.
    pub(super) fn new(server: SocketAddr, settings: &Config) -> Self {
        let address = Address::new(server.ip().to_string(), server.port());
        let config = Arc::new(settings.clone().timeout(PATIENCE).connect_timeout(PATIENCE));
        Self(Connection::persistent(Dialer::new(address, config, Sockets::default())))
    }

    /// The command is on its way when this returns, ahead of any that is asked later.
    pub(super) fn ask<T: FromReply>(
        &self,
        command: &dyn Args,
    ) -> impl Future<Output = io::Result<T>> + Send + use<T> {
        let mut encoder = Encoder::empty();
        encoder.args(command);
        let pending = self.0.send(Request::of(encoder, Deadline::After(PATIENCE)));
        async move { pending.await.and_then(|answer| answer.parse()).map_err(io::Error::other) }
    }

    pub(super) fn run(
        &self,
        command: &dyn Args,
    ) -> impl Future<Output = io::Result<()>> + Send + use<> {
        self.ask(command)
    }
}

impl fmt::Debug for Console {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Console")
    }
}

/// Paces a loop that waits for a condition.
pub(super) struct Patience(Instant, &'static str);

impl Patience {
    pub(super) fn until(what: &'static str) -> Self {
        Self(Instant::now() + PATIENCE, what)
    }

    pub(super) async fn pause(&self) -> io::Result<()> {
        sleep(POLL_INTERVAL).await;
        if Instant::now() < self.0 {
            return Ok(());
        }
        Err(io::Error::new(io::ErrorKind::TimedOut, format!("gave up waiting until {}", self.1)))
    }
}

/// Has a replica of this server come into step quickly.
pub(super) fn replicating(server: super::ServerBuilder) -> super::ServerBuilder {
    server.arg("repl-diskless-sync", "no").arg("repl-ping-replica-period", 1)
}

/// Waits until this many replicas have acknowledged a write. Until then nobody counts on them.
pub(super) async fn until_replicated(primary: &Console, replicas: usize) -> io::Result<()> {
    let patience = Patience::until("the replicas are in step");
    loop {
        let info: String = primary.ask(&("INFO", "replication")).await?;
        if info.matches("state=online").count() >= replicas {
            // A write that needs no key. Any earlier, it would abort the snapshot for the replicas.
            primary.run(&"FLUSHALL").await?;
            if primary.ask::<usize>(&("WAIT", replicas, 100)).await? >= replicas {
                return Ok(());
            }
        }
        patience.pause().await?;
    }
}
