//! A typed command: a future, and a part of a batch.

use super::{
    batch::{Appender, Batch},
    decode::{Decode, Decoder, Read, Settled, Then, decode_answer},
    sending::{Body, State, already_sent},
};
use crate::{
    error::{Error, ErrorKind, Result},
    exec::{Command, Flags, Handle, Plan},
};
use futures::{FutureExt, future::BoxFuture};
use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};
use sync_wrapper::SyncWrapper;

/// An encoded command, sent when first polled. Await it, or hand it to anything that takes a [`Batch`].
///
/// A clone is the same command, not yet sent.
///
/// # Cancel safety
///
/// It can be dropped at any time. If it has not been written by then it never is; otherwise it runs,
/// and its reply is discarded.
#[must_use = "a command does nothing until it is awaited or put in a batch"]
pub struct Cmd<'a, T>(Kind<'a, T>);

#[expect(clippy::large_enum_variant, reason = "a plain command must not allocate")]
enum Kind<'a, T> {
    Planned(Planned<'a, T>),
    /// Runs in a way of its own, and so fits in no batch.
    Custom(SyncWrapper<BoxFuture<'a, Result<T>>>),
    Failed(Error),
}

struct Planned<'a, T> {
    handle: &'a Handle,
    body: Body,
    decoder: Decoder<T>,
    state: State<'a>,
}

impl<'a, T> Cmd<'a, T> {
    #[inline]
    pub(crate) fn new(handle: &'a Handle, command: Command, read: Read<T>) -> Self {
        Self::decoded_by(handle, command, Decoder::One(read))
    }

    #[inline]
    pub(crate) fn decoded_by(handle: &'a Handle, command: Command, decoder: Decoder<T>) -> Self {
        Self(Kind::Planned(Planned {
            handle,
            body: Body::One(command),
            decoder,
            state: State::Unsent,
        }))
    }

    pub(crate) fn planned(
        handle: &'a Handle,
        plan: Plan,
        decoder: impl Decode<Output = T> + 'static,
    ) -> Self {
        let (body, decoder) = (Body::Many(Arc::new(plan)), Decoder::Composite(Arc::new(decoder)));
        Self(Kind::Planned(Planned { handle, body, decoder, state: State::Unsent }))
    }

    pub(crate) fn custom(future: impl Future<Output = Result<T>> + Send + 'a) -> Self {
        Self(Kind::Custom(SyncWrapper::new(future.boxed())))
    }

    pub(crate) fn failed(error: Error) -> Self {
        Self(Kind::Failed(error))
    }

    /// Adds to a single command.
    #[inline]
    pub(crate) fn edit(mut self, edit: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        match &mut self.0 {
            Kind::Planned(Planned { body: Body::One(command), state: State::Unsent, .. }) => {
                edit(command);
            }
            Kind::Failed(_) => {}
            _ => self.0 = Kind::Failed(already_sent()),
        }
        self
    }

    /// Reads a single command's reply in another way.
    #[inline]
    pub(crate) fn read_with<U>(self, read: Read<U>) -> Cmd<'a, U> {
        Cmd(match self.0 {
            Kind::Planned(Planned { handle, body, state, .. }) => {
                Kind::Planned(Planned { handle, body, state, decoder: Decoder::One(read) })
            }
            Kind::Custom(_) => Kind::Failed(not_batchable()),
            Kind::Failed(error) => Kind::Failed(error),
        })
    }
}

impl<'a, T: Send + 'static> Cmd<'a, T> {
    /// In a batch, yields this command's error as its own result instead of failing the batch.
    ///
    /// That covers errors from the server and failed conversions. A timeout or a broken connection
    /// still fails the whole call.
    pub fn catch(mut self) -> Cmd<'a, Result<T>> {
        match &mut self.0 {
            Kind::Planned(Planned { body: Body::One(command), .. }) => {
                command.flags |= Flags::CAUGHT
            }
            Kind::Planned(Planned { body: Body::Many(plan), .. }) => {
                Arc::make_mut(plan).steps.iter_mut().for_each(|step| step.flags |= Flags::CAUGHT);
            }
            Kind::Custom(_) => {
                return self.then(|outcome| match outcome {
                    Err(error)
                        if !matches!(error.kind(), ErrorKind::Server | ErrorKind::Conversion) =>
                    {
                        Err(error)
                    }
                    own => Ok(own),
                });
            }
            Kind::Failed(_) => {}
        }
        self.then(Ok)
    }

    /// Drops the reply but not an error, so that commands of any kind fit in one `Vec`.
    pub fn ignore(self) -> Cmd<'a, ()> {
        match self.0 {
            Kind::Planned(Planned { decoder: Decoder::Typed(_) | Decoder::One(_), .. }) => {
                self.read_with(|_| Ok(()))
            }
            _ => self.then(|outcome| outcome.map(drop)),
        }
    }

    fn then<U: 'static>(self, then: fn(Result<T>) -> Result<U>) -> Cmd<'a, U> {
        match self.0 {
            Kind::Planned(Planned { handle, body, decoder, state }) => {
                let decoder = Then { steps: body.steps(), decoder: body.settled(decoder), then };
                Cmd(Kind::Planned(Planned {
                    handle,
                    body,
                    state,
                    decoder: Decoder::Composite(Arc::new(decoder)),
                }))
            }
            Kind::Custom(future) => Cmd::custom(future.into_inner().map(then)),
            Kind::Failed(error) => Cmd::failed(error),
        }
    }
}

