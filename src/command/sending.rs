//! What a `Cmd` sends, and how far that has got.

use super::decode::{Decoder, Settled};
use crate::{
    connection::{Answer, Deadline, Expect, Hold, Request},
    error::{Error, Result},
    exec::{Command, Flags, Handle, InFlight, Local, Plan, Pops, execute},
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
    /// The first attempt, made without the request loop, which most calls never need. A script call
    /// often does, so it keeps `close` waiting.
    Sent(InFlight<'a>, Option<Box<Hold>>),
    Looping(SyncWrapper<BoxFuture<'a, Result<Executed<'a>>>>),
    Done,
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
        let deadline = Deadline::After(handle.timeout);
        let pending = match body {
            Body::One(command) if command.encoder.wire().len() <= INLINE => {
                node.shared.send_small(command.encoder.wire(), handle.timeout, waker)
            }
            Body::One(command) => {
                let wire = command.encoder.share_wire();
                node.shared.send_waking(
                    Request { wire, replies: 1, deadline, expect: Expect::Replies },
                    Some(waker),
                )
            }
            Body::Many(plan) => node.shared.send_waking(plan.request(deadline), Some(waker)),
        };
        let hold = flags.contains(Flags::SCRIPT).then(|| Box::new(handle.core.work.hold()));
        *self = Self::Sent(
            InFlight::new(pending, flags.contains(Flags::WRITES), &handle.core.abandoned),
            hold,
        );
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
            Self::Sent(sent, hold) => match ready!(sent.poll_outcome(cx)) {
                (Ok(answer), _) if !answer.has_errors => Ok((answer, None)),
                (outcome, deadline) => {
                    // The loop takes its own hold when it is first polled.
                    let _hold = hold.take();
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
