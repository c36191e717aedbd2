//! Opens sockets to one server.

use super::{
    handshake::{self, Greeting, Mode, Role, Style},
    inbound::Inbound,
    login::{self, Login},
    oversight::Oversight,
    sockets::Sockets,
};
use crate::{
    config::{Address, Config},
    error::{Error, Result},
    telemetry::Counted,
};
use socket2::{SockRef, TcpKeepalive};
use std::{
    io,
    net::SocketAddr,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::timeout,
};

pub(super) trait Duplex: AsyncRead + AsyncWrite + Send {}
impl<T: AsyncRead + AsyncWrite + Send> Duplex for T {}
pub(super) type Stream = Pin<Box<dyn Duplex>>;

/// A socket that is through its handshake.
pub(crate) struct Socket {
    pub(super) stream: Stream,
    pub(super) inbound: Inbound,
    pub(crate) is_resp3: bool,
    /// What HELLO reported, if the server answered it.
    pub(crate) mode: Option<Mode>,
    pub(crate) role: Option<Role>,
    /// Only one that expires.
    pub(super) login: Option<Login>,
    /// Counts the socket as open.
    pub(super) counted: Counted,
}

pub(crate) struct Dialer {
    pub(crate) address: Address,
    pub(crate) config: Arc<Config>,
    pub(super) sockets: Sockets,
    pub(crate) oversight: Arc<Oversight>,
    has_answered_hello: AtomicBool,
    #[cfg(feature = "tls")]
    tls: super::tls::Connector,
}

impl Dialer {
    pub(crate) fn new(address: Address, config: Arc<Config>, sockets: Sockets) -> Arc<Self> {
        Self::overseen(address, config, sockets, Arc::default())
    }

    pub(crate) fn overseen(
        address: Address,
        config: Arc<Config>,
        sockets: Sockets,
        oversight: Arc<Oversight>,
    ) -> Arc<Self> {
        Arc::new(Self {
            address,
            config,
            sockets,
            oversight,
            has_answered_hello: AtomicBool::new(false),
            #[cfg(feature = "tls")]
            tls: super::tls::Connector::default(),
        })
    }

    /// The same server with other settings.
    pub(crate) fn with_config(&self, config: Config) -> Arc<Self> {
        let (sockets, oversight) = (self.sockets.clone(), Arc::clone(&self.oversight));
        Self::overseen(self.address.clone(), Arc::new(config), sockets, oversight)
    }

    pub(super) async fn dial_after(&self, pause: Duration) -> Result<Socket> {
        if !pause.is_zero() {
            tokio::time::sleep(pause).await;
        }
        self.dial().await
    }

    pub(crate) async fn dial_unvetted(&self) -> Result<Socket> {
        let socket = self.dial_in_any_style().await.map_err(|cause| {
            Error::new(cause.kind(), format!("cannot connect to {}", self.address)).because(cause)
        });
        socket.inspect_err(|cause| self.sockets.telemetry.cannot_connect(&self.address, cause))
    }

    async fn dial_in_any_style(&self) -> Result<Socket> {
        let styles: &[Style] = if self.config.minimal_handshake {
            &[Style::Minimal]
        } else if self.has_answered_hello.load(Ordering::Relaxed) {
            &[Style::Hello]
        } else {
            // Some proxies hang up on HELLO. Asking twice keeps a chance cut from costing us RESP3.
            &[Style::Hello, Style::Hello, Style::WithoutHello]
        };
        let login = login::current(&self.config).await?;
        let credentials = login.as_ref().map(|login| &login.credentials);
        for &style in styles {
            let (mut stream, mut inbound) = (self.open_stream().await?, Inbound::default());
            let greeting =
                handshake::greet(&mut stream, &mut inbound, &self.config, credentials, style);
            let Ok(greeting) = timeout(self.config.connect_timeout, greeting).await else {
                return Err(Error::connection("the server did not answer the handshake in time"));
            };
            if let Some(Greeting { is_resp3, answered_hello, mode, role }) = greeting? {
                self.has_answered_hello.store(answered_hello, Ordering::Relaxed);
                let login = login.filter(|login| login.expires.is_some());
                let counted = self.sockets.telemetry.connected(&self.address);
                return Ok(Socket { stream, inbound, is_resp3, mode, role, login, counted });
            }
        }
        Err(Error::connection(match self.config.tls {
            Some(_) => "the server hung up during the handshake",
            None => {
                "the server hung up during the handshake (does it expect TLS, as in rediss://?)"
            }
        }))
    }

    async fn open_stream(&self) -> Result<Stream> {
        #[cfg(feature = "tls")]
        if let Some(tls) = &self.config.tls {
            // Boxed, so that a plain dial does not carry the size of a TLS session.
            let open = || self.open_plain();
            return Box::pin(self.tls.connect(tls, &self.config, &self.address, open)).await;
        }
        self.open_plain().await
    }

    /// Resolves the name anew, and tries each of its addresses.
    async fn open_plain(&self) -> Result<Stream> {
        #[cfg(unix)]
        if let Address::Unix(path) = &self.address {
            let stream = within(self.config.connect_timeout, tokio::net::UnixStream::connect(path));
            let failed = |cause| Error::connection("the socket did not open").with_source(cause);
            return Ok(Box::pin(stream.await.map_err(failed)?));
        }
        let lookup = tokio::net::lookup_host((self.address.host(), self.address.port()));
        let unresolved = |cause| Error::connection("the name does not resolve").with_source(cause);
        let mut failure = unresolved(io::ErrorKind::NotFound.into());
        for address in within(self.config.timeout, lookup).await.map_err(unresolved)? {
            match self.connect_tcp(address).await {
                Ok(stream) => return Ok(Box::pin(stream)),
                Err(cause) => failure = Error::connection("TCP failed").with_source(cause),
            }
        }
        Err(failure)
    }

    async fn connect_tcp(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let stream = within(self.config.connect_timeout, TcpStream::connect(address)).await?;
        // Dialling a free local port often enough is bound to pick that same port as the source.
        if stream.local_addr()? == address {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        stream.set_nodelay(true)?;
        // The driver finds a dead peer by its overdue replies. These cover the calls with no deadline.
        let socket = SockRef::from(&stream);
        let keepalive = TcpKeepalive::new().with_time(Duration::from_secs(15));
        #[cfg(any(target_os = "linux", target_os = "macos", target_os = "windows"))]
        let keepalive = keepalive.with_interval(Duration::from_secs(5));
        socket.set_tcp_keepalive(&keepalive)?;
        #[cfg(target_os = "linux")]
        socket.set_tcp_user_timeout(Some(
            self.config.timeout.clamp(Duration::from_secs(30), Duration::from_hours(1)),
        ))?;
        Ok(stream)
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    timeout(limit, work).await?
}
