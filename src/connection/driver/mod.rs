//! The task behind a connection, from one socket to the next. It moves bytes in both directions at
//! once.

mod deadlines;
mod transfer;

use super::{
    call::SharedCall,
    clock::Backoff,
    detour::{Detour, Ledger},
    dial::{Dialer, Socket, Stream},
    inbox::{Inbox, Order},
    linger::Lingering,
    login,
    notice::Listener,
    pace::Pace,
    queue::Queue,
    session::Session,
};
use crate::{
    error::{Error, ErrorKind, Result},
    task::{self, Runtime},
};
use futures::{FutureExt, future::BoxFuture};
use std::{
    future::poll_fn,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};
use tokio::time::{Instant, Sleep};

/// After this much silence a shared connection reports its server, or gives a retired one up.
const STALL: Duration = Duration::from_millis(500);
/// The same for other connections, where a slice of a blocking pop may be running.
const LONG_STALL: Duration = Duration::from_millis(1500);

pub(super) enum Role {
    /// Ends with its socket.
    Exclusive,
    /// The shared connection.
    Main,
    /// Its second socket, which takes calls for as long as the first does, also while the client closes.
    Side(Arc<Ledger>),
}

impl Role {
    fn redials(&self) -> bool {
        matches!(self, Self::Main)
    }

    fn is_shared(&self) -> bool {
        !matches!(self, Self::Exclusive)
    }

    fn is_side(&self) -> bool {
        matches!(self, Self::Side(_))
    }
}

pub(super) struct Driver {
    inbox: Arc<Inbox>,
    dialer: Arc<Dialer>,
    role: Role,
    listener: Option<Box<dyn Listener>>,
    queue: Queue,
    session: Option<Session>,
    /// Renews the credentials of the current socket, if they expire.
    renewal: Option<BoxFuture<'static, ()>>,
    collected: Vec<SharedCall>,
    order: Order,
    leaving_since: Option<Instant>,
    client_closing: BoxFuture<'static, ()>,
    /// Keeps `Client::close` waiting until the driver is gone.
    hold: super::Hold,
    timer: Option<Pin<Box<Sleep>>>,
    next_check: Option<Instant>,
    earliest_check: Instant,
    pace: Pace,
    /// Why the driver ended, if it got to say.
    ending: Option<Error>,
}

impl Driver {
    pub(super) fn new(
        inbox: &Arc<Inbox>,
        dialer: &Arc<Dialer>,
        role: Role,
        listener: Option<Box<dyn Listener>>,
    ) -> Self {
        let mut hold = dialer.sockets.hold();
        dialer.oversight.enlist(inbox);
        let mut queue = Queue::default();
        queue.detour = matches!(role, Role::Main).then(|| Detour::new(dialer, inbox));
        Self {
            inbox: Arc::clone(inbox),
            dialer: Arc::clone(dialer),
            role,
            listener,
            queue,
            session: None,
            renewal: None,
            collected: Vec::new(),
            order: Order::Serve,
            leaving_since: None,
            hold: hold.clone(),
            client_closing: async move { hold.stopping().await }.boxed(),
            timer: None,
            next_check: None,
            earliest_check: Instant::now(),
            pace: Pace::default(),
            ending: None,
        }
    }

    pub(super) fn spawn(mut self, socket: Option<Socket>) {
        match Runtime::current() {
            _ if self.hold.is_stopping() && !self.role.is_side() => {
                self.ending = Some(Error::closed())
            }
            Ok(runtime) => drop(runtime.spawn(async move { self.run(socket).await })),
            Err(error) => self.ending = Some(error),
        }
    }

    async fn run(&mut self, socket: Option<Socket>) {
        self.ending = Some(self.serve_sockets(socket).await);
    }

    async fn serve_sockets(&mut self, mut socket: Option<Socket>) -> Error {
        let (mut backoff, mut was_lost) = (Backoff::for_server(), false);
        loop {
            let Some(Socket { mut stream, inbound, is_resp3, login, counted, .. }) =
                (match socket.take() {
                    None => self.redial(&mut backoff).await,
                    given => given,
                })
            else {
                let is_retired = self.order == Order::Leave;
                return if is_retired { self.dialer.retirement() } else { Error::closed() };
            };
            if was_lost {
                self.dialer.sockets.telemetry.reconnected(&self.dialer.address);
            }
            let config = Arc::clone(&self.dialer.config);
            let max_age = config.max_connection_age.filter(|_| self.role.is_shared());
            self.session = Some(Session::new(config, is_resp3, inbound, max_age, Instant::now()));
            self.pace = Pace::with_workers(Runtime::current().map_or(1, |it| it.workers()));
            self.queue.obstacle = None;
            self.renewal = login.map(|login| {
                login::keep_fresh(Arc::clone(&self.inbox), Arc::clone(&self.dialer), login).boxed()
            });

            let cause = poll_fn(|cx| match self.serve(cx, &mut stream) {
                Ok(()) => Poll::Pending,
                Err(cause) => Poll::Ready(cause),
            })
            .await;
            self.renewal = None;
            drop(counted);
            let has_retired =
                self.session.as_ref().is_some_and(|it| it.has_retired(Instant::now()));
            was_lost =
                self.order < Order::Leave && cause.kind() != ErrorKind::Closed && !has_retired;
            if was_lost {
                self.dialer.sockets.telemetry.connection_lost(&self.dialer.address, &cause);
            }
            if self.session.as_ref().is_some_and(|session| session.has_answered) {
                backoff.reset();
            }
            if let (Role::Side(ledger), true) = (&self.role, has_retired) {
                ledger.note_retired();
            }
            self.queue.detour.iter_mut().for_each(Detour::close);
            self.end_session(stream, &cause);
            if cause.kind() == ErrorKind::Closed {
                return cause;
            }
            let cause =
                Error::connection(format!("the connection to {} ended", self.dialer.address))
                    .because(cause);
            if !self.role.redials() || self.order >= Order::Leave {
                return cause;
            }
            self.queue.obstacle = Some(cause);
        }
    }

