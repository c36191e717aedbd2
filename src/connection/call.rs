//! One request on its way, shared by its caller and the driver. Each request has its own place for
//! its outcome, which is why a reply cannot reach another caller.

use super::{clock::Deadline, detour::Ticket};
use crate::{
    error::{Error, Result},
    resp::{Buffer, Cursor, Encoder, frames},
};
use parking_lot::{Mutex, MutexGuard};
use std::{
    cell::Cell,
    pin::Pin,
    sync::atomic::{AtomicBool, Ordering},
    task::{Context, Poll, Waker},
    time::Duration,
};
use tokio::time::Instant;
use triomphe::Arc;

/// It has no weak count, so its last holder gets at it without an atomic write.
pub(super) type SharedCall = Arc<Call>;

/// One or more whole commands, written back to back.
#[repr(C)]
pub(crate) struct Request {
    /// How many frames answer it: at least one.
    pub(crate) replies: usize,
    pub(crate) deadline: Deadline,
    pub(crate) expect: Expect,
    pub(crate) wire: Buffer,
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

/// `None` stands for all callers outside tokio's tasks.
pub(super) type TaskId = Option<tokio::task::Id>;

type OnSettled = Box<dyn FnOnce(Result<Answer>) + Send>;

// In the order of use, so that a small call touches few cache lines.
#[repr(C)]
pub(super) struct Call {
    unwanted: AtomicBool,
    pub(super) task: TaskId,
    pub(super) request: Request,
    state: Mutex<State>,
}

#[repr(C)]
struct State {
    waker: Option<Waker>,
    /// Anything but an answer without errors that the caller is still waiting for.
    trouble: Option<Box<Trouble>>,
    is_answered: bool,
    frames: Buffer,
}

#[derive(Default)]
struct Trouble {
    /// Lets the caller go while the server still owes the reply.
    early_error: Option<Error>,
    outcome: Option<Result<Answer>>,
    deadline: Option<Instant>,
    on_settled: Option<OnSettled>,
    ticket: Option<Ticket>,
}

thread_local! {
    /// A task that has had its reply usually sends again at once, and takes the same memory.
    static SPARE: Cell<Option<SharedCall>> = const { Cell::new(None) };
}

impl Call {
    pub(super) fn new(request: Request, waker: Option<&Waker>) -> (SharedCall, Pending) {
        let state = State {
            waker: waker.cloned(),
            trouble: None,
            is_answered: false,
            frames: Buffer::EMPTY,
        };
        let (unwanted, task) = (AtomicBool::new(false), tokio::task::try_id());
        Self::paired(Arc::new(Self { unwanted, task, request, state: Mutex::new(state) }))
    }

    /// One command that fits inline.
    #[inline]
    pub(super) fn small(
        wire: &[u8],
        expect: Expect,
        timeout: Duration,
        waker: &Waker,
    ) -> (SharedCall, Pending) {
        let deadline = Deadline::After(timeout);
        if let Ok(Some(mut spare)) = SPARE.try_with(Cell::take)
            && let Some(Self { task, request, state, .. }) = Arc::get_mut(&mut spare)
        {
            *task = tokio::task::try_id();
            request.wire.overwrite(wire);
            (request.replies, request.deadline, request.expect) = (1, deadline, expect);
            state.get_mut().waker = Some(waker.clone());
            return Self::paired(spare);
        }
        let wire = Buffer::copy_of(wire);
        Self::new(Request { wire, replies: 1, deadline, expect }, Some(waker))
    }

    #[inline]
    fn paired(call: SharedCall) -> (SharedCall, Pending) {
        (Arc::clone(&call), Pending { call: Some(call) })
    }

    #[inline]
    pub(super) fn is_unwanted(&self) -> bool {
        self.unwanted.load(Ordering::Acquire)
    }

    /// Notes that the request moves to the side socket, with the deadline that it already has.
    pub(super) fn divert(&self, ticket: Ticket, deadline: Instant) {
        let mut state = self.state.lock();
        let trouble = state.trouble.get_or_insert_default();
        (trouble.ticket, trouble.deadline) = (Some(ticket), Some(deadline));
    }

    /// Nothing is to wait for the request any more, as its socket has been given up.
    pub(super) fn leave_detour(&self) {
        self.state.lock().trouble.iter_mut().for_each(|trouble| trouble.ticket = None);
    }

    pub(super) fn diverted_deadline(&self) -> Deadline {
        let deadline = self.state.lock().trouble.as_ref().and_then(|trouble| trouble.deadline);
        deadline.map_or(self.request.deadline, Deadline::At)
    }

    pub(super) fn release_early(&self, error: Error, deadline: Instant) {
        let mut state = self.state.lock();
        let trouble = state.trouble.get_or_insert_default();
        (trouble.early_error, trouble.deadline) = (Some(error), Some(deadline));
        state.note_abandoned();
        let waker = state.waker.take();
        drop(state);
        waker.into_iter().for_each(Waker::wake);
    }

    /// An error's `may_have_run` says whether any of the request was written.
    pub(super) fn settle(call: SharedCall, outcome: Result<Answer>, deadline: Option<Instant>) {
        match outcome {
            Ok(Answer { frames, has_errors: false }) => Self::answer(call, |place| *place = frames),
            outcome => Self::finish(call, |state| {
                let trouble = state.trouble.get_or_insert_default();
                (trouble.outcome, trouble.deadline) =
                    (Some(outcome), deadline.or(trouble.deadline));
            }),
        }
    }

