//! Where one server listens.

use crate::error::{Error, Result};
use std::{fmt, net::Ipv6Addr, path::PathBuf};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Address {
    Tcp {
        /// A name or an IP address, without brackets.
        host: String,
        port: u16,
    },
    Unix(PathBuf),
}

impl Address {
    pub(crate) fn new(host: String, port: u16) -> Self {
        let bare = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        Self::Tcp { host: bare.map(str::to_owned).unwrap_or(host), port }
    }

    /// A server behind a Unix socket is on this machine.
    pub(crate) fn host(&self) -> &str {
        match self {
            Self::Tcp { host, .. } => host,
            Self::Unix(_) => "localhost",
        }
    }

    /// 0 for a Unix socket.
    pub(crate) fn port(&self) -> u16 {
        match self {
            Self::Tcp { port, .. } => *port,
            Self::Unix(_) => 0,
        }
    }

    pub(super) fn validate(&self) -> Result<()> {
        // The host is not echoed: a URL passed by mistake may hold a password.
        let is_ipv6 = |host: &str| {
            host.split('%')
                .next()
                .is_some_and(|without_zone| without_zone.parse::<Ipv6Addr>().is_ok())
        };
        Err(Error::config(match self {
            Self::Unix(_) if cfg!(not(unix)) => "this platform has no Unix sockets",
            Self::Unix(path) if path.file_name().is_none() => {
                "the socket's path is missing, as in unix:///run/redis.sock"
            }
            Self::Tcp { host, .. } if host.is_empty() => {
                "the host is missing, as in redis://localhost:6379"
            }
            Self::Tcp { host, .. }
                if host.contains([':', '/', '@', ' ', '=']) && !is_ipv6(host) =>
            {
                "the host must be a bare name or IP address; parse a URL with str::parse"
            }
            Self::Tcp { port: 0, .. } => "the port must be from 1 to 65535",
            _ => return Ok(()),
        }))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { host, port } if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp { host, port } => write!(f, "{host}:{port}"),
            Self::Unix(path) => path.display().fmt(f),
        }
    }
}
