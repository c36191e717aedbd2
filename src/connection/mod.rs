//! One socket: its queue, the task that drives it, and the handshake.
//!
//! Callers encode a request and hand it over; the driver only moves bytes and keeps the deadlines.

mod call;
mod clock;
mod detour;
mod dial;
mod driver;
mod handshake;
mod inbound;
mod inbox;
mod linger;
mod login;
mod multi;
mod notice;
mod oversight;
mod pace;
mod queue;
mod session;
mod shutdown;
mod sockets;
#[cfg(feature = "tls")]
mod tls;

pub(crate) use call::{Answer, Expect, Pending, Request};
pub(crate) use clock::{Backoff, Deadline, after};
pub(crate) use dial::{Dialer, Socket};
pub(crate) use handshake::{Mode, is_full};
pub(crate) use notice::{Listener, Notice};
pub(crate) use oversight::{Overseer, Oversight};
pub(crate) use shutdown::{Hold, Shutdown};
pub(crate) use sockets::Sockets;

use driver::{Driver, Role};
use inbox::{Inbox, Order};
use std::{sync::Arc, task::Waker, time::Duration};

/// Requests reach the server in the order they were sent. Dropping the connection lets what is in
/// flight finish, and then closes the socket.
pub(crate) struct Connection {
    inbox: Arc<Inbox>,
    /// Set if the connection outlives its sockets.
    redial: Option<Arc<Dialer>>,
}

impl Connection {
    /// Connects when it is first used, and again whenever its socket breaks. Unwritten requests wait
    /// for the next socket. Bulk takes a [`detour`], and so keeps its order only within each task.
    pub(crate) fn persistent(dialer: Arc<Dialer>) -> Self {
        Self { inbox: Arc::default(), redial: Some(dialer) }
    }

    /// Ends with its socket, so that state on the server (WATCH, subscriptions) cannot vanish unseen.
    /// With a `listener`, it may subscribe: see [`Notice`].
    pub(crate) async fn open(
        dialer: &Arc<Dialer>,
        listener: Option<Box<dyn Listener>>,
    ) -> crate::error::Result<Self> {
        Ok(Self::over(dialer.dial().await?, dialer, listener))
    }

    /// The same for a socket that `dialer` has already opened.
    pub(crate) fn over(
        socket: Socket,
        dialer: &Arc<Dialer>,
        listener: Option<Box<dyn Listener>>,
    ) -> Self {
        Self::in_role(socket, dialer, Role::Exclusive, listener)
    }

    fn in_role(
        socket: Socket,
        dialer: &Arc<Dialer>,
        role: Role,
        listener: Option<Box<dyn Listener>>,
    ) -> Self {
        let connection = Self { inbox: Arc::default(), redial: None };
        connection.inbox.claim_driver();
        Driver::new(&connection.inbox, dialer, role, listener).spawn(Some(socket));
        connection
    }

    /// Gives a persistent connection that has not been used yet its first socket.
    pub(crate) fn adopt(&self, socket: Socket) {
        if self.inbox.claim_driver() {
            self.start_driver(Some(socket));
        }
    }

    /// Queues the request at once; the future only waits for its outcome.
    pub(crate) fn send(&self, request: Request) -> Pending {
        self.send_waking(request, None)
    }

    /// Like `send`, but saves the first poll.
    #[inline]
    pub(crate) fn send_waking(&self, request: Request, waker: Option<&Waker>) -> Pending {
        self.submit(call::Call::new(request, waker))
    }

    /// Like `send_waking`, for one command that fits inline.
    #[inline]
    pub(crate) fn send_small(
        &self,
        wire: &[u8],
        expect: Expect,
        timeout: Duration,
        waker: &Waker,
    ) -> Pending {
        self.submit(call::Call::small(wire, expect, timeout, waker))
    }

    #[inline]
    fn submit(&self, (call, pending): (call::SharedCall, Pending)) -> Pending {
        self.enqueue(call);
        pending
    }

    #[inline]
    fn enqueue(&self, call: call::SharedCall) {
        if self.inbox.submit(call) {
            self.start_driver(None);
        }
    }

    #[cold]
    fn start_driver(&self, socket: Option<Socket>) {
        if let Some(dialer) = &self.redial {
            Driver::new(&self.inbox, dialer, Role::Main, None).spawn(socket);
        }
    }

    /// Closes the socket now. Written requests fail as lost.
    pub(crate) fn abort(&self) {
        self.inbox.order(Order::Abort);
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.inbox.is_closed()
    }

    /// Waits until the connection has ended, and says why it did.
    pub(crate) async fn closed(&self) -> crate::error::Error {
        self.inbox.closed().await
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.inbox.order(Order::Finish);
    }
}