    fn end_session(&mut self, stream: Stream, cause: &Error) {
        // Replies that a split was holding back.
        if std::mem::take(&mut self.pace).allowance() == 0 {
            drop(self.receive(Instant::now()));
        }
        let Some(mut session) = self.session.take() else { return };
        if session.owes_pop() && cause.kind() != ErrorKind::Protocol {
            session.release_all(cause);
            let lingering = Lingering { session, stream, cause: cause.clone() };
            drop(task::spawn(lingering.run(self.hold.clone())));
        } else {
            session.end(cause);
        }
    }

    /// Dials for as long as there are requests, while their deadlines go on. `None` means stop.
    async fn redial(&mut self, backoff: &mut Backoff) -> Option<Socket> {
        let dialer = Arc::clone(&self.dialer);
        let mut attempt: Option<BoxFuture<'_, Result<Socket>>> = None;
        poll_fn(|cx| {
            loop {
                let now = Instant::now();
                self.pace = Pace::default();
                self.collect(cx, now);
                // Without a socket there is none to be found dead.
                let _ = self.keep_time(cx, now);
                if self.order >= Order::Leave
                    || (self.order == Order::Finish && self.queue.is_empty())
                {
                    return Poll::Ready(None);
                } else if attempt.is_none() && self.queue.is_empty() {
                    return Poll::Pending;
                }
                let dialling =
                    attempt.get_or_insert_with(|| dialer.dial_after(backoff.next_pause()).boxed());
                match std::task::ready!(dialling.poll_unpin(cx)) {
                    Ok(socket) => return Poll::Ready(Some(socket)),
                    Err(error)
                        if error.kind() == ErrorKind::Connection && !dialer.has_stand_in() =>
                    {
                        self.queue.obstacle = Some(error)
                    }
                    Err(error) => self.queue.fail_all(&error),
                }
                attempt = None;
            }
        })
        .await
    }

    /// Does all that can be done now. An error ends the socket.
    fn serve(&mut self, cx: &mut Context<'_>, stream: &mut Stream) -> Result<()> {
        let now = Instant::now();
        self.read(cx, stream, now)?;
        if self.renewal.take_if(|renewal| renewal.poll_unpin(cx).is_ready()).is_some() {
            self.session.iter_mut().for_each(|session| session.retire(now));
        }
        if !self.collect(cx, now) {
            return Ok(());
        }
        if self.order == Order::Abort {
            return Err(Error::connection("the client gave the connection up"));
        } else if self.order == Order::Leave {
            self.leave(now)?;
        }
        self.write(cx, stream, now)?;
        if self.queue.detour.as_mut().is_some_and(|detour| detour.tend(cx)) {
            self.session.iter_mut().for_each(|session| session.retire(now));
        }
        if self.pace.end_turn() {
            self.receive(now)?;
            cx.waker().wake_by_ref();
        }
        self.keep_time(cx, now)?;
        match &self.session {
            Some(session) if session.has_retired(now) => {
                Err(Error::connection(session.why_retired))
            }
            Some(session)
                if self.order == Order::Finish
                    && self.queue.is_empty()
                    && !session.is_awaited() =>
            {
                Err(Error::closed())
            }
            _ => Ok(()),
        }
    }

    /// Hands back what is unwritten, and fails once no more replies are to be had.
    #[cold]
    fn leave(&mut self, now: Instant) -> Result<()> {
        let retirement = self.dialer.retirement();
        self.queue.fail_all(&retirement);
        let leaving_for = now - *self.leaving_since.get_or_insert(now);
        let grace = if self.role.is_shared() { STALL } else { LONG_STALL };
        let is_hopeful = |it: &Session| it.is_awaited() && it.silence(now).min(leaving_for) < grace;
        if self.session.as_ref().is_some_and(is_hopeful) { Ok(()) } else { Err(retirement) }
    }
}

impl Drop for Driver {
    /// Also runs when the runtime shuts down, so that callers on another one are not left waiting.
    fn drop(&mut self) {
        let reason = self
            .ending
            .take()
            .unwrap_or_else(|| Error::connection("the connection's runtime shut down"));
        let for_good = !self.role.redials()
            || reason.kind() == ErrorKind::Closed
            || self.order >= Order::Leave;
        // First, so that a caller who tries again does not come back to this driver.
        self.inbox.driver_left(&reason, for_good);
        self.session.iter_mut().for_each(|session| session.end(&reason));
        self.queue.fail_all(&reason);
    }
}
