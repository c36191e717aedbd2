//! Where to connect and how: a URL, or the same settings in code.

mod address;
mod credentials;
mod deployment;
mod parameters;
mod tls;
mod url;

pub(crate) use address::Address;
pub(crate) use credentials::Provider;
pub use credentials::{BoxError, Credentials, CredentialsProvider};
pub(crate) use deployment::Peer;
#[cfg(feature = "tls")]
pub(crate) use tls::Pem;
pub use tls::Tls;

use crate::error::{Error, Result};
use deployment::{Mapping, Sentinels};
use std::{fmt, path::PathBuf, time::Duration};

/// The version of the wire protocol. Typed results are the same under both.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    /// What every server and proxy speaks.
    Resp2,
    /// The default. The client falls back to RESP2 where the server lacks it.
    Resp3,
}

/// Text that stays out of `Debug`.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Secret(pub(crate) Vec<u8>);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}

/// The settings of a [`Client`](crate::Client).
///
/// Each setter is also a URL parameter of the same name. There, durations and sizes carry a unit.
///
/// ```
/// use redlatch::Config;
/// use std::time::Duration;
///
/// let from_url: Config = "redis://app:secret@cache.internal/2?timeout=500ms".parse()?;
/// let in_code = Config::new("cache.internal", 6379)
///     .username("app")
///     .password("secret")
///     .database(2)
///     .timeout(Duration::from_millis(500));
/// # Ok::<(), redlatch::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Config {
    /// The first seed.
    pub(crate) address: Address,
    more_seeds: Vec<Address>,
    sentinels: Sentinels,
    mappings: Vec<Mapping>,
    pub(crate) peer: Peer,
    pub(crate) tls: Option<Tls>,
    pub(crate) username: Option<String>,
    pub(crate) password: Option<Secret>,
    pub(crate) provider: Option<Provider>,
    pub(crate) database: u32,
    pub(crate) protocol: Protocol,
    pub(crate) client_name: Option<String>,
    pub(crate) minimal_handshake: bool,
    pub(crate) timeout: Duration,
    pub(crate) connect_timeout: Duration,
    pub(crate) idle_timeout: Duration,
    pub(crate) max_connection_age: Option<Duration>,
    pub(crate) watch_pool: usize,
    pub(crate) blocking_pool: usize,
    pub(crate) request_budget: usize,
    pub(crate) max_reply_size: usize,
    pub(crate) subscription_buffer: usize,
    pub(crate) replicas: Option<usize>,
    pub(crate) lock_restart_delay: Option<Duration>,
    pub(crate) allow_eviction: bool,
}

/// A server has no more ports than this for one client address.
const MAX_POOL: usize = 65_535;

impl Config {
    /// The defaults, for the server at this host name or IP address.
    pub fn new(host: impl Into<String>, port: u16) -> Self {
        Self::at(Address::new(host.into(), port))
    }

    /// The defaults, for the server behind this Unix socket.
    pub fn unix(path: impl Into<PathBuf>) -> Self {
        Self::at(Address::Unix(path.into()))
    }

    fn at(address: Address) -> Self {
        Self {
            address,
            more_seeds: Vec::new(),
            sentinels: Sentinels::default(),
            mappings: Vec::new(),
            peer: Peer::Any,
            tls: None,
            username: None,
            password: None,
            provider: None,
            database: 0,
            protocol: Protocol::Resp3,
            client_name: None,
            minimal_handshake: false,
            timeout: Duration::from_secs(5),
            connect_timeout: Duration::from_secs(2),
            idle_timeout: Duration::from_mins(1),
            max_connection_age: None,
            watch_pool: 16,
            blocking_pool: 256,
            request_budget: 16 << 20,
            max_reply_size: 1 << 30,
            subscription_buffer: 16 << 20,
            replicas: None,
            lock_restart_delay: None,
            allow_eviction: false,
        }
    }

    /// Connects over TLS, as `rediss://` does.
    pub fn tls(self, tls: Tls) -> Self {
        Self { tls: Some(tls), ..self }
    }

    /// The ACL user. Without one, the password is that of the default user.
    pub fn username(self, username: impl Into<String>) -> Self {
        Self { username: Some(username.into()), ..self }
    }

    /// The password.
    pub fn password(self, password: impl Into<String>) -> Self {
        Self { password: Some(Secret(password.into().into_bytes())), ..self }
    }

    /// The database number. Default: 0.
    pub fn database(self, database: u32) -> Self {
        Self { database, ..self }
    }

    /// The protocol to ask for. Default: RESP3.
    pub fn protocol(self, protocol: Protocol) -> Self {
        Self { protocol, ..self }
    }

    /// The name that `CLIENT LIST` shows for each connection.
    pub fn client_name(self, name: impl Into<String>) -> Self {
        Self { client_name: Some(name.into()), ..self }
    }

