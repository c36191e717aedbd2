//! The request loop.

use super::{
    abandoned::InFlight,
    blocking::Pooled,
    catalog::Flags,
    handle::Handle,
    part::Part,
    plan::Plan,
    progress::{Progress, Verdict},
    put_back::Pops,
    refusal::Refusal,
};
use crate::{
    connection::{Answer, Backoff, after},
    error::{Error, Result},
    node::Node,
};
use futures::future::join_all;
use std::sync::Arc;
use tokio::time::{Instant, sleep_until, timeout_at};

/// Which of a server's connections a request travels on.
pub(crate) trait Lane: Sync {
    /// Makes one attempt, and ends by the deadline. An error of kind `Connection` may lead to another;
    /// its `may_have_run` must say whether anything was written.
    fn send(
        &self,
        node: &Arc<Node>,
        part: Part<'_>,
        deadline: Instant,
    ) -> impl Future<Output = Result<Answer>> + Send;
}

/// The connection that most calls share.
impl Lane for Handle {
    async fn send(&self, node: &Arc<Node>, part: Part<'_>, deadline: Instant) -> Result<Answer> {
        InFlight::new(node.shared.send(part.request(deadline)), part.writes(), &self.core.abandoned)
            .await
    }
}

/// Runs a plan on the connections that suit it. `first` is the deadline and outcome of an attempt that
/// the caller has already made, with the whole plan on the shared connection.
pub(crate) async fn execute(
    handle: &Handle,
    plan: &Plan,
    first: Option<(Instant, Result<Answer>)>,
) -> Result<Answer> {
    let hold = handle.core.work.hold();
    if let Some((deadline, outcome)) = first {
        return resume(handle, plan, handle, deadline, Some(outcome)).await;
    }
    let deadline = after(Instant::now(), handle.timeout.saturating_add(plan.wait()));
    let pops = Pops::of(handle, plan, &hold)?;
    let answer = match &pops {
        _ if handle.dedicated || plan.flags.contains(Flags::BLOCKS) => {
            run(handle, plan, &Pooled { handle, pops: pops.as_ref(), hold: &hold }, deadline)
                .await?
        }
        Some(pops) => run(handle, plan, pops, deadline).await?,
        None => run(handle, plan, handle, deadline).await?,
    };
    pops.into_iter().for_each(Pops::delivered);
    Ok(answer)
}

/// Sends a plan until each step has its result, and returns one frame for each.
pub(crate) async fn run(
    handle: &Handle,
    plan: &Plan,
    lane: &impl Lane,
    deadline: Instant,
) -> Result<Answer> {
    resume(handle, plan, lane, deadline, None).await
}

async fn resume(
    handle: &Handle,
    plan: &Plan,
    lane: &impl Lane,
    deadline: Instant,
    mut first: Option<Result<Answer>>,
) -> Result<Answer> {
    let topology = &handle.core.topology;
    let mut progress = Progress::new(plan, &topology.table())?;
    let mut backoff = Backoff::for_server();
    loop {
        let shares = progress.shares(&topology.table(), first.is_some());
        let outcomes = match (first.take(), &shares[..]) {
            (Some(outcome), _) => vec![outcome],
            (None, [only]) => vec![lane.send(&only.node, only.part(plan), deadline).await],
            (None, _) => {
                join_all(
                    shares.iter().map(|share| lane.send(&share.node, share.part(plan), deadline)),
                )
                .await
            }
        };
        let mut failure = None;
        for (share, outcome) in shares.iter().zip(outcomes) {
            match outcome {
                Ok(answer) if !answer.has_errors && share.part(plan).is_the_plan() => {
                    return Ok(answer);
                }
                Ok(answer) => progress.absorb(share, answer, |refusal| match refusal {
                    Refusal::NoScript | Refusal::NotNow => Verdict::Retry,
                    Refusal::Moved { .. } | Refusal::Ask { .. } => Verdict::Final,
                }),
                Err(error) => failure = failure.or(progress.absorb_failure(share, error).err()),
            }
        }
        match failure.map_or_else(|| progress.keep_order(), Err) {
            Ok(true) => {}
            Ok(false) => return Ok(progress.into_answer()),
            Err(error) => return Err(progress.fail(error)),
        }
        let pause = backoff.next_pause();
        if !pause.is_zero() {
            sleep_until(deadline.min(Instant::now() + pause)).await;
        }
        if Instant::now() >= deadline {
            return Err(progress.fail(Error::timeout("the server to take the call", None)));
        }
    }
}

/// Puts a deadline on a step that sends nothing of the caller's.
pub(crate) async fn within<T>(
    deadline: Instant,
    waiting_for: &'static str,
    step: impl Future<Output = Result<T>>,
) -> Result<T> {
    timeout_at(deadline, step).await.unwrap_or_else(|_| Err(Error::timeout(waiting_for, None)))
}
