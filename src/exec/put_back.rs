//! Returns popped elements that never reached their caller, to the end they came from.

use super::{
    abandoned::{InFlight, Ticket},
    blocking::LONGEST_SLICE,
    catalog::{self, Flags, spec},
    command::Command,
    handle::{Core, Handle},
    part::Part,
    plan::{Plan, PlanBuilder, Step},
    run::{Lane, run},
};
use crate::{
    connection::{Answer, Hold, Request},
    error::{Error, Result},
    node::{Lease, Node},
    resp::{Buffer, Cursor, Reply, Token, arguments, error_line, frames},
    task::Runtime,
    telemetry::Discreet,
};
use async_trait::async_trait;
use parking_lot::Mutex;
use smallvec::SmallVec;
use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};
use tokio::time::Instant;

/// How many elements one command puts back.
const CHUNK: usize = 1000;

/// Follows the pops of one call. Unless they are delivered, they are undone.
pub(crate) struct Pops<'a> {
    handle: &'a Handle,
    debt: Arc<Debt>,
    plan: Arc<Plan>,
    delivered: bool,
}

/// Pays when the last holder lets go, which is when the last reply is in.
struct Debt {
    core: Arc<Core>,
    runtime: Runtime,
    hold: Hold,
    /// Each pop's command and answer, oldest first.
    taken: Mutex<SmallVec<(Buffer, Buffer), 1>>,
    ticket: Mutex<Option<Ticket>>,
}

impl<'a> Pops<'a> {
    pub(super) fn of(handle: &'a Handle, plan: &Arc<Plan>, hold: &Hold) -> Result<Option<Self>> {
        if covered(plan).next().is_none() {
            return Ok(None);
        }
        Ok(Some(Self::new(handle, Arc::clone(plan), hold.clone(), Runtime::current()?)))
    }

    fn new(handle: &'a Handle, plan: Arc<Plan>, hold: Hold, runtime: Runtime) -> Self {
        let (core, taken, ticket) = (Arc::clone(&handle.core), Mutex::default(), Mutex::default());
        let debt = Arc::new(Debt { core, runtime, hold, taken, ticket });
        Self { handle, debt, plan, delivered: false }
    }

    /// Tells pops from the same place apart from others.
    fn label(&self) -> u64 {
        let (plan, mut label) = (&self.plan, DefaultHasher::new());
        let name = covered(plan).next().and_then(|(step, _)| arguments(plan.wire_of(step)).next());
        name.into_iter().chain(plan.keys()).for_each(|word| word.hash(&mut label));
        label.finish()
    }

    /// Tells them what the caller gets. An element that does not convert counts as delivered, or it
    /// would block its queue for ever; one that is lost to a neighbour's error does not.
    pub(crate) fn deliver(mut self, error: Option<&Error>) {
        let indexes = || covered(&self.plan).map(|(_, step)| step.index as usize);
        self.delivered = error.and_then(Error::index).is_none_or(|index| indexes().eq([index]));
    }

    /// A worker that pops inside `select!` would otherwise compete with its own cancelled pop, and
    /// see elements out of order. The wait costs nothing: an element ends that pop at once.
    pub(super) async fn wait_for_abandoned(&self, deadline: Instant) {
        let abandoned = &self.handle.core.abandoned;
        if abandoned.has_pops() {
            let limit = deadline.min(Instant::now() + LONGEST_SLICE * 2);
            Box::pin(abandoned.wait_for_pops(self.label(), limit)).await;
        }
    }

    pub(super) async fn send_on(
        &self,
        mut lease: Lease,
        pop: Part<'_>,
        request: Request,
    ) -> Result<(Answer, Lease)> {
        let sent = InFlight::new(lease.send(request), true, &self.handle.core.abandoned);
        let mut popping =
            Popping { sent, command: pop.last_command(), debt: &self.debt, lease: Some(lease) };
        // A connection that has failed gives up its seat at once. Its reply is still read.
        let answer = popping.finish().await.inspect_err(|_| popping.lease = None)?;
        let mut lease = popping.lease.take().ok_or_else(Error::closed)?;
        lease.confirm_clean();
        Ok((answer, lease))
    }
}

/// All that the first attempt at a lone pop keeps of [`Pops`], which it needs only if it is given up.
pub(crate) struct Pledge<'a> {
    handle: &'a Handle,
    command: Command,
    runtime: Runtime,
}

