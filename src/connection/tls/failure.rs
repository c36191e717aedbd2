//! What a TLS failure means. Any kind but `Connection` ends the attempts at once.

use crate::{
    connection::handshake::HUNG_UP_ON_TLS,
    error::{Error, ErrorKind},
};
use rustls::{AlertDescription as Alert, CertificateError as Certificate};
use std::io;

fn tls_cause(cause: &io::Error) -> Option<&rustls::Error> {
    cause.get_ref()?.downcast_ref()
}

pub(super) fn is_wrong_name(cause: &io::Error) -> bool {
    matches!(
        tls_cause(cause),
        Some(rustls::Error::InvalidCertificate(
            Certificate::NotValidForName | Certificate::NotValidForNameContext { .. }
        ))
    )
}

pub(super) fn of_handshake(cause: io::Error) -> Error {
    let Some(tls) = tls_cause(&cause) else {
        return Error::connection(HUNG_UP_ON_TLS).with_source(cause);
    };
    let error = match tls {
        _ if is_wrong_name(&cause) => {
            Error::config("the server's certificate is for another name (see tls_server_name)")
        }
        rustls::Error::InvalidCertificate(
            Certificate::UnknownIssuer | Certificate::BadSignature,
        ) => Error::config("the server's certificate is not from a trusted CA (see tls_ca)"),
        rustls::Error::InvalidCertificate(Certificate::Other(_)) => Error::config(
            "the server's certificate must be X.509 version 3, and must not be marked as a CA",
        ),
        rustls::Error::InvalidCertificate(_) => {
            Error::config("the server's certificate is not valid")
        }
        rustls::Error::InvalidMessage(_) => {
            Error::config("the server does not speak TLS (try redis:// or its TLS port)")
        }
        // The only word that TLS 1.2 has for a missing certificate.
        rustls::Error::AlertReceived(Alert::HandshakeFailure) => Error::new(
            ErrorKind::Auth,
            "the server wants a client certificate (see tls_cert), or shares no cipher with us",
        ),
        rustls::Error::AlertReceived(Alert::ProtocolVersion | Alert::InsufficientSecurity)
        | rustls::Error::PeerIncompatible(_) => {
            Error::config("the server offers neither TLS 1.2 nor 1.3 with a modern cipher")
        }
        rustls::Error::AlertReceived(Alert::UnrecognisedName) => {
            Error::config("the server does not know that name (see tls_server_name)")
        }
        _ => refusal(&cause).unwrap_or_else(|| Error::connection("the TLS handshake failed")),
    };
    error.with_source(cause)
}

/// Under TLS 1.3 this comes after the handshake, in place of the first reply.
pub(super) fn refusal(cause: &io::Error) -> Option<Error> {
    let rustls::Error::AlertReceived(alert) = tls_cause(cause)? else { return None };
    let message = match alert {
        Alert::CertificateRequired => "the server wants a client certificate (see tls_cert)",
        Alert::AccessDenied
        | Alert::BadCertificate
        | Alert::CertificateExpired
        | Alert::CertificateRevoked
        | Alert::CertificateUnknown
        | Alert::DecryptError
        | Alert::UnknownCA
        | Alert::UnsupportedCertificate => "the server refused the client certificate",
        _ => return None,
    };
    Some(Error::new(ErrorKind::Auth, message))
}
