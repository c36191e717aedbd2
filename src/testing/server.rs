//! A throw-away server.

use super::{console::Console, port::Port, process::Process};
use crate::convert::{Args, FromReply};
use std::{
    ffi::OsString,
    fs::{self, File},
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};
use tempfile::TempDir;
use tokio::{
    io::AsyncWriteExt,
    net::TcpStream,
    time::{sleep, timeout},
};

const START_TIMEOUT: Duration = Duration::from_mins(1);
const POLL_INTERVAL: Duration = Duration::from_millis(5);
const LOG_FILE: &str = "server.log";

/// A real server on a free loopback port, with its files in a temporary directory.
///
/// The program is the one that `REDLATCH_SERVER` names, or else `redis-server` or `valkey-server`
/// on `PATH`. Dropping the value kills the server and removes its files. On Unix the same happens
/// when the test process is killed.
#[derive(Debug)]
pub struct Server {
    // Dropped before the directory and the port that it uses.
    process: Option<Process>,
    args: Vec<OsString>,
    dir: TempDir,
    port: Port,
    #[cfg(feature = "testing-tls")]
    tls: Option<super::Certificates>,
}

/// The settings of a [`Server`] that is yet to start.
#[derive(Debug, Clone)]
#[must_use]
pub struct ServerBuilder {
    ip: IpAddr,
    args: Vec<OsString>,
    #[cfg(feature = "testing-tls")]
    tls: Option<super::Certificates>,
}

impl ServerBuilder {
    /// Adds a configuration directive, such as `arg("maxclients", "100")`.
    pub fn arg(self, name: &str, value: impl ToString) -> Self {
        self.args(name, [value])
    }

    /// Adds a directive of several values, such as `args("rename-command", ["CONFIG", ""])`.
    pub fn args(mut self, name: &str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        self.args.push(format!("--{name}").into());
        self.args.extend(values.into_iter().map(|value| value.to_string().into()));
        self
    }

    /// Listens on `::1` instead of `127.0.0.1`.
    pub fn ipv6(mut self) -> Self {
        self.ip = Ipv6Addr::LOCALHOST.into();
        self
    }

    /// Speaks only TLS, to clients, replicas and cluster nodes alike, and asks each for a certificate
    /// unless given `arg("tls-auth-clients", "no")`. Needs the `testing-tls` feature.
    #[cfg(feature = "testing-tls")]
    pub fn tls(self, certificates: &super::Certificates) -> Self {
        Self { tls: Some(certificates.clone()), ..self }
            .arg("tls-ca-cert-file", certificates.ca_file().display())
            .arg("tls-cert-file", certificates.cert_file().display())
            .arg("tls-key-file", certificates.key_file().display())
            .arg("tls-replication", "yes")
            .arg("tls-cluster", "yes")
    }

    /// The defaults, but over TLS if these settings are.
    pub(super) fn same_transport(&self) -> Self {
        #[cfg(feature = "testing-tls")]
        if let Some(certificates) = &self.tls {
            return Server::builder().tls(certificates);
        }
        Server::builder()
    }

    /// Starts it as a sentinel, which insists on a file that it can rewrite.
    pub(super) async fn start_sentinel(self, file: &str) -> io::Result<Server> {
        let mut server = self.prepare()?;
        let path = server.dir.path().join("sentinel.conf");
        fs::write(&path, file)?;
        server.args.splice(..0, [path.into(), "--sentinel".into()]);
        server.restart().await?;
        Ok(server)
    }

    /// Starts the server, and returns once it serves connections.
    ///
    /// # Errors
    /// When there is no server program, or when it exits: the error then quotes its log.
    pub async fn start(self) -> io::Result<Server> {
        let mut server = self.prepare()?;
        server.restart().await?;
        Ok(server)
    }

    fn prepare(self) -> io::Result<Server> {
        let port = Port::claim(self.ip)?;
        let dir = tempfile::Builder::new().prefix("redlatch-").tempdir()?;
        let mut args = Server::builder()
            .arg("bind", self.ip)
            .arg("port", port.addr().port())
            .arg("save", "")
            .args;
        #[cfg(feature = "testing-tls")]
        if self.tls.is_some() {
            args.extend(Server::builder().arg("port", 0).arg("tls-port", port.addr().port()).args);
        }
        args.extend(self.args);
        Ok(Server {
            process: None,
            args,
            dir,
            port,
            #[cfg(feature = "testing-tls")]
            tls: self.tls,
        })
    }
}

