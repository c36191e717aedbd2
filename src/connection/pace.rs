//! When to write. Waiting for more callers saves system calls, but with all of them in one write the
//! client and the server take turns instead of working at once. No I/O.

use std::{ops::Range, time::Duration};
use tokio::time::Instant;

/// A write is worth splitting from this many commands and this long a wait for their replies.
const FEWEST_TO_SPLIT: usize = 32;
const SHORTEST_TO_SPLIT: Duration = Duration::from_micros(30);
/// The same on a runtime with several workers, where each further round also wakes a thread.
const SHORTEST_WITH_WORKERS: Duration = Duration::from_micros(120);
/// This much of a reply counts as one more command.
const REPLY_BYTES_PER_COMMAND: usize = 1000;
/// A longer wait for each command is the network's, or dwarfs the client's share of the work.
const LONGEST_TO_SPLIT: Duration = Duration::from_micros(12);

#[derive(Default)]
pub(super) struct Pace {
    has_workers: bool,
    /// Callers who have been answered, and will probably send again.
    expected: usize,
    /// How many had sent again when the driver last chose to wait for more.
    gathered: usize,
    /// When the only write in flight was made, until its first reply.
    lone_write: Option<Instant>,
    /// The bytes read since the last such write was first answered. The next replies are likely as large.
    heard: usize,
    /// One slow round may be chance.
    was_slow: bool,
    split: Split,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Split {
    #[default]
    None,
    /// This many more callers are answered before the pause.
    After(usize),
    /// Those who have been answered are yet to run.
    Waking,
    /// The others wait until the first half's next requests have been written.
    Gathering,
}

impl Pace {
    pub(super) fn with_workers(workers: usize) -> Self {
        Self { has_workers: workers > 1, ..Self::default() }
    }

    /// The numbers of waiting requests at which the driver lets other tasks run first: a woken driver
    /// runs next on tokio's multi-thread runtime, and would pay a system call for almost every command.
    #[inline]
    pub(super) fn too_few(&self) -> Range<usize> {
        self.gathered + 1..self.expected
    }

    pub(super) fn put_off(&mut self, waiting: usize) {
        self.gathered = waiting;
    }

    pub(super) fn collected(&mut self, requests: usize) {
        // Those who did not come while the driver waited for them are not expected any more.
        self.expected = match std::mem::take(&mut self.gathered) {
            0 => self.expected.saturating_sub(requests),
            _ => 0,
        };
    }

    pub(super) fn wrote(&mut self, was_idle: bool, now: Instant) {
        self.lone_write = was_idle.then_some(now);
    }

    /// `bytes` of replies have come. `owed` gives how many requests and commands are in flight.
    #[inline]
    pub(super) fn hearing(
        &mut self,
        bytes: usize,
        owed: impl FnOnce() -> (usize, usize),
        now: Instant,
    ) {
        let Some(waited) = self.lone_write.take().map(|written| now - written) else {
            self.heard = self.heard.saturating_add(bytes);
            return;
        };
        let shortest = if self.has_workers { SHORTEST_WITH_WORKERS } else { SHORTEST_TO_SPLIT };
        let (requests, commands) = if waited >= shortest { owed() } else { (0, 0) };
        let commands =
            commands + std::mem::replace(&mut self.heard, bytes) / REPLY_BYTES_PER_COMMAND;
        let longest = LONGEST_TO_SPLIT.saturating_mul(commands.try_into().unwrap_or(u32::MAX));
        let is_slow = requests > 1 && commands >= FEWEST_TO_SPLIT && waited <= longest;
        if std::mem::replace(&mut self.was_slow, is_slow) && is_slow {
            self.split = Split::After(requests / 2);
        }
    }

    /// How many callers may be answered now.
    #[inline]
    pub(super) fn allowance(&self) -> usize {
        match self.split {
            Split::None => usize::MAX,
            Split::After(callers) => callers,
            Split::Waking | Split::Gathering => 0,
        }
    }

    #[inline]
    pub(super) fn answered(&mut self, callers: usize) {
        self.expected += callers;
        if let Split::After(allowed) = self.split {
            self.split =
                if callers < allowed { Split::After(allowed - callers) } else { Split::Waking };
        }
    }

    /// The driver has written all that it had. Returns whether it must run again, for the callers
    /// that a split holds back.
    #[inline]
    pub(super) fn end_turn(&mut self) -> bool {
        self.split = match self.split {
            Split::Waking => Split::Gathering,
            Split::Gathering => Split::None,
            _ => return false,
        };
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Requests, commands, bytes of replies, and µs until those come.
    type Round = (usize, usize, usize, u64);

    /// Whether the second of two such rounds is split.
    fn splits_on(workers: usize, (requests, commands, reply_bytes, micros): Round) -> bool {
        let (mut pace, start) = (Pace::with_workers(workers), Instant::now());
        pace.hearing(reply_bytes, || (0, 0), start);
        for _ in 0..2 {
            assert_eq!(pace.allowance(), usize::MAX);
            pace.wrote(true, start);
            pace.hearing(
                reply_bytes,
                || (requests, commands),
                start + Duration::from_micros(micros),
            );
        }
        if pace.allowance() == usize::MAX {
            return false;
        }
        pace.answered(requests / 2);
        for _ in 0..2 {
            assert_eq!(pace.allowance(), 0);
            assert!(pace.end_turn());
        }
        assert_eq!((pace.allowance(), pace.end_turn()), (usize::MAX, false));
        true
    }

    #[test]
    fn only_a_write_that_keeps_the_server_busy_is_split() {
        assert!(splits_on(1, (50, 50, 3000, 50)));
        assert!(!splits_on(2, (50, 50, 3000, 50)), "waking a thread costs more than it gains");
        assert!(splits_on(2, (50, 50, 3000, 150)));
        assert!(splits_on(1, (4, 400, 3000, 300)));
        assert!(splits_on(1, (8, 8, 200_000, 800)), "large replies are work too");
        assert!(!splits_on(1, (64, 64, 3000, 25)), "the server is quick");
        assert!(!splits_on(1, (50, 50, 3000, 1100)), "the server is far");
        assert!(!splits_on(1, (16, 16, 1000, 150)), "a system call costs more than it gains");
        assert!(!splits_on(1, (1, 400, 3000, 300)), "there is one caller");
    }
}
