//! The request loop.

use super::{
    abandoned::InFlight,
    blocking::Pooled,
    catalog::Flags,
    handle::Handle,
    part::{Item, Part},
    plan::Plan,
    progress::{Progress, Verdict},
    put_back::Pops,
    refusal::Refusal,
    route::{Aim, Route},
    spread::Spread,
    traced,
};
use crate::{
    connection::{Answer, Backoff, after},
    error::{Error, Result},
    node::Node,
    task::join_all,
    telemetry::CallSpan,
    topology::{Kind, endpoint},
};
use async_trait::async_trait;
use futures::{FutureExt, future::BoxFuture};
use std::sync::Arc;
use tokio::time::{Instant, sleep_until, timeout_at};
use tracing::Instrument;

/// How many redirects in a row are followed without a pause. Nodes that disagree send a call in circles.
const FREE_HOPS: usize = 3;

/// Which of a server's connections a request travels on.
#[async_trait]
pub(crate) trait Lane: Sync {
    /// Makes one attempt, and ends by the deadline. An error of kind `Connection` may lead to another;
    /// its `may_have_run` must say whether anything was written.
    async fn send(&self, node: &Arc<Node>, part: Part<'_>, deadline: Instant) -> Result<Answer>;
}

/// The connection that most calls share.
#[async_trait]
impl Lane for Handle {
    async fn send(&self, node: &Arc<Node>, part: Part<'_>, deadline: Instant) -> Result<Answer> {
        InFlight::new(node.shared.send(part.request(deadline)), part.writes(), &self.core.abandoned)
            .await
    }
}

/// Runs a plan on the servers and connections that suit it. `first` is the deadline and outcome of an
/// attempt that the caller has already made, with the whole plan on one shared connection.
pub(crate) async fn execute<'a>(
    handle: &'a Handle,
    plan: &Arc<Plan>,
    first: Option<(Instant, Result<Answer>)>,
) -> Result<(Answer, Option<Pops<'a>>)> {
    let (hold, route) = (handle.core.work.hold(), &handle.route);
    let wait_end = after(Instant::now(), plan.wait());
    let (deadline, first) = first.unzip();
    let deadline = deadline.unwrap_or_else(|| after(wait_end, handle.timeout));
    let pops = Pops::of(handle, plan, &hold)?;
    let pooled = Pooled { handle, pops: pops.as_ref(), hold: &hold, wait_end };
    let lane: &dyn Lane = match &pops {
        _ if handle.dedicated || plan.flags.contains(Flags::BLOCKS) => &pooled,
        Some(pops) => pops,
        None => handle,
    };
    let call = Call { handle, route, lane, deadline };
    let answer = match first {
        Some(_) => call.persist(plan, first).await?,
        None => call.run(plan).await?,
    };
    Ok((answer, pops))
}

/// Sends a plan until each step has its result, and returns one frame for each. It goes to the
/// primaries, whichever view `handle` is.
pub(crate) async fn run(
    handle: &Handle,
    plan: &Plan,
    lane: &dyn Lane,
    deadline: Instant,
) -> Result<Answer> {
    Call { handle, route: &Route::Primaries, lane, deadline }.run(plan).await
}

struct Call<'a> {
    handle: &'a Handle,
    route: &'a Route,
    lane: &'a dyn Lane,
    deadline: Instant,
}

