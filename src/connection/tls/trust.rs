//! Turns the TLS settings into a rustls configuration.

use crate::{
    config::{Pem, Tls},
    error::{Error, Result},
};
use rustls::{
    ClientConfig, InconsistentKeys, RootCertStore,
    client::Resumption,
    crypto::{CryptoProvider, aws_lc_rs},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};
use std::{
    borrow::Cow,
    sync::{Arc, OnceLock},
};

/// Reads the files anew, off the runtime's threads.
pub(super) async fn load(tls: &Tls) -> Result<Arc<ClientConfig>> {
    let tls = tls.clone();
    let loaded = tokio::task::spawn_blocking(move || build(&tls)).await;
    loaded.map_err(|cause| Error::connection("cannot load the certificates").with_source(cause))?
}

fn build(tls: &Tls) -> Result<Arc<ClientConfig>> {
    // Named here, so that it does not matter which providers the rest of the program enables.
    let provider = Arc::new(aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(Arc::clone(&provider))
        .with_safe_default_protocol_versions()
        .map_err(|cause| Error::config("cannot set up TLS").with_source(cause))?
        .with_root_certificates(tls.ca.as_ref().map_or_else(system_roots, own_roots)?);
    let mut config = match &tls.cert {
        Some(cert) => {
            let identity = identity(cert, tls.key.as_ref().unwrap_or(cert), &provider)?;
            builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
        }
        None => builder.with_no_client_auth(),
    };
    // Each configuration serves one connection.
    config.resumption = Resumption::disabled();
    Ok(Arc::new(config))
}

fn system_roots() -> Result<Arc<RootCertStore>> {
    static ROOTS: OnceLock<Arc<RootCertStore>> = OnceLock::new();
    if let Some(roots) = ROOTS.get() {
        return Ok(Arc::clone(roots));
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if roots.is_empty() {
        return Err(Error::config(
            "this system has no root certificates: install ca-certificates, or set tls_ca",
        ));
    }
    Ok(Arc::clone(ROOTS.get_or_init(|| Arc::new(roots))))
}

fn own_roots(ca: &Pem) -> Result<Arc<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(ca, "tls_ca")? {
        let added = roots.add(certificate);
        added.map_err(|cause| Error::config("tls_ca has a bad certificate").with_source(cause))?;
    }
    Ok(Arc::new(roots))
}

fn identity(cert: &Pem, key: &Pem, provider: &CryptoProvider) -> Result<CertifiedKey> {
    let chain = certificates(cert, "tls_cert")?;
    // The parser's own error may quote a line of the key.
    let key = PrivateKeyDer::from_pem_slice(&read(key, "tls_key")?)
        .map_err(|_| Error::config("tls_key must be an unencrypted private key in PEM format"))?;
    let key = provider.key_provider.load_private_key(key);
    let key = key.map_err(|cause| Error::config("tls_key cannot be used").with_source(cause))?;
    let identity = CertifiedKey::new(chain, key);
    // Anything else about the certificate is for the server to judge.
    match identity.keys_match() {
        Err(rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => {
            Err(Error::config("tls_key is not the key of tls_cert"))
        }
        _ => Ok(identity),
    }
}

fn certificates(pem: &Pem, setting: &str) -> Result<Vec<CertificateDer<'static>>> {
    let parsed: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(pem, setting)?).collect();
    let found = parsed.ok().filter(|certificates| !certificates.is_empty());
    found.ok_or_else(|| Error::config(format!("{setting} must hold certificates in PEM format")))
}

fn read<'a>(pem: &'a Pem, setting: &str) -> Result<Cow<'a, [u8]>> {
    match pem {
        Pem::Text(text) => Ok(Cow::Borrowed(&text.0)),
        Pem::File(path) => std::fs::read(path).map(Cow::Owned).map_err(|cause| {
            // Running out of file descriptors, for one, passes.
            use std::io::ErrorKind::{
                InvalidFilename, InvalidInput, IsADirectory, NotADirectory, NotFound,
                PermissionDenied,
            };
            let message = format!("cannot read {setting} from {}", path.display());
            match cause.kind() {
                InvalidFilename | InvalidInput | IsADirectory | NotADirectory | NotFound
                | PermissionDenied => Error::config(message),
                _ => Error::connection(message),
            }
            .with_source(cause)
        }),
    }
}
