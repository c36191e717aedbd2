//! The task behind an entry. It runs the machine's requests and its timer, and watches its link.

use super::{
    entry::{Entry, Job, State},
    requests,
};
use crate::{
    durable::{Link, LinkId, Time, now},
    error::{Error, Result},
    task::{self, Runtime},
};
use futures::{
    FutureExt,
    future::{BoxFuture, select},
};
use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, Waker},
    time::Duration,
};
use tokio::{
    task::coop::unconstrained,
    time::{Instant, Sleep, sleep},
};

pub(super) fn spawn(entry: &Arc<Entry>) -> Result<()> {
    let hold = entry.handle.core.work.hold();
    let mut task =
        Task { entry: Arc::clone(entry), watching: Vec::new(), watched: None, armed: None };
    task.watch(None);
    task::spawn(async move {
        let (_hold, mut timer) = (hold, pin!(sleep(Duration::ZERO)));
        let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        *task.entry.running.lock() =
            Runtime::current().ok().map(|runtime| Running { jobs: Vec::new(), waker, runtime });
        poll_fn(|cx| task.poll(cx, timer.as_mut())).await;
    })
    .map(drop)
}

/// The jobs that have been started, and what the task lends to a caller who starts more.
pub(super) struct Running {
    /// They are few. A `FuturesUnordered` would wake its own task, and with it another thread.
    jobs: Vec<BoxFuture<'static, ()>>,
    waker: Waker,
    runtime: Runtime,
}

/// Starts the entry's jobs in the task's place, if that is free and on the caller's runtime. Waking
/// the task for this would wake another thread too.
pub(super) fn start_jobs(entry: &Arc<Entry>) {
    if let Some(mut running) = entry.running.try_lock()
        && let Some(Running { jobs, waker, runtime }) = &mut *running
        // Entering it instead would panic where tokio drops a task that it has refused.
        && runtime.is_current()
    {
        take_jobs(entry, &mut entry.state.lock(), jobs);
        // The older ones too, so that none is overtaken.
        poll_all(jobs, &mut Context::from_waker(waker));
    } else {
        entry.update(|_, _| {});
    }
}

struct Task {
    entry: Arc<Entry>,
    /// Waits for the client to close and for the link to be lost.
    watching: Vec<BoxFuture<'static, ()>>,
    watched: Option<LinkId>,
    /// When the timer fires.
    armed: Option<Time>,
}

impl Task {
    fn poll(&mut self, cx: &mut Context<'_>, mut timer: Pin<&mut Sleep>) -> Poll<()> {
        let entry = Arc::clone(&self.entry);
        let mut running = entry.running.lock();
        let Some(Running { jobs, .. }) = &mut *running else { return Poll::Ready(()) };
        // No need to be woken by what happens here.
        entry.state.lock().task = None;
        poll_all(&mut self.watching, cx);
        loop {
            poll_all(jobs, cx);
            if self.armed.is_some() && timer.as_mut().poll(cx).is_ready() {
                self.armed = None;
            }

            let mut state = entry.state.lock();
            let now = now();
            state.machine.advance(now);
            entry.carry_out(&mut state);
            let due = state.machine.next_timer(now);
            if !state.jobs.is_empty() {
                take_jobs(&entry, &mut state, jobs);
            } else if state.link.as_ref().map(|link| link.id) != self.watched {
                self.watch(state.link.clone());
                drop(state);
                poll_all(&mut self.watching, cx);
            } else if jobs.is_empty() && is_over(&state, now) {
                drop(state);
                if entry.retire(|state| is_over(state, now)) {
                    return Poll::Ready(());
                }
            } else if let Some(at) = due.filter(|&at| self.armed.is_none_or(|armed| at < armed)) {
                self.armed = Some(at);
                timer.as_mut().reset(Instant::now() + (at - now));
            } else {
                state.task = Some((cx.waker().clone(), self.armed));
                return Poll::Pending;
            }
        }
    }

    fn watch(&mut self, link: Option<Arc<Link>>) {
        self.watched = link.as_ref().map(|link| link.id);
        self.watching.clear();
        self.watching.push(close_with_client(Arc::clone(&self.entry)).boxed());
        self.watching.extend(link.map(|link| report_loss(Arc::clone(&self.entry), link).boxed()));
    }
}

impl Drop for Task {
    /// Also runs when the runtime shuts down, so that callers on another one start afresh.
    fn drop(&mut self) {
        let running = self.entry.running.lock().take();
        self.entry.retire(|_| true);
        self.entry.close(|| Error::connection("the lock's runtime shut down"));
        let mut state = self.entry.state.lock();
        (state.link, state.listening) = (None, None);
        state.jobs.clear();
        drop((state, running));
    }
}

fn is_over(state: &State, now: Time) -> bool {
    state.jobs.is_empty() && (state.closed || state.machine.is_finished(now))
}

/// Outside tokio's budget: a job that it stalled before its place in the link's line could be overtaken.
fn poll_all(futures: &mut Vec<BoxFuture<'static, ()>>, cx: &mut Context<'_>) {
    futures.retain_mut(|future| unconstrained(future).poll_unpin(cx).is_pending());
}

fn take_jobs(entry: &Arc<Entry>, state: &mut State, running: &mut Vec<BoxFuture<'static, ()>>) {
    running.extend(state.jobs.drain(..).map(|job| start(Arc::clone(entry), job)));
}

fn start(entry: Arc<Entry>, job: Job) -> BoxFuture<'static, ()> {
    match job {
        Job::Send(request) => async move { requests::send(&entry, request).await }.boxed(),
        Job::Subscribe => async move { requests::subscribe(&entry).await }.boxed(),
        Job::Release(release) => async move { requests::release(&entry, release).await }.boxed(),
    }
}

async fn close_with_client(entry: Arc<Entry>) {
    entry.handle.core.work.hold().stopping().await;
    entry.close(Error::closed);
}

/// Tells the entry when the link has closed, or no longer leads to the lock's primary.
async fn report_loss(entry: Arc<Entry>, link: Arc<Link>) {
    let moved = async {
        let mut changes = entry.handle.core.topology.changes();
        while Arc::ptr_eq(&requests::primary_of(&entry.handle, &entry.names.lock), &link.node)
            && changes.changed().await.is_ok()
        {}
    };
    select(pin!(link.closed()), pin!(moved)).await;
    entry.link_lost(link.id);
}
