//! Counts operations and samples their latency, at a few nanoseconds each.

use crate::Latencies;
use std::{
    sync::{
        Arc,
        atomic::{AtomicU8, AtomicU64, Ordering::Relaxed},
    },
    time::Instant,
};

/// The stages of a run, in order.
#[derive(Clone, Copy)]
pub enum Phase {
    Connecting,
    WarmUp,
    Timed,
    /// The load goes on, so that the harness can observe it at no cost to the figures.
    Untimed,
    Stopped,
}

/// On a cache line of its own, so that tasks on different threads do not slow each other.
#[derive(Default)]
#[repr(align(128))]
struct Counter(AtomicU64);

/// What the harness and the tasks of one run share.
pub struct Meter {
    phase: AtomicU8,
    finished: Vec<Arc<Counter>>,
}

impl Meter {
    pub fn new(tasks: usize) -> Arc<Self> {
        let finished = (0..tasks).map(|_| Arc::default()).collect();
        Arc::new(Self { phase: AtomicU8::new(Phase::Connecting as u8), finished })
    }

    pub fn enter(&self, phase: Phase) {
        self.phase.store(phase as u8, Relaxed);
    }

    #[inline]
    pub fn reached(&self, phase: Phase) -> bool {
        self.phase.load(Relaxed) >= phase as u8
    }

    /// The operations that each task has finished.
    pub fn counts(&self) -> impl Iterator<Item = u64> {
        self.finished.iter().map(|counter| counter.0.load(Relaxed))
    }

    pub(crate) fn probe(self: &Arc<Self>, task: usize) -> Probe {
        Probe {
            task,
            meter: self.clone(),
            counter: self.finished[task].clone(),
            finished: 0,
            is_first: true,
            stride: 1,
            until_sample: 0,
            started: None,
            latencies: Vec::new(),
        }
    }
}

/// One task's end of the meter.
pub struct Probe {
    pub(crate) task: usize,
    meter: Arc<Meter>,
    counter: Arc<Counter>,
    finished: u64,
    is_first: bool,
    stride: usize,
    until_sample: usize,
    started: Option<Instant>,
    latencies: Latencies,
}

impl Probe {
    /// Times one operation in `stride`: two clock readings cost a quarter of the cheapest one.
    pub(crate) fn sample_every(&mut self, stride: usize) {
        self.stride = stride;
        self.until_sample = self.task % stride;
    }

    /// Starts an operation, unless the run is over. Every task does one, however short the run.
    #[inline]
    pub(crate) fn begin(&mut self) -> bool {
        if self.until_sample == 0 {
            self.until_sample = self.stride;
            self.started = (!self.meter.reached(Phase::Untimed)).then(Instant::now);
        }
        self.until_sample -= 1;
        self.is_first() || !self.meter.reached(Phase::Stopped)
    }

    /// Counts `operations`. Any call that overlaps the timed phase is sampled, so that a task
    /// which starves throughout still shows.
    #[inline]
    pub(crate) fn end(&mut self, operations: usize) {
        self.finished += operations as u64;
        self.is_first = false;
        self.counter.0.store(self.finished, Relaxed);
        if let Some(started) = self.started.take()
            && self.meter.reached(Phase::Timed)
        {
            self.latencies.push(started.elapsed());
        }
    }

    #[inline]
    pub(crate) fn is_first(&self) -> bool {
        self.is_first
    }

    pub(crate) fn latencies(self) -> Latencies {
        self.latencies
    }
}
