//! A throw-away primary with replicas and sentinels.

use super::{
    Server, ServerBuilder,
    console::{Console, Patience, replicating, until_replicated},
};
use crate::config::Config;
use futures::future::try_join_all;
use std::{collections::HashMap, fmt::Write, io, time::Duration};

type Fields = HashMap<String, String>;

/// A real primary, its replicas and their sentinels on loopback, killed on drop.
///
/// Servers are numbered from 0, which is the first primary, and keep their number when their role
/// changes.
///
/// ```no_run
/// use redlatch::{Client, testing::Sentinel};
///
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let deployment = Sentinel::start().await?;
/// let db = Client::connect(deployment.url()).await?;
/// deployment.fail_over().await?;
/// db.set("greeting", "hello").await?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Sentinel {
    consoles: Vec<Console>,
    sentinels: Vec<Server>,
    servers: Vec<Server>,
}

/// The settings of a [`Sentinel`] deployment that is yet to start.
#[derive(Debug, Clone)]
#[must_use]
pub struct SentinelBuilder {
    replicas: usize,
    sentinels: usize,
    down_after: Duration,
    password: Option<String>,
    sentinel_password: Option<String>,
    server: ServerBuilder,
}

impl SentinelBuilder {
    /// How many replicas there are. Default: 1.
    pub fn replicas(self, replicas: usize) -> Self {
        Self { replicas, ..self }
    }

    /// How many sentinels there are. A majority is their quorum. Default: 3.
    pub fn sentinels(self, sentinels: usize) -> Self {
        Self { sentinels: sentinels.max(1), ..self }
    }

    /// How long a server may be silent before a sentinel calls it down. Default: 30 s.
    pub fn down_after(self, down_after: Duration) -> Self {
        Self { down_after, ..self }
    }

    /// The password of the primary and its replicas.
    pub fn password(self, password: impl Into<String>) -> Self {
        Self { password: Some(password.into()), ..self }
    }

    /// The password of the sentinels.
    pub fn sentinel_password(self, password: impl Into<String>) -> Self {
        Self { sentinel_password: Some(password.into()), ..self }
    }

    /// The settings of the primary and its replicas. If they speak TLS, so do the sentinels.
    pub fn server(self, server: ServerBuilder) -> Self {
        Self { server, ..self }
    }

    /// Starts everything, and returns once each sentinel knows every replica and every other
    /// sentinel. With several sentinels that takes about two seconds.
    pub async fn start(self) -> io::Result<Sentinel> {
        let mut server = replicating(self.server.clone());
        if let Some(password) = &self.password {
            server = server.arg("requirepass", password).arg("masterauth", password);
        }
        let primary = server.clone().start().await?;
        let (ip, port) = (primary.addr().ip().to_string(), primary.addr().port().to_string());
        let replica = server.args("replicaof", [&ip, &port]);
        let replicas = try_join_all((0..self.replicas).map(|_| replica.clone().start())).await?;
        // A sentinel asks the primary for its replicas at once, and then only every ten seconds.
        until_replicated(&console(&primary, &self.password), self.replicas).await?;

        let file = self.file(&ip, &port);
        let sentinels =
            (0..self.sentinels).map(|_| self.server.same_transport().start_sentinel(&file));
        let sentinels = try_join_all(sentinels).await?;
        let consoles = sentinels.iter().map(|it| console(it, &self.sentinel_password)).collect();
        let servers = std::iter::once(primary).chain(replicas).collect();
        let deployment = Sentinel { consoles, sentinels, servers };
        let patience = Patience::until("the sentinels know everybody");
        for console in &deployment.consoles {
            while count(console, "REPLICAS").await? < self.replicas
                || count(console, "SENTINELS").await? + 1 < self.sentinels
            {
                patience.pause().await?;
            }
        }
        Ok(deployment)
    }

    fn file(&self, ip: &str, port: &str) -> String {
        let (service, quorum) = (Sentinel::SERVICE, self.sentinels / 2 + 1);
        let mut file = format!(
            "sentinel monitor {service} {ip} {port} {quorum}\n\
             sentinel down-after-milliseconds {service} {}\n\
             sentinel failover-timeout {service} 5000\n",
            self.down_after.as_millis()
        );
        if let Some(password) = &self.password {
            let _ = writeln!(file, "sentinel auth-pass {service} {password:?}");
        }
        if let Some(password) = &self.sentinel_password {
            let _ = writeln!(file, "requirepass {password:?}");
        }
        file
    }
}

