//! Gathers the concurrent calls on a stock into runs of its script.
//!
//! A stock with calls under way has one task. It sends what has gathered at once, and what arrives
//! meanwhile forms the next round. So a lone caller waits for nobody, and runs grow with the load.

use super::{
    call::{Waiting, call},
    protocol::{Op, Outcome},
    run::{Runner, Setback},
};
use crate::{
    connection::Hold,
    durable::Links,
    error::{Error, ErrorKind, Result},
    exec::Handle,
    task::{Runtime, join_all},
};
use bytes::Bytes;
use futures::FutureExt;
use parking_lot::Mutex;
use std::{
    collections::{HashMap, VecDeque},
    future::poll_fn,
    sync::Arc,
};
use tokio::time::{Instant, timeout_at};

/// Keeps a run near a millisecond, and the values that it passes to one command within Lua's limit.
const CALLS_IN_A_RUN: usize = 256;
/// Runs are pipelined, so that a distant server does not limit a crowd to one run a round trip.
const RUNS_IN_A_ROUND: usize = 16;

/// A client's stocks that have calls under way, by name.
#[derive(Default)]
pub(crate) struct Queues(Mutex<HashMap<Bytes, Queue>>);

#[derive(Default)]
struct Queue {
    calls: VecDeque<Waiting>,
    setback: Arc<Setback>,
}

impl Queues {
    pub(super) async fn submit(
        self: &Arc<Self>,
        handle: &Handle,
        links: &Arc<Links>,
        name: &Bytes,
        op: Op,
    ) -> Result<Outcome> {
        handle.ensure_open()?;
        let (runtime, deadline) = (Runtime::current()?, handle.deadline());
        let (caller, waiting) = call(op, deadline);
        let (setback, is_first) = self.push(name, waiting);
        if is_first {
            let runner = Runner::new(handle, links, name, &setback);
            let task = Task { queues: Arc::clone(self), name: Some(name.clone()) };
            runtime.spawn(task.serve(runner, handle.core.work.hold()));
        }
        let outcome = timeout_at(deadline, poll_fn(|cx| caller.poll(cx))).await;
        outcome.unwrap_or_else(|_| Err(setback.timeout(caller.leave())))
    }

    /// Also says whether the stock has no task yet.
    fn push(&self, name: &Bytes, call: Waiting) -> (Arc<Setback>, bool) {
        let mut queues = self.0.lock();
        let (queue, is_first) = match queues.get_mut(name) {
            Some(queue) => (queue, false),
            None => (queues.entry(name.clone()).or_default(), true),
        };
        let calls = &mut queue.calls;
        // Behind a round that is stuck, withdrawn calls must not pile up.
        if calls.len() == calls.capacity() && calls.len() >= CALLS_IN_A_RUN {
            let now = Instant::now();
            calls.retain(|call| call.is_wanted(now));
            calls.reserve(calls.len());
        }
        calls.push_back(call);
        (Arc::clone(&queue.setback), is_first)
    }
}

impl Queue {
    /// A clear is a round by itself, so that it keeps its place among the other calls.
    fn next_round(&mut self) -> Vec<Vec<Waiting>> {
        let mut runs = Vec::new();
        while runs.len() < RUNS_IN_A_ROUND {
            let calls = self.calls.iter().take(CALLS_IN_A_RUN);
            match calls.take_while(|call| !call.op().runs_alone()).count() {
                0 => break,
                length => runs.push(self.calls.drain(..length).collect()),
            }
        }
        if runs.is_empty() {
            runs.extend(self.calls.pop_front().map(|clear| vec![clear]));
        }
        runs
    }
}

/// Owns a stock's entry in the queues.
struct Task {
    queues: Arc<Queues>,
    /// `None` once the entry is gone.
    name: Option<Bytes>,
}

impl Task {
    async fn serve(mut self, runner: Runner, _keeps_close_waiting: Hold) {
        while let Some(round) = self.next_round() {
            join_all(round.into_iter().map(|calls| runner.run(calls).boxed()).collect()).await;
        }
    }

    fn next_round(&mut self) -> Option<Vec<Vec<Waiting>>> {
        let mut queues = self.queues.0.lock();
        let round = queues.get_mut(self.name.as_ref()?)?.next_round();
        if round.is_empty() {
            queues.remove(&self.name.take()?);
            return None;
        }
        Some(round)
    }
}

/// If the task's runtime shuts down, callers on other runtimes must be able to start another.
impl Drop for Task {
    fn drop(&mut self) {
        let queue = self.name.take().and_then(|name| self.queues.0.lock().remove(&name));
        for call in queue.into_iter().flat_map(|queue| queue.calls) {
            let reason = "the runtime that was to send the call has shut down";
            call.answer(Err(Error::new(ErrorKind::Connection, reason)));
        }
    }
}