impl Call<'_> {
    /// Most plans are for one server and succeed at once, which needs none of the loop's books.
    async fn run(&self, plan: &Plan) -> Result<Answer> {
        let node = {
            let table = self.handle.core.topology.table();
            self.route.sole_node(&table, plan.flags, plan.keys()).cloned()
        };
        let Some(node) = node else { return self.persist(plan, None).await };
        let items = Item::all_of(plan);
        match self.lane.send(&node, Part { plan, items: &items }, self.deadline).await {
            Ok(answer) if !answer.has_errors => Ok(answer),
            first => self.persist(plan, Some(first)).await,
        }
    }

    fn persist<'a>(
        &'a self,
        plan: &'a Plan,
        first: Option<Result<Answer>>,
    ) -> BoxFuture<'a, Result<Answer>> {
        Box::pin(async move {
            let span = CallSpan::open(|| traced::operation(plan, self.handle.core.config.database));
            let outcome = self.lay_out(plan, first, &span).instrument(span.0.clone()).await;
            if span.is_on() {
                traced::failure(plan, &outcome).iter().for_each(|error| span.failed(error));
            }
            outcome
        })
    }

    /// Lays the plan out by slot if this is a Cluster, and again if it turns out to be one.
    async fn lay_out(
        &self,
        plan: &Plan,
        mut first: Option<Result<Answer>>,
        span: &CallSpan,
    ) -> Result<Answer> {
        let topology = &self.handle.core.topology;
        let kind = topology.table().kind;
        let is_unsure = kind == Kind::Presumed
            || (kind == Kind::Unknown && self.handle.core.config.minimal_handshake);
        if (is_unsure && plan.flags.contains(Flags::EVERYWHERE))
            || (kind == Kind::Unknown && self.route.is_pinned())
        {
            Box::pin(topology.settle(self.deadline)).await?;
        }
        loop {
            let spread;
            let (progress, by_slot) = {
                let table = topology.table();
                // A first attempt at mixed slots was made before this was known to be a Cluster.
                let by_slot = table.is_cluster()
                    && !self.route.is_pinned()
                    && (first.is_none() || table.one_slot(plan.keys()).is_ok());
                spread = if by_slot { Spread::of(plan, &table)? } else { None };
                let plan = spread.as_ref().map_or(plan, |spread| &spread.plan);
                let progress = Progress::new(plan, |steps| match &spread {
                    _ if !by_slot => Ok(None),
                    Some(spread)
                        if plan.flags_of(steps.clone()).contains(Flags::EVERYWHERE)
                            && steps.len() == 1 =>
                    {
                        Ok(spread.slots.get(&steps.start).copied())
                    }
                    _ => table.common_slot(plan.keys_of(steps)),
                })?;
                (progress, by_slot)
            };
            match (self.rounds(progress, first.take(), by_slot, span).await?, &spread) {
                (Some(answer), Some(spread)) => return Ok(spread.gather(&answer)),
                (Some(answer), None) => return Ok(answer),
                (None, _) => {}
            }
        }
    }

    /// `None` if nothing has changed anything, and the plan must be laid out by slot.
    async fn rounds(
        &self,
        mut progress: Progress<'_>,
        mut first: Option<Result<Answer>>,
        by_slot: bool,
        span: &CallSpan,
    ) -> Result<Option<Answer>> {
        let Self { handle, route, lane, deadline } = *self;
        let (topology, plan) = (&handle.core.topology, progress.plan);
        let (mut backoff, mut hops) = (Backoff::for_server(), 0);
        loop {
            let shares = {
                let table = topology.table();
                let aim = match route.aim(&table, plan.flags) {
                    // The server of an attempt that has been made may have gone since.
                    Err(_) if first.is_some() => Aim::Primaries,
                    aim => aim.map_err(|error| progress.fail(error))?,
                };
                progress.shares(&table, aim, first.is_some())
            };
            if let [only] = &shares[..] {
                span.sending_to(&only.node.address);
            }
            let outcomes = match first.take() {
                Some(outcome) => vec![outcome],
                None => {
                    let sends =
                        shares.iter().map(|it| lane.send(&it.node, it.part(plan), deadline));
                    join_all(sends.collect()).await
                }
            };
            let (mut failure, can_split) = (None, !by_slot && progress.is_untouched());
            for (share, outcome) in shares.iter().zip(outcomes) {
                match outcome {
                    Ok(answer) if !answer.has_errors && share.part(plan).is_the_plan() => {
                        return Ok(Some(answer));
                    }
                    Ok(answer) => {
                        progress.absorb(share, answer, |it| self.judge(it, &share.node, can_split));
                    }
                    Err(error) => failure = failure.or(progress.absorb_failure(share, error).err()),
                }
            }
            match failure.map_or_else(|| progress.keep_order(), Err) {
                Ok(true) => {}
                Ok(false) => return Ok(Some(progress.into_answer())),
                Err(error) => return Err(progress.fail(error)),
            }
            hops = if progress.has_advanced { 0 } else { hops + 1 };
            if progress.must_pause || hops > FREE_HOPS {
                let pause = backoff.next_pause();
                if !pause.is_zero() {
                    sleep_until(deadline.min(Instant::now() + pause)).await;
                }
            }
            if Instant::now() >= deadline {
                return Err(progress.fail(Error::timeout("the server to take the call", None)));
            }
            handle.core.telemetry().retrying();
            let is_misplaced = !by_slot && !route.is_pinned() && topology.table().is_cluster();
            if is_misplaced && progress.is_untouched() {
                return Ok(None);
            }
        }
    }

    /// Decides on a refusal by `node`, and passes on what it says about the deployment.
    fn judge(&self, refusal: Refusal<'_>, node: &Node, can_split: bool) -> Verdict {
        let topology = &self.handle.core.topology;
        let kind = topology.table().kind;
        let retry = Verdict::Retry { is_migrating: refusal == Refusal::HalfMigrated };
        match refusal {
            Refusal::NoScript => Verdict::SendBody,
            Refusal::HalfMigrated => retry,
            Refusal::NotNow => {
                topology.refresh_eventually();
                retry
            }
            _ if self.route.is_pinned() => Verdict::Final,
            // The server is asked, rather than taken at its word, which a script could forge.
            _ if kind == Kind::Presumed => {
                topology.suspect_cluster();
                retry
            }
            _ if kind != Kind::Cluster => Verdict::Final,
            Refusal::Moved { slot, endpoint: to } => {
                let Some(to) = endpoint(to, &node.address) else { return Verdict::Final };
                topology.moved(slot, &to);
                Verdict::Follow(slot)
            }
            Refusal::Ask { endpoint: to } => endpoint(to, &node.address)
                .map_or(Verdict::Final, |to| Verdict::AskAt(topology.importer(&to))),
            // It was sent before this was known to be a Cluster.
            Refusal::CrossSlot if can_split => retry,
            Refusal::CrossSlot => Verdict::Final,
        }
    }
}

/// Puts a deadline on a step that sends nothing of the caller's.
pub(crate) fn within<T>(
    deadline: Instant,
    waiting_for: &'static str,
    step: impl Future<Output = Result<T>>,
) -> impl Future<Output = Result<T>> {
    // As an async function, it would have room for `step` twice.
    timeout_at(deadline, step)
        .map(move |outcome| outcome.unwrap_or_else(|_| Err(Error::timeout(waiting_for, None))))
}