impl<'a> Pledge<'a> {
    pub(crate) fn new(handle: &'a Handle, command: &Command) -> Result<Self> {
        Ok(Self { handle, command: command.clone(), runtime: Runtime::current()? })
    }

    /// Puts back whatever `sent` takes.
    #[cold]
    pub(crate) fn redeem(mut self, sent: &mut InFlight<'_>, hold: &Hold) {
        let plan = Arc::new(Plan::lone(&mut self.command));
        let pops = Pops::new(self.handle, plan, hold.clone(), self.runtime);
        pops.debt.follow(sent, pops.plan.wire_of(0), &mut None);
    }
}

/// Blocking pops, and others when they are alone. In a batch those are writes like any other: undoing
/// one would break up what its neighbours did.
fn covered(plan: &Plan) -> impl Iterator<Item = (usize, &Step)> {
    let wanted = if plan.steps.len() == 1 { Flags::POPS } else { Flags::POPS | Flags::BLOCKS };
    plan.steps.iter().enumerate().filter(move |(_, step)| step.flags.contains(wanted))
}

/// The shared connection, for a pop that does not block.
#[async_trait]
impl Lane for Pops<'_> {
    async fn send(&self, node: &Arc<Node>, part: Part<'_>, deadline: Instant) -> Result<Answer> {
        let sent = InFlight::new(
            node.shared.send(part.request(deadline)),
            true,
            &self.handle.core.abandoned,
        );
        Popping { sent, command: part.last_command(), debt: &self.debt, lease: None }.finish().await
    }
}

impl Drop for Pops<'_> {
    fn drop(&mut self) {
        if self.delivered {
            self.debt.taken.lock().clear();
        } else {
            *self.debt.ticket.lock() = Some(self.handle.core.abandoned.begin(Some(self.label())));
        }
    }
}

/// One pop in flight. If it is dropped or times out, its reply is still read.
struct Popping<'a> {
    sent: InFlight<'a>,
    command: &'a [u8],
    debt: &'a Arc<Debt>,
    lease: Option<Lease>,
}

impl Popping<'_> {
    async fn finish(&mut self) -> Result<Answer> {
        let mut answer = (&mut self.sent).await?;
        self.debt.note(self.command, Answer { frames: answer.frames.share(), ..answer });
        Ok(answer)
    }
}

impl Drop for Popping<'_> {
    fn drop(&mut self) {
        self.debt.follow(&mut self.sent, self.command, &mut self.lease);
    }
}

impl Debt {
    /// Unless `sent` is settled, takes it and its connection over.
    fn follow(
        self: &Arc<Self>,
        sent: &mut InFlight<'_>,
        command: &[u8],
        lease: &mut Option<Lease>,
    ) {
        sent.abandon(|| {
            let (command, debt, lease) = (command.to_vec(), Arc::clone(self), lease.take());
            Some(Box::new(move |outcome| {
                if let Ok(answer) = outcome {
                    debt.note(&command, Answer { frames: answer.frames.clone(), ..*answer });
                }
                let is_clean = outcome.as_ref().err().is_none_or(|error| !error.may_have_run());
                lease.into_iter().filter(|_| is_clean).for_each(|mut lease| lease.confirm_clean());
            }))
        });
    }

    fn note(&self, command: &[u8], answer: Answer) {
        if !answer.ends_in_nil() {
            self.taken.lock().push((Buffer::copy_of(command), answer.frames));
        }
    }
}

impl Drop for Debt {
    fn drop(&mut self) {
        if self.taken.get_mut().is_empty() {
            return;
        }
        let mut plan = PlanBuilder::default();
        for (command, answer) in self.taken.get_mut().drain(..).rev() {
            undo(&command, frames(&answer).last().unwrap_or_default(), &mut plan);
        }
        let Some(plan) = plan.build().ok().filter(|plan| !plan.steps.is_empty()) else { return };
        let handle = Handle::default_view(Arc::clone(&self.core));
        let outstanding = (self.hold.clone(), self.ticket.get_mut().take());
        self.runtime.spawn(async move {
            if let Err(cause) = put_back(&handle, &plan).await {
                let cause = Discreet(&cause);
                tracing::warn!(%cause, "could not put back what a cancelled pop took");
            }
            drop(outstanding);
        });
    }
}