impl<'a, T> Planned<'a, T> {
    #[inline]
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<T>> {
        if let State::Sent(first) = &mut self.state {
            if let Some(value) = first.sent.try_read(|frames| self.decoder.try_lone(frames)) {
                self.state = State::Done;
                return Poll::Ready(Ok(value));
            }
        } else if matches!(self.state, State::Unsent)
            && self.state.start(self.handle, &mut self.body, cx.waker())?
        {
            return Poll::Pending;
        }
        self.poll_rest(cx)
    }

    /// Everything but a lone command that succeeds at the first attempt.
    #[inline(never)]
    fn poll_rest(&mut self, cx: &mut Context<'_>) -> Poll<Result<T>> {
        let (answer, pops) = ready!(self.state.poll(self.handle, &mut self.body, cx))?;
        let plan = self.body.plan();
        let result = match self.body.local(&self.decoder) {
            Some(reply) => decode_answer(&Settled(self.decoder.clone(), reply), &plan, &answer),
            None => decode_answer(&self.decoder, &plan, &answer),
        };
        pops.into_iter().for_each(|pops| pops.deliver(result.as_ref().err()));
        Poll::Ready(result)
    }
}

impl<T> Future for Cmd<'_, T> {
    type Output = Result<T>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        let kind = &mut self.get_mut().0;
        match kind {
            Kind::Planned(planned) => planned.poll(cx),
            Kind::Custom(future) => {
                let outcome = ready!(future.get_mut().poll_unpin(cx));
                *kind = Kind::Failed(already_sent());
                Poll::Ready(outcome)
            }
            Kind::Failed(error) => Poll::Ready(Err(error.clone())),
        }
    }
}

impl<T: Send + 'static> Batch for Cmd<'_, T> {
    type Output = T;
    type Decoder = Decoder<T>;

    #[inline]
    fn append(&mut self, to: &mut Appender<'_>) -> Decoder<T> {
        let error = match &mut self.0 {
            Kind::Planned(Planned { handle, .. })
                if !Arc::ptr_eq(&handle.core, &to.handle.core) =>
            {
                Error::usage(
                    "the command was made by another Client, which may talk to another server",
                )
            }
            Kind::Planned(Planned { handle, .. })
                if handle.route.is_pinned() && handle.route != to.handle.route =>
            {
                Error::usage("the command is aimed at a node; make its batch with the same view")
            }
            Kind::Planned(Planned { body, decoder, state: State::Unsent, .. }) => {
                match body {
                    Body::One(command) => to.plan.push(command),
                    Body::Many(plan) => to.plan.extend(plan),
                }
                return body.settled(decoder.clone());
            }
            Kind::Planned(_) => already_sent(),
            Kind::Custom(_) => not_batchable(),
            Kind::Failed(error) => error.clone(),
        };
        to.plan.reject(error);
        Decoder::One(|_| Err(not_batchable()))
    }
}

impl<T> Clone for Cmd<'_, T> {
    fn clone(&self) -> Self {
        Self(match &self.0 {
            Kind::Planned(Planned { handle, body, decoder, .. }) => Kind::Planned(Planned {
                handle,
                body: body.clone(),
                decoder: decoder.clone(),
                state: State::Unsent,
            }),
            Kind::Custom(_) => Kind::Failed(not_batchable()),
            Kind::Failed(error) => Kind::Failed(error.clone()),
        })
    }
}

impl<T> fmt::Debug for Cmd<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_tuple("Cmd");
        if let Kind::Planned(Planned { body: Body::One(command), .. }) = &self.0 {
            out.field(&String::from_utf8_lossy(&crate::exec::name_of(command.encoder.wire())));
        }
        out.finish_non_exhaustive()
    }
}

fn not_batchable() -> Error {
    Error::usage("this call runs in a way of its own, and can be neither cloned nor put in a batch")
}
