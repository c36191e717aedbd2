//! The machine's requests, on their way through the request loop and the lock's link.

use super::{
    entry::{Entry, Release},
    machine::RETRY_PAUSE,
    protocol::{self, Answer, Mode, Op, Request, valid_until},
};
use crate::{
    command::Script,
    connection::Answer as Frames,
    convert::FromReply,
    durable::{Link, Links, Listening, failure_of, history::Embargo, now},
    error::{Error, ErrorKind, Result},
    exec::{Command, Flags, Handle, Lane, Part, Plan, run, spec},
    node::Node,
    resp::{Reply, Token},
    telemetry::Discreet,
    topology::{Slot, Table},
};
use async_trait::async_trait;
use parking_lot::Mutex;
use std::sync::Arc;
use tokio::time::{Instant, sleep};

static STEP: Script = Script::new(protocol::STEP);
static SOLO: Script = Script::new(protocol::SOLO);

/// `None` where keys are not sharded.
fn slot_of(table: &Table, key: &[u8]) -> Option<Slot> {
    table.common_slot(std::iter::once(key)).ok().flatten()
}

pub(super) fn primary_of(handle: &Handle, key: &[u8]) -> Arc<Node> {
    let table = handle.core.topology.table();
    Arc::clone(table.primary(slot_of(&table, key)))
}

/// Runs one command, and gives its frames and the link that they came over.
pub(super) async fn run_on_link(
    handle: &Handle,
    links: &Links,
    command: &mut Command,
    deadline: Instant,
) -> Result<(Frames, Arc<Link>)> {
    struct Plain<'a>(&'a Links, Mutex<Option<Arc<Link>>>);

    #[async_trait]
    impl Lane for Plain<'_> {
        async fn send(
            &self,
            node: &Arc<Node>,
            part: Part<'_>,
            deadline: Instant,
        ) -> Result<Frames> {
            let link = self.0.out_of_turn(node, deadline).await?;
            *self.1.lock() = Some(Arc::clone(&link));
            link.send(part, deadline).await
        }
    }

    command.finish()?;
    let lane = Plain(links, Mutex::default());
    let frames = run(handle, &Plan::lone(command), &lane, deadline).await?;
    Ok((frames, lane.1.into_inner().ok_or_else(unexpected)?))
}

/// The link to the server that has the lock.
pub(super) async fn link_for(handle: &Handle, links: &Links, name: &[u8]) -> Result<Arc<Link>> {
    Ok(run_on_link(handle, links, Command::new(spec!("EXISTS")).key(name), handle.deadline())
        .await?
        .1)
}

/// Sends a request of the machine, and tells it the answer.
pub(super) async fn send(entry: &Entry, request: Request) {
    let sent = now();
    let (answer, mut setback) = match Step::new(entry, request).run().await {
        Ok(answer) => (answer, None),
        Err((answer, error)) => (answer, Some(error)),
    };
    entry.update(|state, now| {
        let is_too_late = !request.terms.worth_entering(valid_until(sent, request.terms.ttl), now);
        if is_too_late && matches!(answer, Answer::Owner { .. }) {
            setback = Some(Error::new(
                ErrorKind::Timeout,
                "the grant took most of the lock's ttl to arrive",
            ));
        }
        if answer != Answer::Gone {
            state.setback = setback;
        }
        state.machine.answered(request, answer, now);
    });
}

pub(super) async fn release(entry: &Entry, Release { mut request, after, report }: Release) {
    let release = async {
        if let Some(mark) = after
            && !entry.handle.core.abandoned.wait_since(mark).await
        {
            return Err(Error::connection(
                "a write was lost with its connection while the lock was held, and may yet land, \
                 so the lease is left to run out",
            ));
        }
        let (began, mut may_have_run) = (now(), false);
        loop {
            let error = match Step::new(entry, request).run().await {
                // It may be only a place in the queue, which the full script has to remove.
                Ok(Answer::Gone) if request.op == Op::Delete && report.is_none() => None,
                Ok(answer) => return Ok(answer == Answer::Released || may_have_run),
                Err((Answer::Refused, error)) => return Err(error),
                Err((_, error)) => Some(error),
            };
            may_have_run |= error.as_ref().is_some_and(Error::may_have_run);
            let is_migrating = error.as_ref().is_some_and(|error| error.code() == Some("TRYAGAIN"));
            if is_migrating && request.op == Op::Release {
                request.op = Op::Delete;
                continue;
            }
            let patience =
                if entry.state.lock().closed { entry.handle.timeout } else { request.terms.ttl };
            if now() - began >= patience.min(request.terms.ttl) {
                return Err(
                    Error::timeout("the release", error.as_ref()).with_may_have_run(may_have_run)
                );
            }
            request.op = Op::Release;
            sleep(RETRY_PAUSE).await;
        }
    };
    let outcome = release.await;
    if let Err(cause) = &outcome {
        tracing::debug!(cause = %Discreet(cause), "a lock was not released");
    }
    if let Some(report) = report {
        drop(report.send(outcome));
    }
}

