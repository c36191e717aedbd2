//! What a `Cmd` sends, and how far that has got.

use super::decode::{Decoder, Settled};
use crate::{
    connection::{Answer, Deadline, Hold, Request},
    error::{Error, Result},
    exec::{Command, Flags, Handle, InFlight, Local, Plan, Pledge, Pops, execute, expectation},
    resp::{Buffer, INLINE},
};
use futures::{FutureExt, future::BoxFuture};
use std::{
    sync::Arc,
    task::{Context, Poll, Waker, ready},
};
use sync_wrapper::SyncWrapper;
use tokio::time::Instant;

#[derive(Clone)]
pub(super) enum Body {
    One(Command),
    Many(Arc<Plan>),
}

pub(super) type Executed<'a> = (Answer, Option<Pops<'a>>);

pub(super) enum State<'a> {
    Unsent,
    Sent(FirstAttempt<'a>),
    Looping(SyncWrapper<BoxFuture<'a, Result<Executed<'a>>>>),
    Done,
}

/// Made without the request loop, which most calls never need.
pub(super) struct FirstAttempt<'a> {
    pub(super) sent: InFlight<'a>,
    sequel: Option<Box<Sequel<'a>>>,
}

/// For a call that may well have more to send, and so keeps `close` waiting: a script, or a pop.
struct Sequel<'a> {
    hold: Hold,
    pop: Option<Pledge<'a>>,
}

impl<'a> Sequel<'a> {
    fn of(handle: &'a Handle, body: &Body) -> Result<Box<Self>> {
        let pop = match body {
            Body::One(pop) if pop.flags.contains(Flags::POPS) => Some(Pledge::new(handle, pop)?),
            _ => None,
        };
        Ok(Box::new(Self { hold: handle.core.work.hold(), pop }))
    }
}

impl Drop for FirstAttempt<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(sequel) = self.sequel.as_mut().filter(|_| !self.sent.is_settled())
            && let Some(pledge) = sequel.pop.take()
        {
            pledge.redeem(&mut self.sent, &sequel.hold);
        }
    }
}

impl Body {
    pub(super) fn steps(&self) -> usize {
        match self {
            Self::One(command) => usize::from(command.local.is_none()),
            Self::Many(plan) => plan.steps.len(),
        }
    }

    /// The command's local reply, unless the decoder has been wrapped and so already reads it.
    #[inline]
    pub(super) fn local<T>(&self, decoder: &Decoder<T>) -> Option<Local> {
        match (self, decoder) {
            (Self::One(command), Decoder::Typed(_) | Decoder::One(_)) => command.local,
            _ => None,
        }
    }

    #[inline]
    pub(super) fn settled<T: 'static>(&self, decoder: Decoder<T>) -> Decoder<T> {
        match self.local(&decoder) {
            Some(reply) => Decoder::Composite(Arc::new(Settled(decoder, reply))),
            None => decoder,
        }
    }

    pub(super) fn plan(&mut self) -> Arc<Plan> {
        match self {
            Self::One(command) if command.local.is_some() => {
                Arc::new(Plan::lone(command).emptied())
            }
            Self::One(command) => Arc::new(Plan::lone(command)),
            Self::Many(plan) => Arc::clone(plan),
        }
    }
}

impl<'a> State<'a> {
    /// Makes the first attempt here if the whole call is for one shared connection, and says so.
    pub(super) fn start(
        &mut self,
        handle: &'a Handle,
        body: &mut Body,
        waker: &Waker,
    ) -> Result<bool> {
        handle.ensure_open()?;
        let table = handle.core.topology.table();
        let (flags, node) = match body {
            Body::One(command) => {
                command.finish()?;
                (command.flags, handle.direct(&table, command.flags, command.encoder.keys()))
            }
            Body::Many(plan) if plan.flags.contains(Flags::POPS) => (plan.flags, None),
            Body::Many(plan) => (plan.flags, handle.direct(&table, plan.flags, plan.keys())),
        };
        let (Some(node), 1..) = (node, body.steps()) else {
            if matches!(body, Body::One(_)) && flags.contains(Flags::WAITS) {
                return Err(Error::usage(
                    "WAIT and WAITAOF only mean something in a pipeline, behind their writes",
                ));
            }
            self.enter_loop(handle, body, None);
            return Ok(false);
        };
        let has_sequel = flags.intersects(Flags::SCRIPT | Flags::POPS);
        let sequel = has_sequel.then(|| Sequel::of(handle, body)).transpose()?;
        let (deadline, expect) = (Deadline::After(handle.timeout), expectation(flags));
        let pending = match body {
            Body::One(command) if command.encoder.wire().len() <= INLINE => {
                node.shared.send_small(command.encoder.wire(), expect, handle.timeout, waker)
            }
            Body::One(command) => {
                let wire = command.encoder.share_wire();
                node.shared.send_waking(Request { wire, replies: 1, deadline, expect }, Some(waker))
            }
            Body::Many(plan) => node.shared.send_waking(plan.request(deadline), Some(waker)),
        };
        let sent = InFlight::new(pending, flags.contains(Flags::WRITES), &handle.core.abandoned);
        *self = Self::Sent(FirstAttempt { sent, sequel });
        Ok(true)
    }

    #[inline(never)]
    fn enter_loop(
        &mut self,
        handle: &'a Handle,
        body: &mut Body,
        first: Option<(Instant, Result<Answer>)>,
    ) {
        let plan = body.plan();
        *self = Self::Looping(SyncWrapper::new(Box::pin(async move {
            if plan.steps.is_empty() {
                return Ok((Answer { frames: Buffer::EMPTY, has_errors: false }, None));
            }
            execute(handle, &plan, first).await
        })));
    }

    pub(super) fn poll(
        &mut self,
        handle: &'a Handle,
        body: &mut Body,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Executed<'a>>> {
        let executed = match self {
            Self::Sent(first) => match ready!(first.sent.poll_outcome(cx)) {
                (Ok(answer), _) if !answer.has_errors => Ok((answer, None)),
                (outcome, deadline) => {
                    // The loop takes its own hold when it is first polled.
                    let _hold = first.sequel.as_ref().map(|sequel| sequel.hold.clone());
                    self.enter_loop(
                        handle,
                        body,
                        Some((deadline.unwrap_or_else(|| handle.deadline()), outcome)),
                    );
                    return self.poll(handle, body, cx);
                }
            },
            Self::Looping(future) => ready!(future.get_mut().poll_unpin(cx)),
            Self::Unsent | Self::Done => Err(already_sent()),
        };
        *self = Self::Done;
        Poll::Ready(executed)
    }
}

pub(super) fn already_sent() -> Error {
    Error::usage("the command has already been sent; clone it to send it again")
        .with_may_have_run(true)
}
