//! Durations as the server takes them. They round up, because zero means "now" or "for ever".

use std::time::Duration;

pub(crate) fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_nanos().div_ceil(1_000_000)).unwrap_or(i64::MAX)
}

/// The timeout of a blocking command, where 0 waits for ever.
pub(crate) fn seconds(wait: Option<Duration>) -> f64 {
    // Redis 6.2 truncates even 0.001 to 0.
    wait.map_or(0.0, |wait| millis(wait).max(2) as f64 / 1000.0)
}
