//! Durations as the server takes them. They round up, because zero means "now" or "for ever".

use crate::{error::Result, resp::Reply};
use std::time::{Duration, SystemTime};

pub(crate) fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_nanos().div_ceil(1_000_000)).unwrap_or(i64::MAX)
}

pub(crate) fn whole_seconds(duration: Duration) -> u64 {
    millis(duration).unsigned_abs().div_ceil(1000)
}

/// The timeout of a blocking command, where 0 waits for ever.
pub(crate) fn seconds(wait: Option<Duration>) -> f64 {
    // Redis 6.2 truncates even 0.001 to 0.
    wait.map_or(0.0, |wait| millis(wait).max(2) as f64 / 1000.0)
}

/// The same for the commands that take milliseconds.
pub(crate) fn timeout_millis(wait: Option<Duration>) -> i64 {
    // The server refuses a timeout that overflows its clock.
    wait.map(millis).filter(|&wait| wait < i64::MAX / 2).map_or(0, |wait| wait.max(1))
}

/// A moment since 1970. An earlier one is just as past, and 0 would be refused or mean "never".
pub(crate) fn unix_millis(time: SystemTime) -> i64 {
    millis(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()).max(1)
}

impl Reply<'_> {
    /// A duration in milliseconds, which is negative where there is none.
    pub(crate) fn duration(self) -> Result<Option<Duration>> {
        Ok(self.unless_negative()?.map(Duration::from_millis))
    }

    /// A duration in milliseconds. A clock that was set back can make it negative, which counts as 0.
    pub(crate) fn elapsed(self) -> Result<Duration> {
        self.duration().map(Option::unwrap_or_default)
    }

    /// A moment in milliseconds since 1970, which is negative where there is none.
    pub(crate) fn moment(self) -> Result<Option<SystemTime>> {
        Ok(self.duration()?.and_then(|since| SystemTime::UNIX_EPOCH.checked_add(since)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_none_and_an_endless_duration_wait_for_ever() {
        let waits = [Duration::ZERO, Duration::from_micros(1001), Duration::MAX];
        assert_eq!(waits.map(Some).map(timeout_millis), [1, 2, 0]);
        assert_eq!(timeout_millis(None), 0);
    }

    #[test]
    fn a_moment_rounds_up_and_is_never_zero() {
        let (epoch, step) = (SystemTime::UNIX_EPOCH, Duration::from_micros(2500));
        assert_eq!([epoch - step, epoch, epoch + step].map(unix_millis), [1, 1, 3]);
    }
}
