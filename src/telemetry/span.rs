//! The span of a call, in the terms of OpenTelemetry's conventions for databases.

use crate::{config::Address, error::Error};
use tracing::{Level, Span, field::Empty};

const CALL: &str = "redlatch::call";

/// One load of a global unless some subscriber takes DEBUG.
#[inline]
pub(crate) fn spans_are_on() -> bool {
    tracing::span_enabled!(target: CALL, Level::DEBUG)
}

pub(crate) struct Operation<'a> {
    pub(crate) name: String,
    pub(crate) database: u32,
    pub(crate) batch_size: Option<u32>,
    pub(crate) script: Option<&'a str>,
}

/// Does nothing while spans are off.
pub(crate) struct CallSpan(pub(crate) Span);

impl CallSpan {
    #[inline]
    pub(crate) fn open<'a>(describe: impl FnOnce() -> Operation<'a>) -> Self {
        if spans_are_on() { Self::of(&describe()) } else { Self(Span::none()) }
    }

    fn of(operation: &Operation<'_>) -> Self {
        let name = operation.name.as_str();
        Self(tracing::debug_span!(
            target: CALL,
            "redis",
            otel.name = name,
            otel.kind = "client",
            otel.status_code = Empty,
            db.system.name = "redis",
            db.namespace = %operation.database,
            db.operation.name = name,
            db.operation.batch.size = operation.batch_size.map(i64::from),
            db.stored_procedure.name = operation.script,
            db.response.status_code = Empty,
            server.address = Empty,
            server.port = Empty,
            "error.type" = Empty,
        ))
    }

    pub(crate) fn is_on(&self) -> bool {
        !self.0.is_disabled()
    }

    pub(crate) fn sending_to(&self, server: &Address) {
        if !self.is_on() {
            return;
        }
        match server {
            Address::Tcp { host, port } => {
                self.0.record("server.address", host).record("server.port", i64::from(*port))
            }
            Address::Unix(path) => self.0.record("server.address", &*path.to_string_lossy()),
        };
    }

    pub(crate) fn failed(&self, error: &Error) {
        let kind = format!("{:?}", error.kind());
        self.0
            .record("otel.status_code", "ERROR")
            .record("db.response.status_code", error.code())
            .record("error.type", error.code().unwrap_or(&kind));
    }
}
