//! The clock that leases are measured on.

use std::time::Duration;

/// A moment, as the time since some fixed point of this process's past.
pub(crate) type Time = Duration;

/// Goes on counting while the machine is suspended, which `Instant` does not do on Linux.
#[cfg(any(target_os = "linux", target_os = "android"))]
pub(crate) fn now() -> Time {
    read(rustix::time::ClockId::Boottime)
}

/// Goes on counting while the machine is suspended, which `Instant` does not do on Apple's systems.
#[cfg(target_vendor = "apple")]
pub(crate) fn now() -> Time {
    read(rustix::time::ClockId::Monotonic)
}

#[cfg(any(target_os = "linux", target_os = "android", target_vendor = "apple"))]
fn read(clock: rustix::time::ClockId) -> Time {
    let time = rustix::time::clock_gettime(clock);
    Duration::from_secs(time.tv_sec.unsigned_abs()) + Duration::from_nanos(time.tv_nsec as u64)
}

#[cfg(not(any(target_os = "linux", target_os = "android", target_vendor = "apple")))]
pub(crate) fn now() -> Time {
    static ORIGIN: std::sync::LazyLock<std::time::Instant> =
        std::sync::LazyLock::new(std::time::Instant::now);
    ORIGIN.elapsed()
}
