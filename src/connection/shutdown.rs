//! Tells a group of tasks to stop, and waits until they have.

use tokio::sync::watch;

#[derive(Clone, Default)]
pub(crate) struct Shutdown(watch::Sender<bool>);

/// Keeps [`Shutdown::stop`] waiting for as long as it lives.
#[derive(Clone)]
pub(crate) struct Hold(watch::Receiver<bool>);

impl Shutdown {
    pub(crate) fn hold(&self) -> Hold {
        Hold(self.0.subscribe())
    }

    pub(crate) async fn stop(&self) {
        self.0.send_replace(true);
        self.0.closed().await;
    }
}

impl Hold {
    pub(crate) fn is_stopping(&self) -> bool {
        *self.0.borrow()
    }

    /// Ready once it is time to stop. Cancel-safe.
    pub(crate) async fn stopping(&mut self) {
        // An error means that the client is gone, which is as good a reason.
        let _ = self.0.wait_for(|stopping| *stopping).await;
    }
}
