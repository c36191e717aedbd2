//! Where one server listens.

use crate::error::{Error, Result};
use std::{fmt, net::Ipv6Addr};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    /// A name or an IP address, without brackets.
    pub(crate) host: String,
    pub(crate) port: u16,
}

impl Address {
    pub(crate) fn new(host: String, port: u16) -> Self {
        let bare = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        Self { host: bare.map(str::to_owned).unwrap_or(host), port }
    }

    pub(super) fn validate(&self) -> Result<()> {
        let without_zone = self.host.split('%').next().unwrap_or_default();
        // The host is not echoed: a URL passed by mistake may hold a password.
        if self.host.is_empty() {
            Err(Error::config("the host is missing, as in redis://localhost:6379"))
        } else if self.host.contains([':', '/', '@', ' '])
            && without_zone.parse::<Ipv6Addr>().is_err()
        {
            Err(Error::config(
                "the host must be a bare name or IP address; parse a URL with str::parse",
            ))
        } else if self.port == 0 {
            Err(Error::config("the port must be from 1 to 65535"))
        } else {
            Ok(())
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}
