//! Deadlines and pauses between attempts.

use std::time::Duration;
use tokio::time::Instant;

/// Stands in for "never", and keeps sums of durations from overflowing an `Instant`.
const LONGEST: Duration = Duration::from_hours(10 * 365 * 24);

#[inline]
pub(crate) fn after(start: Instant, duration: Duration) -> Instant {
    start + duration.min(LONGEST)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Deadline {
    /// Counted from when the driver first sees the request, which saves each caller a clock read.
    After(Duration),
    At(Instant),
}

impl Deadline {
    #[inline]
    pub(super) fn resolve(self, now: Instant) -> Instant {
        match self {
            Self::After(timeout) => after(now, timeout),
            Self::At(deadline) => deadline,
        }
    }
}

/// Pauses that start at nothing and then double, with jitter so that clients do not move in step.
pub(crate) struct Backoff {
    first: Duration,
    longest: Duration,
    next: Duration,
}

impl Backoff {
    pub(crate) const fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest, next: Duration::ZERO }
    }

    /// For reaching a server that is away.
    pub(crate) const fn for_server() -> Self {
        Self::new(Duration::from_millis(5), Duration::from_millis(250))
    }

    pub(crate) fn next_pause(&mut self) -> Duration {
        let pause = self.next.mul_f64(0.5 + fastrand::f64() / 2.0);
        self.next = (self.next * 2).clamp(self.first, self.longest);
        pause
    }

    pub(crate) async fn pause(&mut self) {
        let pause = self.next_pause();
        if !pause.is_zero() {
            tokio::time::sleep(pause).await;
        }
    }

    pub(crate) fn reset(&mut self) {
        self.next = Duration::ZERO;
    }
}