    /// Settles the call with frames that hold no error, which `fill` puts in their place.
    #[inline]
    pub(super) fn answer(call: SharedCall, fill: impl FnOnce(&mut Buffer)) {
        Self::finish(call, |state| {
            fill(&mut state.frames);
            state.is_answered = true;
        });
    }

    #[inline]
    fn finish(call: SharedCall, store: impl FnOnce(&mut State)) {
        let mut state = call.state.lock();
        store(&mut state);
        if let Some(trouble) = &mut state.trouble {
            trouble.ticket = None;
            State::notify_detached(&mut state);
        }
        let waker = state.waker.take();
        drop(state);
        // Before the caller runs, so that it can use the call again.
        drop(call);
        waker.into_iter().for_each(Waker::wake);
    }
}

impl State {
    fn note_abandoned(&mut self) {
        self.trouble.iter_mut().flat_map(|trouble| &mut trouble.ticket).for_each(Ticket::abandon);
    }

    fn take_outcome(&mut self) -> Option<Result<Answer>> {
        if std::mem::take(&mut self.is_answered) {
            let frames = std::mem::replace(&mut self.frames, Buffer::EMPTY);
            return Some(Ok(Answer { frames, has_errors: false }));
        }
        self.trouble.as_mut()?.outcome.take()
    }

    /// Hands the outcome, if there is one, to the callback, if there is one.
    #[cold]
    fn notify_detached(state: &mut MutexGuard<'_, Self>) {
        if state.trouble.as_ref().is_some_and(|trouble| trouble.on_settled.is_some())
            && let Some(outcome) = state.take_outcome()
            && let Some(on_settled) = state.trouble.take().and_then(|trouble| trouble.on_settled)
        {
            MutexGuard::unlocked(state, || on_settled(outcome));
        }
    }
}

/// The outcome of a request. An error's `may_have_run` says whether any of it was written.
///
/// Dropping it withdraws the request if that is still unwritten, and otherwise discards the reply.
#[must_use]
#[derive(Default)]
pub(crate) struct Pending {
    /// Gone once the caller has been handed what finally became of the request.
    call: Option<SharedCall>,
}

impl Pending {
    /// After a timeout it is not, as the server may still run the request.
    #[inline]
    pub(crate) fn is_settled(&self) -> bool {
        self.call.is_none()
    }

    /// Reads an answer without errors where it lies. Unless that gives a value, nothing has changed,
    /// and the future is to be polled.
    #[inline]
    pub(crate) fn try_read<T>(&mut self, read: impl FnOnce(&Buffer) -> Option<T>) -> Option<T> {
        // The driver lets go of the call when it has settled it.
        let Call { request, state, unwanted, .. } = Arc::get_mut(self.call.as_mut()?)?;
        let state = state.get_mut();
        let value =
            (state.is_answered && state.trouble.is_none()).then(|| read(&state.frames))??;
        (state.is_answered, *unwanted.get_mut()) = (false, false);
        if !state.frames.is_inline() {
            state.frames = Buffer::EMPTY;
        }
        let spare = request.wire.is_inline();
        let _ = SPARE.try_with(|place| place.set(self.call.take().filter(|_| spare)));
        self.call = None;
        Some(value)
    }

    /// Keeps the request from being written, if it is not too late.
    pub(crate) fn withdraw(&self) {
        if let Some(call) = &self.call {
            call.unwanted.store(true, Ordering::Release);
            call.state.lock().note_abandoned();
        }
    }

    /// Lets a request that is not settled go on without its caller. `on_settled` gets its final
    /// outcome, however late, and may run on the driver or right here.
    pub(crate) fn detach(mut self, on_settled: impl FnOnce(Result<Answer>) + Send + 'static) {
        let Some(call) = self.call.take() else { return };
        let mut state = call.state.lock();
        state.trouble.get_or_insert_default().on_settled = Some(Box::new(on_settled));
        State::notify_detached(&mut state);
        let waker = state.waker.take();
        drop((state, waker));
    }

    /// The outcome, with the deadline that the driver gave the request if it has gone wrong.
    pub(crate) fn poll_outcome(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<(Result<Answer>, Option<Instant>)> {
        let Some(call) = &self.call else { return Poll::Pending };
        let mut state = call.state.lock();
        let deadline = state.trouble.as_ref().and_then(|trouble| trouble.deadline);
        if let Some(error) = state.trouble.as_mut().and_then(|trouble| trouble.early_error.take()) {
            return Poll::Ready((Err(error), deadline));
        }
        let Some(outcome) = state.take_outcome() else {
            match &mut state.waker {
                Some(waker) => waker.clone_from(cx.waker()),
                empty => *empty = Some(cx.waker().clone()),
            }
            return Poll::Pending;
        };
        drop(state);
        self.call = None;
        Poll::Ready((outcome, deadline))
    }

    #[cold]
    fn give_up(&mut self) {
        self.withdraw();
        // A waker keeps its task's memory alive.
        let waker = self.call.as_ref().and_then(|call| call.state.lock().waker.take());
        drop(waker);
    }
}

impl Future for Pending {
    type Output = Result<Answer>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.poll_outcome(cx).map(|(outcome, _)| outcome)
    }
}

impl Drop for Pending {
    #[inline]
    fn drop(&mut self) {
        if self.call.is_some() {
            self.give_up();
        }
    }
}
