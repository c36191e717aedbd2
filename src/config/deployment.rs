//! The settings for more than one server: seeds, sentinels, and announced addresses.

use super::{Address, Config, CredentialsProvider, Provider, Secret, Tls};
use crate::error::{Error, Result};
use std::{fmt, sync::Arc};

/// What a connection is for, which its handshake checks or arranges.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Peer {
    Any,
    /// A server that says it is a replica counts as unreachable.
    Primary,
    /// Is sent READONLY, without which it redirects every read.
    ClusterReplica,
    Sentinel,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Sentinels {
    pub(super) service: Option<String>,
    username: Option<String>,
    password: Option<Secret>,
    provider: Option<Provider>,
    /// Unless it is set, sentinels are reached as the servers are.
    pub(super) tls: Option<Option<Tls>>,
}

type MapAddress = dyn Fn(&str, u16) -> Option<(String, u16)> + Send + Sync;

#[derive(Clone)]
pub(super) struct Mapping(Arc<MapAddress>);

impl fmt::Debug for Mapping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<function>")
    }
}

impl Config {
    /// Adds another node of the Cluster, or another sentinel, to ask when the first does not answer.
    pub fn seed(mut self, host: impl Into<String>, port: u16) -> Self {
        self.more_seeds.push(Address::new(host.into(), port));
        self
    }

    /// Takes the addresses for sentinels, and asks them for the primary of this service.
    ///
    /// ```
    /// let config = redlatch::Config::new("sentinel-1", 26379)
    ///     .seed("sentinel-2", 26379)
    ///     .sentinel("mymaster")
    ///     .password("for the servers")
    ///     .sentinel_password("for the sentinels");
    /// ```
    pub fn sentinel(mut self, service: impl Into<String>) -> Self {
        self.sentinels.service = Some(service.into());
        self
    }

    /// The ACL user on the sentinels.
    pub fn sentinel_username(mut self, username: impl Into<String>) -> Self {
        self.sentinels.username = Some(username.into());
        self
    }

    /// The password of the sentinels. They are never sent that of the servers.
    pub fn sentinel_password(mut self, password: impl Into<String>) -> Self {
        self.sentinels.password = Some(Secret(password.into().into_bytes()));
        self
    }

    /// Asks this provider for the credentials of the sentinels.
    pub fn sentinel_credentials(mut self, provider: impl CredentialsProvider) -> Self {
        self.sentinels.provider = Some(Provider(Arc::new(provider)));
        self
    }

    /// Other TLS settings for the sentinels, or `None` for plain TCP. Default: those of the servers.
    pub fn sentinel_tls(mut self, tls: impl Into<Option<Tls>>) -> Self {
        self.sentinels.tls = Some(tls.into());
        self
    }

    /// Translates a host and port that a Cluster or a sentinel announces into those that reach the
    /// server from here, as behind NAT or a tunnel. `None` leaves the address to the next mapping,
    /// or as it is.
    ///
    /// ```
    /// let config = redlatch::Config::new("localhost", 7000)
    ///     .map_address(|_host, port| Some(("localhost".to_owned(), port)));
    /// ```
    pub fn map_address(
        mut self,
        map: impl Fn(&str, u16) -> Option<(String, u16)> + Send + Sync + 'static,
    ) -> Self {
        self.mappings.push(Mapping(Arc::new(map)));
        self
    }

    /// The addresses that the user gave: sentinels if there is a `service`.
    pub(crate) fn seeds(&self) -> impl Iterator<Item = &Address> {
        std::iter::once(&self.address).chain(&self.more_seeds)
    }

    pub(crate) fn service(&self) -> Option<&str> {
        self.sentinels.service.as_deref()
    }

    /// Where to dial a server that was announced under this address.
    pub(crate) fn reachable(&self, announced: Address) -> Address {
        let mapped = self.mappings.iter().find_map(|map| map.0(announced.host(), announced.port()));
        mapped.map_or(announced, |(host, port)| Address::new(host, port))
    }

    pub(crate) fn for_peer(&self, peer: Peer) -> Self {
        Self { peer, ..self.clone() }
    }

    pub(crate) fn for_sentinels(&self) -> Self {
        let Sentinels { username, password, provider, tls, .. } = self.sentinels.clone();
        let tls = tls.unwrap_or_else(|| self.tls.clone());
        Self { username, password, provider, tls, database: 0, ..self.for_peer(Peer::Sentinel) }
    }

    pub(super) fn validate_deployment(&self) -> Result<()> {
        self.seeds().try_for_each(Address::validate)?;
        let Sentinels { service, username, password, provider, tls } = &self.sentinels;
        match service.as_deref() {
            Some("") => Err(Error::config(
                "the name of the service is missing, as in redis+sentinel://localhost:26379/mymaster",
            )),
            None if username.is_some()
                || password.is_some()
                || provider.is_some()
                || tls.is_some() =>
            {
                Err(Error::config(
                    "there are settings for sentinels but no service, as in \
                 redis+sentinel://localhost:26379/mymaster",
                ))
            }
            _ => Ok(()),
        }
    }
}