impl Server {
    /// Starts a server that has no password and saves nothing by itself.
    pub async fn start() -> io::Result<Server> {
        Server::builder().start().await
    }

    /// Begins the settings of a server.
    pub fn builder() -> ServerBuilder {
        ServerBuilder {
            ip: Ipv4Addr::LOCALHOST.into(),
            args: Vec::new(),
            #[cfg(feature = "testing-tls")]
            tls: None,
        }
    }

    /// Where the server listens. A restart does not change it.
    pub fn addr(&self) -> SocketAddr {
        self.port.addr()
    }

    /// The server's URL, without credentials. Over TLS it names the certificates.
    pub fn url(&self) -> String {
        #[cfg(feature = "testing-tls")]
        if let Some(certificates) = &self.tls {
            return certificates.url(self.addr());
        }
        format!("redis://{}", self.addr())
    }

    /// What a client needs to reach the server, but for a password.
    pub(super) fn access(&self) -> crate::Config {
        let config = crate::Config::new(self.addr().ip().to_string(), self.addr().port());
        #[cfg(feature = "testing-tls")]
        if let Some(certificates) = &self.tls {
            return config.tls(certificates.client());
        }
        config
    }

    /// Sends one command to this very server, whatever its role, on a connection of its own. The server
    /// must be running, and must not demand a password.
    pub async fn ask<T: FromReply>(&self, words: impl Args) -> io::Result<T> {
        let console = Console::new(self.addr(), &self.access());
        console.ask(&words).await
    }

    /// The server's process id, or `None` after [`stop`](Self::stop).
    pub fn pid(&self) -> Option<u32> {
        self.process.as_ref().map(Process::id)
    }

    /// What the server has logged since it last started.
    pub fn log(&self) -> io::Result<String> {
        Ok(String::from_utf8_lossy_owned(fs::read(self.dir.path().join(LOG_FILE))?))
    }

    /// Kills the server as a crash would. Its port refuses connections until a restart.
    pub fn stop(&mut self) {
        self.process = None;
    }

    /// Kills the server if it runs, and starts it again with the data that it had put on disk:
    /// that of the last `SAVE`, or every write given `arg("appendonly", "yes")`.
    ///
    /// The server may still be loading that data when this returns.
    pub async fn restart(&mut self) -> io::Result<()> {
        self.stop();
        let log = File::create(self.dir.path().join(LOG_FILE))?;
        let mut process = Process::spawn(&self.args, self.dir.path(), &log)?;
        let started = timeout(START_TIMEOUT, wait_until_serving(&mut process, self.addr())).await;
        if let Err(error) = started.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            let message = format!("the server did not start ({error}). Its log:\n{}", self.log()?);
            return Err(io::Error::new(error.kind(), message));
        }
        self.process = Some(process);
        Ok(())
    }

    /// Kills the server if it runs, and starts it again with no data.
    pub async fn restart_empty(&mut self) -> io::Result<()> {
        self.stop();
        for entry in fs::read_dir(self.dir.path())? {
            let path = entry?.path();
            if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }?;
        }
        self.restart().await
    }
}

async fn wait_until_serving(process: &mut Process, addr: SocketAddr) -> io::Result<()> {
    loop {
        let served = probe(addr).await.is_ok();
        match process.exit_status()? {
            Some(status) => return Err(io::Error::other(status.to_string())),
            None if served => return Ok(()),
            None => sleep(POLL_INTERVAL).await,
        }
    }
}

/// Hangs up and waits for the server to do the same. That needs no password or protocol, and
/// leaves no client behind to count against `maxclients`.
async fn probe(addr: SocketAddr) -> io::Result<()> {
    let mut socket = TcpStream::connect(addr).await?;
    socket.shutdown().await?;
    tokio::io::copy(&mut socket, &mut tokio::io::sink()).await.map(drop)
}