/// One number or a list of them. A list costs the server more, so the scripts avoid it.
struct Numbers(Vec<i64>);

impl FromReply for Numbers {
    fn from_reply(reply: Reply<'_>) -> Result<Self> {
        match reply.token() {
            Token::Int(_) => reply.parse().map(|number| Self(vec![number])),
            _ => reply.parse().map(Self),
        }
    }
}

/// One request, over as many attempts as redirects and refusals take.
struct Step<'a> {
    entry: &'a Entry,
    request: Request,
    link: Mutex<Option<Arc<Link>>>,
    embargo: Mutex<Option<Embargo>>,
}

impl<'a> Step<'a> {
    fn new(entry: &'a Entry, request: Request) -> Self {
        Self { entry, request, link: Mutex::default(), embargo: Mutex::default() }
    }

    async fn run(self) -> Result<Answer, (Answer, Error)> {
        self.ask().await.map_err(|error| match *self.embargo.lock() {
            Some(Embargo { until, restarted }) => {
                (Answer::TooEarly { until, restarted }, error.with_kind(ErrorKind::Connection))
            }
            None => (answer_for(&error), explained(self.entry, error)),
        })
    }

    async fn ask(&self) -> Result<Answer> {
        let (Entry { names, handle, .. }, Request { op, terms, .. }) = (self.entry, self.request);
        let mut call = match op.is_solo() {
            true => SOLO.call(&names.lock, names.arguments(self.request)),
            false => STEP.call((&names.lock, &names.companion), names.arguments(self.request)),
        };
        call.finish()?;
        let frames = run(handle, &Plan::lone(&mut call), self, handle.deadline()).await?;
        let Numbers(reply) = frames.parse().map_err(note_if_cut_short)?;
        let link = self.link.lock().take().ok_or_else(unexpected)?;
        let answer = Answer::parse(&reply, link.id).ok_or_else(unexpected)?;
        if answer.needs_replicas() {
            // Sentinel or the Cluster may already know that a replica is down.
            let confirmed = link.replicated(terms.replica_patience()).await;
            confirmed.inspect_err(|_| handle.core.topology.refresh_soon())?;
        }
        Ok(answer)
    }

    async fn attempt(&self, node: &Arc<Node>, part: Part<'_>, deadline: Instant) -> Result<Frames> {
        let Request { op, terms, .. } = self.request;
        let link = self.entry.links.to(node, deadline).await?;
        if op.asks_for_grant() {
            link.refuse_eviction()?;
            if let Some(embargo) = link.embargo(terms.ttl) {
                *self.embargo.lock() = Some(embargo);
                return Err(too_early(embargo));
            }
        }
        if !op.is_release() && !part.is_asking() {
            self.entry.uses(&link);
        }
        link.preload(&[&STEP, &SOLO]);
        *self.link.lock() = Some(Arc::clone(&link));
        link.send(part, deadline).await
    }
}

#[async_trait]
impl Lane for Step<'_> {
    async fn send(&self, node: &Arc<Node>, part: Part<'_>, deadline: Instant) -> Result<Frames> {
        let outcome = self.attempt(node, part, deadline).await;
        let is_migrating = |line: &&[u8]| line.starts_with(b"TRYAGAIN ");
        match outcome.as_ref().map(|frames| failure_of(frames).filter(is_migrating)) {
            // A release has a way round it, and the machine paces the others.
            Ok(Some(line)) => return Err(Error::from_server(line)),
            // The request loop may go on for longer than a waiter does.
            Err(error) if !self.request.op.is_release() => {
                self.entry.state.lock().setback = Some(error.clone())
            }
            _ => {}
        }
        outcome
    }
}