async fn put_back(handle: &Handle, plan: &Plan) -> Result<()> {
    let answer = run(handle, plan, handle, handle.deadline()).await?;
    let (mut forced, mut failure) = (PlanBuilder::default(), Ok(()));
    for (step, line) in frames(&answer.frames).map(error_line).enumerate() {
        match line {
            Some(line) if line.starts_with(b"OOM ") => {
                let mut words: Vec<_> = arguments(plan.wire_of(step)).collect();
                let key: Vec<_> = plan.keys_of(step..step + 1).collect();
                words.splice(1..words.len().min(2), []);
                let mut eval = Command::new(spec!("EVAL"));
                forced.push(eval.arg(include_str!("force_back.lua")).counted_keys(key).arg(words));
            }
            Some(line) => failure = Err(Error::from_server(line)),
            None => {}
        }
    }
    let forced = forced.build()?;
    if !forced.steps.is_empty() {
        run(handle, &forced, handle, handle.deadline()).await?.parse::<()>()?;
    }
    failure
}

/// Adds the commands that reverse a pop.
fn undo(pop: &[u8], reply: &[u8], plan: &mut PlanBuilder) -> Option<()> {
    let mut cursor = Cursor::new(reply);
    let mut strings = Vec::new();
    flatten(cursor.reply().ok()?, &mut strings).ok()?;
    let argument = |position: usize| arguments(pop).nth(position);
    let upper = |position: usize| argument(position).map(<[u8]>::to_ascii_uppercase);
    let name = catalog::name_of(pop);
    let (key, elements) = match &name[..] {
        b"LPOP" | b"RPOP" | b"ZPOPMIN" | b"ZPOPMAX" | b"BLMOVE" | b"BRPOPLPUSH" => {
            (argument(1)?, &strings[..])
        }
        _ => strings.split_first().map(|(key, elements)| (&key[..], elements))?,
    };
    let end_after_keys = |count_at: usize| {
        let count: usize = std::str::from_utf8(argument(count_at)?).ok()?.parse().ok()?;
        upper(count_at.checked_add(count)? + 1)
    };
    let from_left = match &name[..] {
        b"BLMOVE" | b"BRPOPLPUSH" => {
            let ends = if &name[..] == b"BLMOVE" {
                (upper(3)?, upper(4)?)
            } else {
                (b"RIGHT".into(), b"LEFT".into())
            };
            let mut eval = Command::new(spec!("EVAL"));
            eval.arg(include_str!("move_back.lua"))
                .counted_keys((key, argument(2)?))
                .arg((elements.first()?, ends));
            plan.push(&mut eval);
            return Some(());
        }
        b"LPOP" | b"BLPOP" => true,
        b"RPOP" | b"BRPOP" => false,
        b"LMPOP" => end_after_keys(1)? == b"LEFT",
        b"BLMPOP" => end_after_keys(2)? == b"LEFT",
        b"ZPOPMIN" | b"ZPOPMAX" | b"ZMPOP" | b"BZPOPMIN" | b"BZPOPMAX" | b"BZMPOP" => {
            for pairs in elements.chunks(CHUNK) {
                // A member that has been added again keeps its newer score.
                let mut zadd = Command::new(spec!("ZADD"));
                zadd.key(key).arg("NX").arg(pairs.iter().rev().collect::<Vec<_>>());
                plan.push(&mut zadd);
            }
            return Some(());
        }
        _ => return None,
    };
    for chunk in elements.rchunks(CHUNK) {
        let mut push = Command::new(if from_left { spec!("LPUSH") } else { spec!("RPUSH") });
        plan.push(push.key(key).arg(chunk.iter().rev().collect::<Vec<_>>()));
    }
    Some(())
}

/// Pops nest their replies in many ways, but the strings always come in the same order.
fn flatten(reply: Reply<'_>, strings: &mut Vec<Vec<u8>>) -> Result<()> {
    match reply.token() {
        Token::Nil => {}
        Token::Array(len) => {
            let mut items = reply.items()?;
            (0..len).try_for_each(|_| flatten(items.next_reply()?, strings))?;
        }
        _ => strings.push(reply.parse()?),
    }
    Ok(())
}
