//! Certificates for throw-away servers, and a proxy that terminates TLS.

use crate::Tls;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{
    ServerConfig,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use std::{
    fs, io,
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
};
use tempfile::TempDir;
use tokio::{
    net::{TcpListener, TcpStream},
    task::{JoinHandle, JoinSet},
};
use tokio_rustls::TlsAcceptor;

/// A new CA and one certificate from it, which serves both servers and clients. Needs the
/// `testing-tls` feature. The files last as long as any clone, or any server that uses them.
///
/// ```
/// use redlatch::{Client, testing::{Certificates, Server}};
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let server = Server::builder().tls(&Certificates::generate()?).start().await?;
/// let db = Client::connect(server.url()).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct Certificates(Arc<TempDir>);

impl Certificates {
    /// For `localhost`, `127.0.0.1` and `::1`.
    pub fn generate() -> io::Result<Certificates> {
        Self::for_names(["localhost", "127.0.0.1", "::1"])
    }

    /// For these host names and IP addresses.
    pub fn for_names(
        names: impl IntoIterator<Item = impl Into<String>>,
    ) -> io::Result<Certificates> {
        let [ca, cert, key] =
            issue(names.into_iter().map(Into::into).collect()).map_err(io::Error::other)?;
        let files = Self(Arc::new(tempfile::Builder::new().prefix("redlatch-tls-").tempdir()?));
        fs::write(files.ca_file(), ca)?;
        fs::write(files.cert_file(), cert)?;
        fs::write(files.key_file(), key)?;
        Ok(files)
    }

    /// The PEM file with the CA's certificate.
    pub fn ca_file(&self) -> PathBuf {
        self.0.path().join("ca.pem")
    }

    /// The PEM file with the certificate.
    pub fn cert_file(&self) -> PathBuf {
        self.0.path().join("cert.pem")
    }

    /// The PEM file with the certificate's key.
    pub fn key_file(&self) -> PathBuf {
        self.0.path().join("key.pem")
    }

    /// The settings of a client that trusts the CA and presents the certificate.
    pub fn client(&self) -> Tls {
        Tls::new().ca_file(self.ca_file()).cert_file(self.cert_file()).key_file(self.key_file())
    }

    /// The same as [`client`](Self::client), as the parameters of a URL.
    pub fn url_parameters(&self) -> String {
        let [ca, cert, key] = [self.ca_file(), self.cert_file(), self.key_file()]
            .map(|path| utf8_percent_encode(&path.to_string_lossy(), NON_ALPHANUMERIC).to_string());
        format!("tls_ca={ca}&tls_cert={cert}&tls_key={key}")
    }

    pub(super) fn url(&self, addr: SocketAddr) -> String {
        format!("rediss://{addr}?{}", self.url_parameters())
    }

    pub(crate) fn acceptor(&self) -> io::Result<TlsAcceptor> {
        let cert = CertificateDer::from_pem_file(self.cert_file()).map_err(io::Error::other)?;
        let key = PrivateKeyDer::from_pem_file(self.key_file()).map_err(io::Error::other)?;
        let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(vec![cert], key));
        Ok(Arc::new(config.map_err(io::Error::other)?).into())
    }
}

/// The PEM text of a CA, a certificate and its key.
fn issue(names: Vec<String>) -> Result<[String; 3], rcgen::Error> {
    let mut ca = CertificateParams::default();
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    ca.distinguished_name.push(DnType::CommonName, format!("test CA {:x}", fastrand::u64(..)));
    let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;
    let key = KeyPair::generate()?;
    let cert = CertificateParams::new(names)?.signed_by(&key, &ca)?;
    Ok([ca.pem(), cert.pem(), key.serialize_pem()])
}

/// A loopback proxy that takes TLS and forwards plain TCP. Needs the `testing-tls` feature.
///
/// In front of a [`Relay`](super::Relay), it lets faults that match on commands hit a TLS client.
/// Dropping it cuts every connection.
#[derive(Debug)]
pub struct TlsProxy {
    addr: SocketAddr,
    certificates: Certificates,
    task: JoinHandle<()>,
}

impl TlsProxy {
    /// Starts a proxy to `server` on a free port of `127.0.0.1`.
    pub async fn start(server: SocketAddr, certificates: &Certificates) -> io::Result<TlsProxy> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (addr, acceptor) = (listener.local_addr()?, certificates.acceptor()?);
        let task = tokio::spawn(async move {
            let mut links = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                links.spawn(forward(client, acceptor.clone(), server));
                while links.try_join_next().is_some() {}
            }
        });
        Ok(TlsProxy { addr, certificates: certificates.clone(), task })
    }

    /// Where the proxy listens.
    pub fn addr(&self) -> SocketAddr {
        self.addr
    }

    /// The proxy's `rediss://` URL, with the parameters that make a client trust it.
    pub fn url(&self) -> String {
        self.certificates.url(self.addr)
    }
}

async fn forward(client: TcpStream, acceptor: TlsAcceptor, server: SocketAddr) -> io::Result<()> {
    client.set_nodelay(true)?;
    let mut client = acceptor.accept(client).await?;
    let mut server = TcpStream::connect(server).await?;
    server.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}

impl Drop for TlsProxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}
