//! What all the sockets of one client share.

use super::shutdown::{Hold, Shutdown};
use crate::telemetry::Telemetry;
use std::sync::Arc;

#[derive(Clone, Default)]
pub(crate) struct Sockets {
    shutdown: Shutdown,
    pub(crate) telemetry: Arc<Telemetry>,
}

impl Sockets {
    pub(crate) fn hold(&self) -> Hold {
        self.shutdown.hold()
    }

    pub(crate) async fn stop(&self) {
        self.shutdown.stop().await;
    }
}
