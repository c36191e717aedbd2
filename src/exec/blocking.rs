//! Calls that need a connection to themselves.

use super::{
    abandoned::InFlight,
    catalog::{self, Flags},
    handle::Handle,
    part::Part,
    put_back::Pops,
    run::{Lane, within},
};
use crate::{
    connection::{Answer, Hold, after},
    error::{Error, Result},
    node::{Lease, Node},
    resp::Buffer,
};
use async_trait::async_trait;
use futures::future::poll_immediate;
use std::{pin::pin, sync::Arc, time::Duration};
use tokio::time::Instant;

// A pop that is cancelled stays armed until its slice ends, because closing its socket could lose an
// element. Slices grow, so that this is never much longer than the pop had already waited.
const FIRST_SLICE: Duration = Duration::from_millis(100);
pub(super) const LONGEST_SLICE: Duration = Duration::from_secs(1);

/// A wait that is longer than this is left as the caller gave it.
const ENDLESS: Duration = Duration::from_hours(365 * 24);

pub(super) struct Pooled<'a> {
    pub(super) handle: &'a Handle,
    pub(super) pops: Option<&'a Pops<'a>>,
    pub(super) hold: &'a Hold,
    /// When the plan's blocking commands have had their wait, however often they start over.
    pub(super) wait_end: Instant,
}

#[async_trait]
impl Lane for Pooled<'_> {
    async fn send(&self, node: &Arc<Node>, part: Part<'_>, deadline: Instant) -> Result<Answer> {
        let mut visit =
            Visit { lane: self, node, deadline, lease: None, is_lone: part.plan.steps.len() == 1 };
        let mut gathered: Option<Answer> = None;
        for segment in part.split_at_pops() {
            let outcome = match self.pops {
                Some(pops)
                    if visit.is_lone || segment.flags().contains(Flags::POPS | Flags::BLOCKS) =>
                {
                    visit.pop(segment, pops).await
                }
                _ => visit.exchange(segment).await,
            };
            let answer = outcome.map_err(|error| error.or_may_have_run(gathered.is_some()))?;
            gathered = Some(match gathered {
                Some(earlier) => joined(earlier, &answer),
                None => answer,
            });
        }
        gathered.ok_or_else(|| Error::usage("there is nothing to send"))
    }
}

/// One part's stay at one server.
struct Visit<'a> {
    lane: &'a Pooled<'a>,
    node: &'a Node,
    deadline: Instant,
    lease: Option<Lease>,
    is_lone: bool,
}

impl Visit<'_> {
    async fn take_lease(&mut self, part: Part<'_>) -> Result<Lease> {
        if let Some(lease) = self.lease.take() {
            return Ok(lease);
        }
        let blocks = part.flags().contains(Flags::BLOCKS);
        if blocks && self.lane.hold.is_stopping() {
            return Err(Error::closed());
        }
        let mut leasing = pin!(self.node.blocking_pool.lease());
        // An idle connection needs neither a timer nor a watch on `close`.
        if let Some(lease) = poll_immediate(&mut leasing).await {
            return lease;
        }
        let leased = within(self.deadline, "a connection of the blocking_pool", leasing);
        let mut hold = self.lane.hold.clone();
        tokio::select! {
            biased;
            () = hold.stopping(), if blocks => Err(Error::closed()),
            lease = leased => lease,
        }
    }

    async fn exchange(&mut self, part: Part<'_>) -> Result<Answer> {
        let mut held = Held {
            lease: Some(self.take_lease(part).await?),
            blocks: part.flags().contains(Flags::BLOCKS),
        };
        let Some(lease) = &mut held.lease else { return Err(Error::closed()) };
        let request = match self.lane.wait_end.saturating_duration_since(Instant::now()) {
            left if held.blocks && left < ENDLESS => part.encode(self.deadline, Some(left)),
            _ => part.request(self.deadline),
        };
        let sent =
            InFlight::new(lease.send(request), part.writes(), &self.lane.handle.core.abandoned);
        let mut hold = self.lane.hold.clone();
        let answer = tokio::select! {
            biased;
            answer = sent => answer?,
            () = self.node.retired(), if held.blocks && !part.writes() => {
                return Err(self.node.dialer.retirement().with_may_have_run(true));
            }
            () = hold.stopping(), if held.blocks => return Err(Error::closed().with_may_have_run(true)),
        };
        lease.confirm_clean();
        self.lease = held.lease.take();
        Ok(answer)
    }

    async fn pop(&mut self, pop: Part<'_>, pops: &Pops<'_>) -> Result<Answer> {
        let Handle { core, timeout, .. } = self.lane.handle;
        let wait = pop
            .flags()
            .contains(Flags::BLOCKS)
            .then(|| catalog::wait_of(pop.last_command()))
            .flatten();
        let end = wait.map(|wait| after(Instant::now(), wait.duration).min(self.lane.wait_end));
        pops.wait_for_abandoned(self.deadline).await;
        let mut slice = FIRST_SLICE;
        loop {
            let lease = self.take_lease(pop).await?;
            if self.lane.hold.is_stopping() && slice > FIRST_SLICE {
                return Err(Error::closed());
            }
            let now = Instant::now();
            let wait = end.map(|end| slice.min(end.saturating_duration_since(now)));
            let overdue = after(now, slice.saturating_add(core.config.timeout.max(*timeout)));
            let (answer, lease) =
                pops.send_on(lease, pop, pop.encode(overdue.min(self.deadline), wait)).await?;

            // Giving the connection back lets more workers than the pool has take turns.
            self.lease = (!self.is_lone).then_some(lease);
            if !answer.ends_in_nil() || end.is_none_or(|end| Instant::now() >= end) {
                return Ok(answer);
            }
            slice = (slice * 2).min(LONGEST_SLICE);
        }
    }
}

/// Cuts the connection of a call that is given up while it blocks, which frees the server's side too.
struct Held {
    lease: Option<Lease>,
    blocks: bool,
}

impl Drop for Held {
    fn drop(&mut self) {
        self.lease.iter().filter(|_| self.blocks).for_each(Lease::abort);
    }
}

fn joined(earlier: Answer, later: &Answer) -> Answer {
    let mut frames = match earlier.frames {
        Buffer::Heap(frames) => frames,
        other => other.to_vec(),
    };
    frames.extend_from_slice(&later.frames);
    Answer { frames: Buffer::Heap(frames), has_errors: earlier.has_errors || later.has_errors }
}
