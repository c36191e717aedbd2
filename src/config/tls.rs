//! What to trust and what to present over TLS.

use super::Secret;
use crate::error::{Error, Result};
use std::path::PathBuf;

/// PEM text, or where to read it.
#[derive(Debug, Clone)]
#[cfg_attr(not(feature = "tls"), allow(dead_code))]
pub(crate) enum Pem {
    File(PathBuf),
    Text(Secret),
}

/// The settings for TLS, which needs the `tls` feature.
///
/// The server's certificate is always verified: against the system's roots, unless a CA is given.
/// Files are read again for each new connection, so renewed certificates need no restart.
///
/// ```
/// use redlatch::{Config, Tls};
///
/// let tls = Tls::new().ca_file("ca.pem").cert_file("client.pem").key_file("client.key");
/// let config = Config::new("cache.internal", 6380).tls(tls);
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
#[cfg_attr(not(feature = "tls"), allow(dead_code))]
pub struct Tls {
    pub(crate) ca: Option<Pem>,
    pub(crate) cert: Option<Pem>,
    pub(crate) key: Option<Pem>,
    pub(crate) server_name: Option<String>,
}

impl Tls {
    /// Trusts the system's roots, and presents no certificate.
    pub fn new() -> Self {
        Self::default()
    }

    /// Trusts only the certificates in this PEM file. In a URL: `tls_ca`.
    pub fn ca_file(self, path: impl Into<PathBuf>) -> Self {
        Self { ca: Some(Pem::File(path.into())), ..self }
    }

    /// Trusts only the certificates in this PEM text.
    pub fn ca_pem(self, pem: impl Into<Vec<u8>>) -> Self {
        Self { ca: Some(Pem::Text(Secret(pem.into()))), ..self }
    }

    /// Presents the certificate chain in this PEM file, which may also hold the key. In a URL:
    /// `tls_cert`.
    pub fn cert_file(self, path: impl Into<PathBuf>) -> Self {
        Self { cert: Some(Pem::File(path.into())), ..self }
    }

    /// Presents the certificate chain in this PEM text, which may also hold the key.
    pub fn cert_pem(self, pem: impl Into<Vec<u8>>) -> Self {
        Self { cert: Some(Pem::Text(Secret(pem.into()))), ..self }
    }

    /// The PEM file with the unencrypted private key of the certificate. In a URL: `tls_key`.
    pub fn key_file(self, path: impl Into<PathBuf>) -> Self {
        Self { key: Some(Pem::File(path.into())), ..self }
    }

    /// The PEM text with the unencrypted private key of the certificate.
    pub fn key_pem(self, pem: impl Into<Vec<u8>>) -> Self {
        Self { key: Some(Pem::Text(Secret(pem.into()))), ..self }
    }

    /// The name to ask for and to verify, on every server, instead of its host. In a URL:
    /// `tls_server_name`.
    pub fn server_name(self, name: impl Into<String>) -> Self {
        Self { server_name: Some(name.into()), ..self }
    }

    pub(super) fn validate(&self) -> Result<()> {
        // Errors name a file's path, which must therefore not be a key.
        let is_text = |pem: &Pem| matches!(pem, Pem::File(path) if path.to_string_lossy().contains("-----BEGIN"));
        Err(Error::config(if cfg!(not(feature = "tls")) {
            r#"TLS needs the `tls` feature: add features = ["tls"] to redlatch in Cargo.toml"#
        } else if self.key.is_some() && self.cert.is_none() {
            "tls_key needs tls_cert"
        } else if [&self.ca, &self.cert, &self.key].into_iter().flatten().any(is_text) {
            "a TLS setting has PEM text where a path belongs: use Tls::ca_pem, cert_pem or key_pem"
        } else {
            return Ok(());
        }))
    }
}
