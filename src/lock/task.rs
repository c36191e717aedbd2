//! The task behind an entry. It runs the machine's requests and its timer, and watches its link.

use super::{
    entry::{Entry, Job, State},
    requests,
};
use crate::{
    connection::Hold,
    durable::{Link, LinkId, Time, now},
    error::{Error, Result},
};
use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, select},
    stream::FuturesUnordered,
};
use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};
use tokio::time::{Instant, Sleep, sleep};

/// Timers stand still while the machine is suspended, and leases do not, so no sleep is longer.
pub(super) const LONGEST_SLEEP: Duration = Duration::from_secs(1);

pub(super) fn spawn(entry: &Arc<Entry>) -> Result<()> {
    let hold = entry.handle.core.work.hold();
    let task = Task {
        entry: Arc::clone(entry),
        running: FuturesUnordered::new(),
        watched: None,
        armed: None,
    };
    let runtime = tokio::runtime::Handle::try_current();
    runtime
        .map_err(|_| Error::usage("redlatch must be called inside a tokio runtime"))?
        .spawn(task.run(hold));
    Ok(())
}

struct Task {
    entry: Arc<Entry>,
    running: FuturesUnordered<BoxFuture<'static, ()>>,
    watched: Option<(LinkId, BoxFuture<'static, ()>)>,
    armed: Option<Time>,
}

impl Task {
    async fn run(mut self, mut hold: Hold) {
        let mut client_closing = pin!(hold.stopping().fuse());
        let mut timer = pin!(sleep(LONGEST_SLEEP));
        poll_fn(|cx| {
            if client_closing.poll_unpin(cx).is_ready() {
                self.entry.close(Error::closed());
            }
            self.poll(cx, timer.as_mut())
        })
        .await;
    }

    fn poll(&mut self, cx: &mut Context<'_>, mut timer: Pin<&mut Sleep>) -> Poll<()> {
        let is_over = |state: &State| {
            state.jobs.is_empty() && (state.closed || state.machine.is_finished(now()))
        };
        // No need to be woken by what happens here.
        self.entry.state.lock().task = None;
        loop {
            while let Poll::Ready(Some(())) = self.running.poll_next_unpin(cx) {}
            self.watch_link(cx);
            if self.armed.is_some() && timer.as_mut().poll(cx).is_ready() {
                self.armed = None;
            }
            let due = self.entry.update(|state, now| {
                state.machine.advance(now);
                state.machine.next_timer(now).map(|at| (at.min(now + LONGEST_SLEEP), now))
            });
            if let Some((at, now)) =
                due.filter(|&(at, _)| self.armed.is_none_or(|armed| at < armed))
            {
                self.armed = Some(at);
                timer.as_mut().reset(Instant::now() + (at - now));
                if timer.as_mut().poll(cx).is_ready() {
                    cx.waker().wake_by_ref();
                }
            }

            let mut state = self.entry.state.lock();
            if !state.jobs.is_empty() {
                self.running
                    .extend(state.jobs.drain(..).map(|job| start(Arc::clone(&self.entry), job)));
            } else if self.running.is_empty() && is_over(&state) {
                drop(state);
                if self.entry.retire(is_over) {
                    return Poll::Ready(());
                }
            } else if state
                .machine
                .next_timer(now())
                .is_none_or(|at| self.armed.is_some_and(|armed| armed <= at))
            {
                state.task = Some((cx.waker().clone(), self.armed));
                return Poll::Pending;
            }
        }
    }

    fn watch_link(&mut self, cx: &mut Context<'_>) {
        let link = self.entry.state.lock().link.clone();
        if link.as_ref().map(|link| link.id) != self.watched.as_ref().map(|(id, _)| *id) {
            self.watched =
                link.map(|link| (link.id, until_lost(Arc::clone(&self.entry), link).boxed()));
        }
        if let Some((link, _)) = self.watched.take_if(|(_, lost)| lost.poll_unpin(cx).is_ready()) {
            self.entry.link_lost(link);
        }
    }
}

impl Drop for Task {
    /// Also runs when the runtime shuts down, so that callers on another one start afresh.
    fn drop(&mut self) {
        self.entry.retire(|_| true);
        if !self.entry.state.lock().machine.is_idle() {
            self.entry.close(Error::connection("the lock's runtime shut down"));
        }
        let mut state = self.entry.state.lock();
        (state.closed, state.link, state.listening) = (true, None, None);
        state.jobs.clear();
    }
}

fn start(entry: Arc<Entry>, job: Job) -> BoxFuture<'static, ()> {
    match job {
        Job::Send(request) => async move { requests::send(&entry, request).await }.boxed(),
        Job::Subscribe => async move { requests::subscribe(&entry).await }.boxed(),
        Job::Release(release) => async move { requests::release(&entry, release).await }.boxed(),
    }
}

/// Ready when the link has closed, or no longer leads to the lock's primary.
async fn until_lost(entry: Arc<Entry>, link: Arc<Link>) {
    let moved = async {
        let mut changes = entry.handle.core.topology.changes();
        while Arc::ptr_eq(&requests::primary_of(&entry.handle, &entry.names.lock), &link.node) {
            if changes.changed().await.is_err() {
                return;
            }
        }
    };
    select(pin!(link.closed()), pin!(moved)).await;
}
