//! One connection to one primary, with what is known about that server.

use super::{
    Time,
    channels::Channels,
    facts::{Eviction, Facts},
    history::{Embargo, History},
    now,
};
use crate::{
    command::Script,
    config::Config,
    connection::{Answer, Connection, Deadline, Request},
    convert::{FromReply, millis},
    error::{Error, ErrorKind, Result},
    exec::{Command, Part, spec},
    node::Node,
    resp::{error_line, frames},
};
use futures::{
    FutureExt,
    future::{BoxFuture, OptionFuture, Shared, select},
};
use parking_lot::Mutex;
use std::{
    pin::pin,
    sync::{
        Arc, Once,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};
use tokio::time::{Instant, timeout_at};

/// Everything else on the link queues behind a WAIT, so a longer wait is made of several.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_millis(250);
/// A link in use reads INFO this often, to notice new replicas and a changed eviction policy.
const FACTS_STAND: Duration = Duration::from_secs(1);

/// Tells one link from every other.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct LinkId(pub(crate) u64);

/// It never reconnects, so all that is learned over it is about one life of one server.
pub(crate) struct Link {
    pub(crate) id: LinkId,
    pub(crate) node: Arc<Node>,
    pub(super) connection: Connection,
    pub(super) channels: Channels,
    history: Arc<Mutex<History>>,
    /// With the time they were read. `None` where INFO is not to be had.
    facts: Mutex<Option<(Facts, Time)>>,
    last_wait: Mutex<Wait>,
    preloaded: Once,
}

/// The last WAIT that was sent. The link keeps it, so that callers who give up cannot pile up more.
#[derive(Clone, Default)]
struct Wait {
    number: u64,
    confirmed: Option<Shared<BoxFuture<'static, Result<usize>>>>,
}

impl Link {
    pub(super) async fn open(node: &Arc<Node>, history: Arc<Mutex<History>>) -> Result<Self> {
        static LINKS: AtomicU64 = AtomicU64::new(0);
        let socket = node.dialer.dial().await?;
        let channels = Channels::new(socket.is_resp3);
        let link = Self {
            id: LinkId(LINKS.fetch_add(1, Ordering::Relaxed)),
            node: Arc::clone(node),
            connection: Connection::over(socket, &node.dialer, channels.main_listener()),
            channels,
            history,
            facts: Mutex::default(),
            last_wait: Mutex::default(),
            preloaded: Once::new(),
        };
        link.read_facts().await?;
        if link.facts.lock().is_none() {
            if link.history.lock().first_time_blind() {
                tracing::warn!(server = %node.dialer.address, "without INFO, restarts and eviction go unnoticed");
            }
            // Asking for none can count too few on older servers.
            if let Some(replicas) =
                link.ask_if_allowed(Command::new(spec!("WAIT")).arg((99, 100))).await?
            {
                link.history.lock().count_replicas(replicas, now());
            }
        }
        Ok(link)
    }

    fn is_stale(&self) -> bool {
        self.facts.lock().as_ref().is_some_and(|(_, read)| now() >= *read + FACTS_STAND)
    }

    pub(super) async fn refresh(&self) -> Result<()> {
        if self.is_stale() { Box::pin(self.read_facts()).await } else { Ok(()) }
    }

    async fn read_facts(&self) -> Result<()> {
        let info: Option<Vec<u8>> = self.ask_if_allowed(&Command::new(spec!("INFO"))).await?;
        let facts = info.map(|info| (Facts::parse(&String::from_utf8_lossy(&info)), now()));
        if let Some((facts, read)) = &facts {
            self.history.lock().observe(facts, *read);
        }
        *self.facts.lock() = facts;
        Ok(())
    }

    /// `None` if this user or this server does without the command.
    async fn ask_if_allowed<T: FromReply>(&self, command: &Command) -> Result<Option<T>> {
        if self.config().minimal_handshake {
            return Ok(None);
        }
        match self.ask(command, Duration::ZERO).await {
            Err(error)
                if matches!(error.code(), Some("ERR" | "NOPERM"))
                    && error.kind() == ErrorKind::Server =>
            {
                Ok(None)
            }
            Err(error) if matches!(error.kind(), ErrorKind::Server | ErrorKind::Timeout) => {
                Err(Error::connection("the server cannot be checked").because(error))
            }
            answer => answer.map(Some),
        }
    }

    /// Sends at once.
    fn ask<T: FromReply>(
        &self,
        command: &Command,
        blocks: Duration,
    ) -> impl Future<Output = Result<T>> + use<T> {
        let deadline = Deadline::After(self.config().timeout.saturating_add(blocks));
        self.connection
            .send(Request::of(command.encoder.clone(), deadline))
            .map(|answer| answer?.parse())
    }

    /// Loads scripts ahead of their first calls, so that those need no retry and keep their order.
    pub(crate) fn preload(&self, scripts: &[&Script]) {
        self.preloaded.call_once(|| {
            for script in scripts.iter().filter(|_| !self.config().minimal_handshake) {
                let mut load = Command::new(spec!("SCRIPT LOAD"));
                load.arg(script.source());
                self.connection
                    .send(Request::of(load.encoder, Deadline::After(self.config().timeout)))
                    .detach(drop);
            }
        });
    }

    /// Makes one attempt at one script call.
    pub(crate) async fn send(&self, part: Part<'_>, deadline: Instant) -> Result<Answer> {
        let answer = self.connection.send(part.request(deadline)).await?;
        // A demoted primary refuses the script's first write, and the connection then retires itself.
        match failure_of(&answer).filter(|line| memchr::memmem::find(line, b"READONLY ").is_some())
        {
            Some(line) => {
                Err(Error::connection("the server is not a primary")
                    .because(Error::from_server(line)))
            }
            None => Ok(answer),
        }
    }

    pub(crate) fn required_replicas(&self) -> usize {
        self.config()
            .replicas
            .unwrap_or_else(|| self.history.lock().required_replicas(self.node.promotable()))
    }

    /// Waits once, for about `patience`, until the replicas have every write that has been sent.
    /// Concurrent callers share a WAIT.
    pub(crate) async fn replicated(&self, patience: Duration) -> Result<()> {
        let required = self.required_replicas();
        if required == 0 {
            return Ok(());
        }
        let too_early = self.last_wait.lock().number;
        let confirmed = loop {
            let Wait { number, confirmed } = self.wait_after(too_early, required, patience);
            let confirmed = OptionFuture::from(confirmed).await;
            if let Some(confirmed) = confirmed.filter(|_| number > too_early) {
                break confirmed.map_err(wait_failed)?;
            }
        };
        if self.facts.lock().is_none() {
            self.history.lock().count_replicas(confirmed, now());
        }
        if confirmed < required {
            return Err(shortfall(format!("only {confirmed} of {required} replicas")));
        }
        Ok(())
    }

    /// A WAIT later than number `too_early`, or else that one if it is still under way.
    fn wait_after(&self, too_early: u64, required: usize, patience: Duration) -> Wait {
        let mut last = self.last_wait.lock();
        if last.number == too_early && last.confirmed.as_ref().is_none_or(|it| it.peek().is_some())
        {
            let reply =
                self.ask(Command::new(spec!("WAIT")).arg((required, millis(patience))), patience);
            *last = Wait { number: too_early + 1, confirmed: Some(reply.boxed().shared()) };
        }
        last.clone()
    }

    /// The same, again and again until the deadline.
    pub(crate) async fn replicated_by(&self, deadline: Instant) -> Result<()> {
        let mut failure = None;
        let waiting = async {
            loop {
                match self.replicated(LONGEST_WAIT).await {
                    Err(error) if error.kind() == ErrorKind::NotReplicated => failure = Some(error),
                    outcome => return outcome,
                }
                self.refresh().await.map_err(|error| error.with_may_have_run(true))?;
            }
        };
        let outcome = timeout_at(deadline, waiting).await;
        outcome.unwrap_or_else(|_| Err(failure.unwrap_or_else(unconfirmed)))
    }

    pub(crate) fn refuse_eviction(&self) -> Result<()> {
        match self.facts.lock().as_ref().map(|(facts, _)| &facts.eviction) {
            Some(Eviction::Possible(policy)) if !self.config().allow_eviction => {
                Err(Error::config(format!(
                    "the server may evict keys (its maxmemory-policy is {policy}), and so forget a lock or a sale; \
                 set the policy to noeviction, or accept the risk with the setting allow_eviction=true"
                )))
            }
            _ => Ok(()),
        }
    }

    /// Why and until when no lock with this lease may be granted.
    pub(crate) fn embargo(&self, ttl: Duration) -> Option<Embargo> {
        self.history.lock().embargo(ttl, self.config().lock_restart_delay, now())
    }

    pub(crate) fn checks_restart(&self) -> bool {
        self.config().lock_restart_delay != Some(Duration::ZERO)
            && self.facts.lock().as_ref().is_some_and(|(facts, _)| facts.run.is_some())
    }

    pub(crate) fn checks_eviction(&self) -> bool {
        !self.config().allow_eviction
            && self
                .facts
                .lock()
                .as_ref()
                .is_some_and(|(facts, _)| facts.eviction != Eviction::Unknown)
    }

    pub(crate) fn config(&self) -> &Config {
        &self.node.dialer.config
    }

    pub(super) fn is_usable(&self, node: &Arc<Node>) -> bool {
        Arc::ptr_eq(&self.node, node) && !self.connection.is_closed() && !self.channels.is_closed()
    }

    pub(super) fn is_ready(&self, node: &Arc<Node>) -> bool {
        self.is_usable(node) && !self.is_stale()
    }

    pub(crate) async fn closed(&self) {
        select(pin!(self.connection.closed()), pin!(self.channels.closed())).await;
    }
}

/// The error that answered a call, which may have had ASKING in front of it.
pub(crate) fn failure_of(answer: &Answer) -> Option<&[u8]> {
    answer.has_errors.then(|| error_line(frames(&answer.frames).last()?)).flatten()
}

pub(super) fn unconfirmed() -> Error {
    shortfall("not all replicas".into())
}

fn shortfall(who: String) -> Error {
    let message = format!(
        "{who} confirmed the write, so a failover could undo it (see the setting `replicas`)"
    );
    Error::new(ErrorKind::NotReplicated, message).with_may_have_run(true)
}

fn wait_failed(error: Error) -> Error {
    let error = if error.code() == Some("NOPERM")
        || error.message().starts_with("ERR unknown command")
    {
        Error::config("the server has replicas but refuses WAIT; allow it, or accept the risk with replicas=0").because(error)
    } else if error.kind() == ErrorKind::Server {
        Error::connection("the server is no longer a primary").because(error)
    } else {
        error
    };
    error.with_may_have_run(true)
}
