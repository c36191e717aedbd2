//! One request on its way, shared by its caller and the driver. Each request has its own place for
//! its outcome, which is why a reply cannot reach another caller.

use super::clock::Deadline;
use crate::{
    error::{Error, Result},
    resp::{Buffer, Cursor, Encoder, frames},
};
use parking_lot::Mutex;
use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, Waker},
};
use tokio::time::Instant;

/// One or more whole commands, written back to back.
pub(crate) struct Request {
    pub(crate) wire: Buffer,
    /// How many frames answer it: at least one.
    pub(crate) replies: usize,
    pub(crate) deadline: Deadline,
    pub(crate) expect: Expect,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Expect {
    Replies,
    /// Holds MULTI or WATCH, and so waits for proof that this socket may use MULTI. Where it may not,
    /// the commands meant for the queue would run one by one.
    Transaction,
    /// Takes elements away, so its reply is wanted however late it comes.
    Pop,
    /// Only its last command is sure to be answered: see `Request::sunsubscribe`.
    Fence,
    /// May change the user, and with it whether MULTI is allowed.
    Login,
}

impl Request {
    pub(crate) fn of(mut command: Encoder, deadline: Deadline) -> Self {
        Self { wire: command.share_wire(), replies: 1, deadline, expect: Expect::Replies }
    }

    /// The confirmation of SUNSUBSCRIBE can also come unasked, so it cannot pair with a request. A
    /// command that changes nothing follows it, and is the one that gets answered.
    pub(crate) fn sunsubscribe(channel: &[u8], deadline: Deadline) -> Self {
        let fence = Encoder::of([&b"UNSUBSCRIBE"[..], b"\0redlatch fence"]);
        let wire = [Encoder::of([b"SUNSUBSCRIBE", channel]).wire(), fence.wire()].concat();
        Self { wire: Buffer::Heap(wire), replies: 1, deadline, expect: Expect::Fence }
    }
}

/// All the frames that answer a request.
pub(crate) struct Answer {
    pub(crate) frames: Buffer,
    /// Whether there is an error among them, at any depth.
    pub(crate) has_errors: bool,
}

impl Answer {
    /// Whether the last frame is nil.
    pub(crate) fn ends_in_nil(&self) -> bool {
        matches!(frames(&self.frames).last(), Some(b"_\r\n" | b"*-1\r\n" | b"$-1\r\n"))
    }

    /// Converts the first frame.
    pub(crate) fn parse<T: crate::convert::FromReply>(&self) -> Result<T> {
        Cursor::over(&self.frames).reply()?.parse()
    }
}

type OnSettled = Box<dyn FnOnce(Result<Answer>) + Send>;

pub(super) struct Call {
    pub(super) request: Request,
    unwanted: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    waker: Option<Waker>,
    /// Lets the caller go while the server still owes the reply.
    early_error: Option<Error>,
    outcome: Option<Result<Answer>>,
    deadline: Option<Instant>,
    on_settled: Option<OnSettled>,
}

impl Call {
    #[inline]
    pub(super) fn new(request: Request, waker: Option<&Waker>) -> (Arc<Self>, Pending) {
        let state = Mutex::new(State { waker: waker.cloned(), ..State::default() });
        let call = Arc::new(Self { request, unwanted: AtomicBool::new(false), state });
        (Arc::clone(&call), Pending { call, withdraw_on_drop: true })
    }

    #[inline]
    pub(super) fn is_unwanted(&self) -> bool {
        self.unwanted.load(Ordering::Acquire)
    }

    pub(super) fn release_early(&self, error: Error) {
        let mut state = self.state.lock();
        state.early_error = Some(error);
        let waker = state.waker.take();
        drop(state);
        waker.into_iter().for_each(Waker::wake);
    }

    /// An error's `may_have_run` says whether any of the request was written.
    #[inline]
    pub(super) fn settle(self: Arc<Self>, outcome: Result<Answer>, deadline: Option<Instant>) {
        let mut state = self.state.lock();
        if let Some(on_settled) = state.on_settled.take() {
            drop(state);
            return on_settled(outcome);
        }
        state.outcome = Some(outcome);
        state.deadline = deadline;
        let waker = state.waker.take();
        drop(state);
        // The caller then frees the call on the thread that allocates the next one.
        drop(self);
        waker.into_iter().for_each(Waker::wake);
    }
}

/// The outcome of a request. An error's `may_have_run` says whether any of it was written.
///
/// Dropping it withdraws the request if that is still unwritten, and otherwise discards the reply.
#[must_use]
pub(crate) struct Pending {
    call: Arc<Call>,
    withdraw_on_drop: bool,
}

impl Pending {
    /// The deadline that the driver gave the request, once that has an outcome.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.call.state.lock().deadline
    }

    /// Whether the caller has been handed what finally became of the request. After a timeout, the
    /// server may still run it.
    #[inline]
    pub(crate) fn is_settled(&self) -> bool {
        !self.withdraw_on_drop
    }

    /// Keeps the request from being written, if it is not too late.
    pub(crate) fn withdraw(&self) {
        self.call.unwanted.store(true, Ordering::Release);
    }

    /// Lets a request that is not settled go on without its caller. `on_settled` gets its final
    /// outcome, however late, and may run on the driver or right here.
    pub(crate) fn detach(mut self, on_settled: impl FnOnce(Result<Answer>) + Send + 'static) {
        self.withdraw_on_drop = false;
        let mut state = self.call.state.lock();
        match state.outcome.take() {
            Some(outcome) => {
                drop(state);
                on_settled(outcome);
            }
            None => state.on_settled = Some(Box::new(on_settled)),
        }
    }
}

impl Future for Pending {
    type Output = Result<Answer>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { call, withdraw_on_drop } = self.get_mut();
        let mut state = call.state.lock();
        if let Some(error) = state.early_error.take() {
            return Poll::Ready(Err(error));
        }
        if let Some(outcome) = state.outcome.take() {
            *withdraw_on_drop = false;
            return Poll::Ready(outcome);
        }
        match &mut state.waker {
            Some(waker) => waker.clone_from(cx.waker()),
            empty => *empty = Some(cx.waker().clone()),
        }
        Poll::Pending
    }
}

impl Drop for Pending {
    #[inline]
    fn drop(&mut self) {
        if self.withdraw_on_drop {
            self.withdraw();
            // A waker keeps its task's memory alive.
            let waker = self.call.state.lock().waker.take();
            drop(waker);
        }
    }
}
