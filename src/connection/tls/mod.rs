//! TLS over a socket that is already open.

mod failure;
mod stream;
mod trust;

use super::dial::Stream;
use crate::{
    config::{Address, Config, Tls},
    error::{Error, Result},
};
use rustls::pki_types::ServerName;
use std::sync::atomic::{AtomicBool, Ordering};
use stream::Encrypted;
use tokio::{io::BufReader, time::timeout};
use tokio_rustls::TlsConnector;

/// rustls reads 4 KiB at a time, which would each be a system call.
const READ_AHEAD: usize = 32 << 10;

/// Secures the sockets to one server.
#[derive(Default)]
pub(super) struct Connector {
    uses_seed_name: AtomicBool,
}

impl Connector {
    /// A Cluster or sentinel often announces IP addresses, while the certificates carry only the name
    /// in the URL. Whoever holds that one is trusted to announce any server, so it proves as much.
    pub(super) async fn connect<F: Future<Output = Result<Stream>>>(
        &self,
        tls: &Tls,
        config: &Config,
        address: &Address,
        open: impl Fn() -> F,
    ) -> Result<Stream> {
        let connector = TlsConnector::from(trust::load(tls).await?);
        let attempt = async |name: &str| {
            let name = ServerName::try_from(name.to_owned()).map_err(|_| {
                Error::config("the TLS server name is not a DNS name or IP address")
            })?;
            let stream = BufReader::with_capacity(READ_AHEAD, open().await?);
            let secured = timeout(config.connect_timeout, connector.connect(name, stream)).await;
            secured.map_err(|_| {
                Error::connection("the server did not answer the TLS handshake (is it plain TCP?)")
            })
        };
        let (own, seed) = (address.host(), config.address.host());
        let is_announced = config.seeds().all(|seed| seed.host() != own);
        let uses_seed_name = self.uses_seed_name.load(Ordering::Relaxed);
        let (name, other) = match &tls.server_name {
            Some(name) => (name.as_str(), None),
            None if uses_seed_name => (seed, Some(own)),
            None => (own, is_announced.then_some(seed)),
        };
        let mut secured = attempt(name).await?;
        if let (Err(cause), Some(other)) = (&secured, other)
            && failure::is_wrong_name(cause)
            && let Ok(stream) = attempt(other).await?
        {
            self.uses_seed_name.store(!uses_seed_name, Ordering::Relaxed);
            secured = Ok(stream);
        }
        Ok(Box::pin(Encrypted(secured.map_err(failure::of_handshake)?)))
    }
}
