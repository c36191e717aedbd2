//! One attempt, bound to one socket: a WATCH means nothing on any other.

use super::{
    anchor,
    turns::{Grant, Site, Turn, Turns},
};
use crate::{
    connection::{Answer, Deadline, Pending, Request},
    error::{Error, ErrorKind, Result},
    exec::{Command, Handle, InFlight, Lane, Part, Plan, PlanBuilder, run, spec, within},
    node::{Lease, Node},
    resp::{Buffer, error_line, frames},
};
use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use std::{collections::HashSet, sync::Arc};
use tokio::time::Instant;

/// Enough to find the hot key of any ordinary transaction.
const MOST_CONTESTED: usize = 16;

pub(super) struct Attempt {
    turns: Arc<Turns>,
    site: Site,
    began: Instant,
    watched: HashSet<Bytes>,
    commands_read: usize,
    binding: Mutex<Binding>,
}

#[derive(Default)]
struct Binding {
    connection: Option<Leased>,
    turn: Option<Turn>,
    /// The caller has seen values that this connection watches.
    is_relied_on: bool,
    /// A connection that was relied on has gone.
    is_broken: bool,
}

/// A connection of the WATCH pool. It goes back there only once the server has confirmed it clean.
pub(super) struct Leased {
    lease: Option<Lease>,
    node: Arc<Node>,
    /// The keys' slot is moving to this server.
    asking: bool,
}

impl Leased {
    fn send(&mut self, request: Request) -> Option<Pending> {
        self.lease.as_mut().map(|lease| lease.send(request))
    }
}

impl Drop for Leased {
    fn drop(&mut self) {
        let Some(mut lease) = self.lease.take().filter(|lease| !lease.is_clean()) else { return };
        let deadline = Deadline::After(self.node.dialer.config.timeout);
        lease.send(Request::of(Command::new(spec!("UNWATCH")).encoder, deadline)).detach(
            move |outcome| {
                if outcome.is_ok_and(|answer| &answer.frames[..] == b"+OK\r\n") {
                    lease.confirm_clean();
                }
            },
        );
    }
}

impl Attempt {
    pub(super) fn new(turns: &Arc<Turns>, site: Site, grant: Option<Grant>) -> Self {
        let (turn, connection) =
            grant.map_or((None, None), |grant| (Some(grant.turn), grant.connection));
        let binding = Mutex::new(Binding { connection, turn, ..Binding::default() });
        Self {
            turns: Arc::clone(turns),
            site,
            began: Instant::now(),
            watched: HashSet::new(),
            commands_read: 0,
            binding,
        }
    }

    pub(super) fn has_watched(&self) -> bool {
        !self.watched.is_empty()
    }

    /// One command is atomic by itself.
    pub(super) fn is_snapshot(&self) -> bool {
        self.commands_read <= 1 || !self.has_watched()
    }