impl Sentinel {
    /// The name under which the sentinels know the primary.
    pub const SERVICE: &str = "mymaster";

    /// Starts a primary, one replica and three sentinels.
    pub async fn start() -> io::Result<Sentinel> {
        Sentinel::builder().start().await
    }

    /// Begins the settings of a deployment.
    pub fn builder() -> SentinelBuilder {
        SentinelBuilder {
            replicas: 1,
            sentinels: 3,
            down_after: Duration::from_secs(30),
            password: None,
            sentinel_password: None,
            server: Server::builder(),
        }
    }

    /// The `redis+sentinel://` URL with every sentinel, without credentials.
    pub fn url(&self) -> String {
        let sentinels: Vec<_> = self.sentinels.iter().map(|it| it.addr().to_string()).collect();
        let url = format!("+sentinel://{}/{}", sentinels.join(","), Self::SERVICE);
        match self.sentinels.first().map_or_default(Server::url).split_once('?') {
            Some((_, certificates)) => format!("rediss{url}?{certificates}"),
            None => format!("redis{url}"),
        }
    }

    /// The primary and its replicas, in the order of their numbers.
    pub fn servers(&self) -> &[Server] {
        &self.servers
    }

    /// The same, to [`stop`](Server::stop) or [`restart`](Server::restart) one.
    pub fn servers_mut(&mut self) -> &mut [Server] {
        &mut self.servers
    }

    /// The sentinels.
    pub fn sentinels(&self) -> &[Server] {
        &self.sentinels
    }

    /// The same, to stop or restart one.
    pub fn sentinels_mut(&mut self) -> &mut [Server] {
        &mut self.sentinels
    }

    /// The number of the server that the first running sentinel names as the primary.
    pub async fn primary(&self) -> io::Result<usize> {
        let named = self.console()?.ask(&("SENTINEL", "GET-MASTER-ADDR-BY-NAME", Self::SERVICE));
        let (_, port): (String, u16) = named.await?;
        let found = self.servers.iter().position(|server| server.addr().port() == port);
        found.ok_or_else(|| io::Error::other(format!("the sentinel names unknown port {port}")))
    }

    /// Has the sentinels make a deposed primary a replica after about two seconds instead of ten. Locks
    /// and stocks wait for that. Sentinels of Redis 6.2 cannot be hurried.
    pub async fn hurry(&self) {
        for (console, _) in self.running() {
            let periods = ("info-period", 500, "publish-period", 500);
            let _ = console.run(&("SENTINEL", "DEBUG", periods)).await;
        }
    }

    /// Has the first running sentinel promote a replica, and returns the new primary's number as soon
    /// as that sentinel names it. The old one goes on taking writes for about ten seconds.
    pub async fn fail_over(&self) -> io::Result<usize> {
        let (old, patience) = (self.primary().await?, Patience::until("there is a new primary"));
        loop {
            // It is refused while one is under way, or no replica is ready.
            let _ = self.console()?.run(&("SENTINEL", "FAILOVER", Self::SERVICE)).await;
            patience.pause().await?;
            match self.primary().await? {
                same if same == old => {}
                new => return Ok(new),
            }
        }
    }

    fn running(&self) -> impl Iterator<Item = (&Console, &Server)> {
        self.consoles.iter().zip(&self.sentinels).filter(|(_, sentinel)| sentinel.pid().is_some())
    }

    fn console(&self) -> io::Result<&Console> {
        let first = self.running().next().map(|(console, _)| console);
        first.ok_or_else(|| io::Error::other("no sentinel runs"))
    }
}

fn console(server: &Server, password: &Option<String>) -> Console {
    let access = password.iter().fold(server.access(), Config::password);
    Console::new(server.addr(), &access)
}

/// How many replicas or other sentinels a sentinel is in touch with.
async fn count(sentinel: &Console, what: &str) -> io::Result<usize> {
    let listed = sentinel.ask(&("SENTINEL", what, Sentinel::SERVICE));
    let listed: Vec<Fields> = listed.await?;
    let is_ready = |fields: &&Fields| {
        fields.get("flags").is_some_and(|flags| !flags.contains(','))
            && fields.get("master-link-status").is_none_or(|status| status == "ok")
    };
    Ok(listed.iter().filter(is_ready).count())
}
