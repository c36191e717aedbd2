//! What a process asks the server about a lock, and what it can hear back.

use std::time::Duration;

use crate::durable::{LONGEST_WAIT, LinkId, Time};

pub(super) const STEP: &str = include_str!("step.lua");
pub(super) const SOLO: &str = include_str!("solo.lua");

/// How many fences one stamp of the server yields, and so the most guards in a turn.
pub(super) const FENCES_PER_STAMP: u64 = 64;
const LONGEST_QUEUE_LIFE: Duration = Duration::from_secs(3);

/// The options of a `Lock` that decide which grants suit a waiter.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Terms {
    pub(super) ttl: Duration,
    pub(super) renew: bool,
    /// How many guards in a row this process may have before it queues again.
    pub(super) turn: u64,
}

impl Terms {
    /// How long a place in the server's queue lasts without a heartbeat.
    pub(super) fn queue_life(&self) -> Duration {
        self.ttl.min(LONGEST_QUEUE_LIFE)
    }

    pub(super) fn heartbeat(&self) -> Duration {
        self.queue_life() / 3
    }

    /// How long one WAIT for the replicas may take.
    pub(super) fn replica_patience(&self) -> Duration {
        (self.ttl / 10).min(LONGEST_WAIT)
    }

    /// Whether a lease that is valid `until` then leaves a new guard the time to renew it.
    pub(super) fn worth_entering(&self, until: Time, now: Time) -> bool {
        until >= now + self.heartbeat()
    }
}

/// Until when a `life` that the server confirmed can be relied on. It counts from the moment the
/// request was `sent`, and a tenth is left for clock drift and late timers.
pub(super) fn valid_until(sent: Time, life: Duration) -> Time {
    sent + (life - life / 10)
}

/// How a waiter hears of its grant.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Sharded,
    Plain,
    Polling,
}

/// Names one attempt to get the lock. It is queued at most once.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Token {
    pub(super) serial: u64,
    pub(super) mode: Mode,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Op {
    /// Take the lock if it is free and nobody is queued.
    Try,
    /// The same, or else join the queue.
    Join,
    /// Keep the place in the queue, claim a grant, or learn what became of an unanswered request.
    Poll,
    Renew,
    /// Release the lock or leave the queue, whichever applies, and hand the lock on.
    Release,
    /// Release without the companion, which may be on another node while the slot migrates.
    Delete,
}

impl Op {
    pub(super) fn word(self) -> &'static str {
        match self {
            Self::Try => "try",
            Self::Join => "join",
            Self::Poll => "poll",
            Self::Renew => "renew",
            Self::Release => "release",
            Self::Delete => "delete",
        }
    }

    /// Whether it runs in [`SOLO`] rather than [`STEP`].
    pub(super) fn is_solo(self) -> bool {
        matches!(self, Self::Renew | Self::Delete)
    }

    pub(super) fn is_release(self) -> bool {
        matches!(self, Self::Release | Self::Delete)
    }

    pub(super) fn asks_for_grant(self) -> bool {
        matches!(self, Self::Try | Self::Join | Self::Poll)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Request {
    pub(super) op: Op,
    pub(super) token: Token,
    pub(super) terms: Terms,
}

/// A waiter's view of the server's queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Place {
    pub(super) link: LinkId,
    pub(super) holder_expires_in: Option<Duration>,
    /// The holder is another library's client, which will publish nothing.
    pub(super) foreign_holder: bool,
    /// Counted only for a waiter that has to poll.
    pub(super) ahead: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Answer {
    Owner {
        stamp: u64,
    },
    Renewed,
    Released,
    Busy,
    Queued(Place),
    /// The token is neither the owner nor in the queue.
    Gone,
    /// The primary granted or renewed, but not every replica confirmed it.
    NotReplicated,
    /// Not sent, because a holder from before the server started may still be valid.
    TooEarly {
        until: Time,
        restarted: bool,
    },
    /// The server could not be reached, or refused for now.
    NotRun,
    /// The request may have run, and may yet.
    Unknown,
    /// An error that asking again will not cure.
    Refused,
}

impl Answer {
    /// Reads the numbers in a reply of [`STEP`] or [`SOLO`] that came over `link`.
    pub(super) fn parse(reply: &[i64], link: LinkId) -> Option<Self> {
        Some(match *reply {
            [0] => Self::Gone,
            [2] => Self::Busy,
            [3] => Self::Released,
            [4] => Self::Renewed,
            [stamp] => Self::Owner { stamp: stamp.try_into().ok()? },
            [ttl, foreign, ahead] => Self::Queued(Place {
                link,
                holder_expires_in: ttl.try_into().ok().map(Duration::from_millis),
                foreign_holder: foreign == 1,
                ahead: ahead.try_into().ok()?,
            }),
            _ => return None,
        })
    }

    /// Whether it counts only once the replicas have it.
    pub(super) fn needs_replicas(self) -> bool {
        matches!(self, Self::Owner { .. } | Self::Renewed)
    }
}

/// A grant that a releaser published.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Push {
    pub(super) serial: u64,
    pub(super) stamp: u64,
    /// The link it came over, if a grant there needs no replicas. Otherwise the push is only a hint to
    /// claim the grant.
    pub(super) final_on: Option<LinkId>,
}