    pub(super) fn watched_among<'a>(&self, keys: impl Iterator<Item = &'a [u8]>) -> Vec<Bytes> {
        let mut found = Vec::new();
        for key in keys.filter_map(|key| self.watched.get(key)) {
            if found.len() < MOST_CONTESTED && !found.contains(key) {
                found.push(key.clone());
            }
        }
        found
    }

    /// Sends WATCH and the reads, and returns the frames of the reads.
    pub(super) async fn read(
        &mut self,
        handle: &Handle,
        reads: &Plan,
        deadline: Instant,
    ) -> Result<Answer> {
        if reads.steps.is_empty() {
            return Ok(Answer { frames: Buffer::EMPTY, has_errors: false });
        }
        self.check_slot(handle, reads)?;
        if reads.keys().next().is_none() {
            return run(handle, reads, handle, deadline).await;
        }
        let mut watch = Command::new(spec!("WATCH"));
        reads.keys().fold(&mut watch, Command::key).finish()?;
        let mut builder = PlanBuilder::default();
        builder.push_own(&watch);
        builder.extend(reads);
        let mut plan = builder.build()?;
        plan.whole = true;

        let answer = run(handle, &plan, &Reading(&self.binding), deadline).await?;
        let watching = frames(&answer.frames).next().unwrap_or_default();
        if let Some(line) = error_line(watching) {
            return Err(plan.blame(0, Error::from_server(line)));
        }
        self.binding.get_mut().is_relied_on = true;
        self.watched.extend(reads.keys().map(Bytes::copy_from_slice));
        self.commands_read += reads.steps.len();
        Ok(Answer { frames: answer.frames.without_first(watching.len()), ..answer })
    }

    /// An error of kind `Conflict` means that nothing ran, and that the watch is gone.
    pub(super) async fn commit(
        self,
        handle: &Handle,
        writes: &Plan,
        contested: &[Bytes],
    ) -> Result<Answer> {
        self.check_slot(handle, writes)?;
        let turn = self.binding.lock().turn.as_mut().map(|turn| turn.note_writes(contested));
        let lane = Committing { binding: &self.binding, handle };
        let is_cluster = handle.core.topology.table().is_cluster();
        let anchored = if is_cluster { anchor::add(writes, &self.watched)? } else { None };
        let answer = match &anchored {
            Some(plan) => anchor::remove(&run(handle, plan, &lane, handle.deadline()).await?),
            None => run(handle, writes, &lane, handle.deadline()).await?,
        };
        if answer.ends_in_nil() {
            self.turns.note_conflict(self.site, contested, turn.as_ref(), self.began.elapsed());
        } else if let Some(key) = turn {
            self.turns.note_success(&key);
        }
        Ok(answer)
    }

    fn check_slot(&self, handle: &Handle, plan: &Plan) -> Result<()> {
        let earlier = self.watched.iter().take(1).map(|key| &key[..]);
        handle.core.topology.table().common_slot(earlier.chain(plan.keys())).map(drop)
    }
}

impl Binding {
    fn lose_connection(&mut self) {
        self.is_broken |= self.is_relied_on;
        self.connection = None;
    }
}

struct Reading<'a>(&'a Mutex<Binding>);

#[async_trait]
impl Lane for Reading<'_> {
    async fn send(&self, node: &Arc<Node>, part: Part<'_>, deadline: Instant) -> Result<Answer> {
        let is_bound =
            self.0.lock().connection.as_ref().is_some_and(|leased| Arc::ptr_eq(&leased.node, node));
        if !is_bound {
            self.0.lock().lose_connection();
            let lease =
                within(deadline, "a connection of the watch_pool", node.watch_pool.lease()).await?;
            self.0.lock().connection =
                Some(Leased { lease: Some(lease), node: Arc::clone(node), asking: false });
        }
        let pending = self.0.lock().connection.as_mut().and_then(|leased| {
            leased.asking = part.is_asking();
            leased.send(part.request(deadline))
        });
        let outcome = pending.ok_or_else(Error::closed)?.await;
        if outcome.is_err() {
            self.0.lock().lose_connection();
        }
        outcome
    }
}

/// Sends once. Whatever makes the request loop try again means that nothing ran, and that the watch
/// is gone.
struct Committing<'a> {
    binding: &'a Mutex<Binding>,
    handle: &'a Handle,
}

#[async_trait]
impl Lane for Committing<'_> {
    async fn send(&self, node: &Arc<Node>, part: Part<'_>, deadline: Instant) -> Result<Answer> {
        let start_over = || Error::new(ErrorKind::Conflict, "the commit was not run");
        let (pending, kept) = {
            let mut binding = self.binding.lock();
            let connection = binding.connection.take().filter(|_| !binding.is_broken);
            let mut leased = connection
                .filter(|leased| leased.asking || Arc::ptr_eq(&leased.node, node))
                .ok_or_else(start_over)?;
            let mut request = part.request(deadline);
            if leased.asking && !part.is_asking() {
                request = Part::asking_first(request);
            }
            let pending = leased.send(request).ok_or_else(start_over)?;
            let kept = match binding.turn.as_mut().filter(|_| !leased.asking) {
                Some(turn) => turn.hand_on_early(leased),
                None => Some(leased),
            };
            (pending, kept)
        };
        let mut answer = InFlight::new(pending, part.writes(), &self.handle.core.abandoned).await?;
        if let Some(mut leased) = kept {
            if leased.asking && !part.is_asking() {
                let asking = frames(&answer.frames).next().map_or(0, <[u8]>::len);
                answer.frames = answer.frames.without_first(asking);
            }
            // After an error it is not certain that EXEC cleared the watch.
            leased.lease.iter_mut().filter(|_| !answer.has_errors).for_each(Lease::confirm_clean);
        }
        Ok(answer)
    }
}