    /// Speaks RESP2 and greets with nothing but `AUTH` and `SELECT`, for strict proxies. Default: off.
    pub fn minimal_handshake(self, minimal_handshake: bool) -> Self {
        Self { minimal_handshake, ..self }
    }

    /// The deadline of each call, which covers queueing, connecting, retries and the reply. A socket
    /// that owes an overdue reply and stays silent for this long is replaced. Default: 5 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The limit on one attempt to connect to one address, and on its handshake. Default: 2 s.
    pub fn connect_timeout(self, connect_timeout: Duration) -> Self {
        Self { connect_timeout, ..self }
    }

    /// How long an unused pooled connection is kept. Default: 60 s.
    pub fn idle_timeout(self, idle_timeout: Duration) -> Self {
        Self { idle_timeout, ..self }
    }

    /// Replaces shared and pooled connections at this age, between calls, which resolves the host
    /// name again. Default: never.
    pub fn max_connection_age(self, age: Duration) -> Self {
        Self { max_connection_age: Some(age), ..self }
    }

    /// The most connections to one server for WATCH transactions. Default: 16.
    pub fn watch_pool(self, watch_pool: usize) -> Self {
        Self { watch_pool, ..self }
    }

    /// The most connections to one server for blocking commands and
    /// [`dedicated`](crate::Client::dedicated) calls. Default: 256.
    pub fn blocking_pool(self, blocking_pool: usize) -> Self {
        Self { blocking_pool, ..self }
    }

    /// How many bytes of requests may be unanswered on one connection before further calls wait.
    /// Default: 16 MiB.
    pub fn request_budget(self, bytes: usize) -> Self {
        Self { request_budget: bytes, ..self }
    }

    /// The largest reply to one call or batch. A larger one fails that call alone. Default: 1 GiB.
    pub fn max_reply_size(self, bytes: usize) -> Self {
        Self { max_reply_size: bytes, ..self }
    }

    /// How many bytes of unread messages a subscription keeps before it drops the oldest.
    /// Default: 16 MiB.
    pub fn subscription_buffer(self, bytes: usize) -> Self {
        Self { subscription_buffer: bytes, ..self }
    }

    /// How many replicas must confirm the writes of a lock or a stock. With 0, a failover can undo
    /// them. Default: all that could be promoted.
    pub fn replicas(self, replicas: usize) -> Self {
        Self { replicas: Some(replicas), ..self }
    }

    /// How long a restarted server grants no lock, so that the holders it has forgotten time out
    /// first. Zero accepts that risk. Default: the lock's ttl, but at most 30 s.
    pub fn lock_restart_delay(self, delay: Duration) -> Self {
        Self { lock_restart_delay: Some(delay), ..self }
    }

    /// Lets locks and stocks use a server that may evict their keys. Default: off.
    pub fn allow_eviction(self, allow_eviction: bool) -> Self {
        Self { allow_eviction, ..self }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        self.validate_deployment()?;
        self.tls.iter().chain(&self.for_sentinels().tls).try_for_each(Tls::validate)?;
        let zeros = [
            ("timeout", self.timeout.is_zero()),
            ("connect_timeout", self.connect_timeout.is_zero()),
            ("max_connection_age", self.max_connection_age == Some(Duration::ZERO)),
            ("request_budget", self.request_budget == 0),
            ("max_reply_size", self.max_reply_size == 0),
            ("subscription_buffer", self.subscription_buffer == 0),
        ];
        if let Some((name, _)) = zeros.iter().find(|(_, is_zero)| *is_zero) {
            return Err(Error::config(format!("{name} must be more than zero")));
        }
        for (name, size) in [("watch_pool", self.watch_pool), ("blocking_pool", self.blocking_pool)]
        {
            if !(1..=MAX_POOL).contains(&size) {
                return Err(Error::config(format!("{name} must be from 1 to {MAX_POOL}")));
            }
        }
        if self.client_name.as_ref().is_some_and(|name| !name.bytes().all(|b| b.is_ascii_graphic()))
        {
            return Err(Error::config("client_name must be printable ASCII without spaces"));
        }
        Ok(())
    }
}

/// A URL (`&str`, `String`, `&String`) or a [`Config`].
pub trait IntoConfig: Send {
    /// Parses the URL, if it is one.
    fn into_config(self) -> Result<Config>;
}

impl IntoConfig for Config {
    fn into_config(self) -> Result<Config> {
        Ok(self)
    }
}

impl IntoConfig for &Config {
    fn into_config(self) -> Result<Config> {
        Ok(self.clone())
    }
}

macro_rules! urls {
    ($($text:ty),+) => {$(
        impl IntoConfig for $text {
            fn into_config(self) -> Result<Config> {
                self.parse()
            }
        }
    )+};
}
urls!(&str, String, &String);
