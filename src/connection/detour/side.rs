//! The second socket. Nothing is given to it before it is open, so a server that takes no more
//! connections costs no call.

use super::Ledger;
use crate::{
    connection::{
        Connection,
        dial::{Dialer, Socket},
        driver::Role,
    },
    error::Result,
};
use futures::{FutureExt, future::BoxFuture};
use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};
use tokio::time::{Instant, Sleep, sleep};

/// How long calls wait for a dial before they take the main socket.
const PATIENCE: Duration = Duration::from_millis(50);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) enum Side {
    #[default]
    Unopened,
    Dialling {
        socket: BoxFuture<'static, Result<Socket>>,
        patience: Option<Pin<Box<Sleep>>>,
    },
    Open(Connection),
    FailedAt(Instant),
}

impl Side {
    pub(super) fn connection(&self) -> Option<&Connection> {
        match self {
            Self::Open(connection) if !connection.is_closed() => Some(connection),
            _ => None,
        }
    }

    /// For when there is no connection. Returns whether one is worth waiting for.
    pub(super) fn dial(&mut self, dialer: &Arc<Dialer>, now: Instant) -> bool {
        match self {
            Self::Dialling { patience, .. } => patience.is_some(),
            Self::FailedAt(then) if now < *then + PAUSE_AFTER_FAILURE => false,
            _ => {
                let dialer = Arc::clone(dialer);
                let socket = async move { dialer.dial().await }.boxed();
                *self = Self::Dialling { socket, patience: Some(Box::pin(sleep(PATIENCE))) };
                true
            }
        }
    }

    /// Goes on with a dial, and wakes the task if that changes what a call should do.
    #[inline]
    pub(super) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        dialer: &Arc<Dialer>,
        ledger: &Arc<Ledger>,
    ) {
        let Self::Dialling { socket, patience } = self else { return };
        match socket.poll_unpin(cx) {
            Poll::Ready(Ok(socket)) => {
                let role = Role::Side(Arc::clone(ledger));
                *self = Self::Open(Connection::in_role(socket, dialer, role, None));
            }
            Poll::Ready(Err(_)) => *self = Self::FailedAt(Instant::now()),
            Poll::Pending => {
                if patience.take_if(|patience| patience.poll_unpin(cx).is_ready()).is_none() {
                    return;
                }
            }
        }
        cx.waker().wake_by_ref();
    }
}