/// Subscribes to the entry's channel as well as the server allows, and tells the machine how.
pub(super) async fn subscribe(entry: &Arc<Entry>) {
    entry.state.lock().listening = None;
    let is_sharded = slot_of(&entry.handle.core.topology.table(), &entry.names.lock).is_some();
    let modes: &[Mode] = match is_sharded {
        _ if entry.handle.core.config.minimal_handshake => &[],
        true => &[Mode::Sharded, Mode::Plain],
        false => &[Mode::Plain],
    };
    let mut outcome = Ok((Mode::Polling, None));
    for &mode in modes {
        match Subscribe::run(entry, mode).await {
            Err(error)
                if error.kind() == ErrorKind::Server && answer_for(&error) == Answer::Refused =>
            {
                continue;
            }
            settled => outcome = settled.map(|listening| (mode, listening)),
        }
        break;
    }
    entry.update(|state, now| {
        let outcome = match outcome {
            Ok((mode, listening)) => {
                state.listening = listening;
                Ok(mode)
            }
            Err(error) => Err(answer_for(state.setback.insert(error))),
        };
        state.machine.subscribed(outcome, now);
    });
}

struct Subscribe<'a> {
    entry: &'a Arc<Entry>,
    sharded: bool,
    listening: Mutex<Option<Listening>>,
}

impl Subscribe<'_> {
    async fn run(entry: &Arc<Entry>, mode: Mode) -> Result<Option<Listening>> {
        let lane = Subscribe { entry, sharded: mode == Mode::Sharded, listening: Mutex::default() };
        let mut command =
            Command::new(if lane.sharded { spec!("SSUBSCRIBE") } else { spec!("SUBSCRIBE") });
        // As a key, the channel leads to the lock's primary.
        command.key(&entry.names.channel).flag(Flags::REPEATABLE).finish()?;
        run(&entry.handle, &Plan::lone(&mut command), &lane, entry.handle.deadline())
            .await?
            .parse::<()>()?;
        Ok(lane.listening.into_inner())
    }
}

#[async_trait]
impl Lane for Subscribe<'_> {
    async fn send(&self, node: &Arc<Node>, part: Part<'_>, deadline: Instant) -> Result<Frames> {
        let note = |error: &Error| self.entry.state.lock().setback = Some(error.clone());
        let link = self.entry.links.to(node, deadline).await.inspect_err(note)?;
        self.entry.uses(&link);
        let (entry, id) = (Arc::downgrade(self.entry), link.id);
        let ear = move |heard: crate::durable::Heard<'_>| {
            if let Some(entry) = entry.upgrade() {
                entry.heard(id, heard);
            }
        };
        let (frames, listening) =
            link.listen(part, deadline, &self.entry.names.channel, self.sharded, ear).await?;
        *self.listening.lock() = listening;
        Ok(frames)
    }
}

/// While its slot migrates, a script cannot create the companion again once it has emptied it. What it
/// did until then stands, as after a lost reply.
fn note_if_cut_short(error: Error) -> Error {
    if !error.message().contains("attempted to access a non local key") {
        return error;
    }
    Error::connection("the lock's slot is migrating").because(error).with_may_have_run(true)
}

fn answer_for(error: &Error) -> Answer {
    let will_pass = matches!(error.kind(), ErrorKind::Connection | ErrorKind::Timeout)
        || matches!(error.code(), Some("BUSY" | "TRYAGAIN"));
    match error.kind() {
        ErrorKind::NotReplicated => Answer::NotReplicated,
        _ if !will_pass => Answer::Refused,
        _ if error.may_have_run() => Answer::Unknown,
        _ => Answer::NotRun,
    }
}

fn explained(entry: &Entry, error: Error) -> Error {
    if error.kind() != ErrorKind::Server || error.code() != Some("NOPERM") {
        return error;
    }
    let name = entry.names.lock.escape_ascii();
    Error::new(
        ErrorKind::Server,
        format!("a lock needs EVAL, EVALSHA and the key pattern ~{name}*"),
    )
    .because(error)
}

/// Not of kind `Connection` yet, which the request loop would try again.
fn too_early(Embargo { until, restarted }: Embargo) -> Error {
    let (event, left) =
        (if restarted { "restarted" } else { "just started" }, until.saturating_sub(now()));
    let message = format!(
        "the server has {event} and may have forgotten a holder, so no lock is granted for another {left:.1?} \
         (see the setting lock_restart_delay)"
    );
    Error::new(ErrorKind::Server, message)
}

pub(super) fn unexpected() -> Error {
    Error::protocol("a lock script gave an unexpected reply")
}
