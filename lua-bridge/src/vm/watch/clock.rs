//! A monotonic clock in nanoseconds, cheap enough to read at every allocation.

use std::time::Duration;

#[cfg(target_os = "linux")]
mod source {
    #[inline]
    fn read(clock: libc::clockid_t) -> u64 {
        // SAFETY: zero is a valid `timespec`, and the call only fills it in.
        let time = unsafe {
            let mut time: libc::timespec = std::mem::zeroed();
            libc::clock_gettime(clock, &mut time);
            time
        };
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    }

    /// The time of the kernel's last tick, which is never ahead of [`exact`].
    #[inline]
    pub fn now() -> u64 {
        read(libc::CLOCK_MONOTONIC_COARSE)
    }

    pub fn exact() -> u64 {
        read(libc::CLOCK_MONOTONIC)
    }
}

#[cfg(not(target_os = "linux"))]
mod source {
    use std::sync::LazyLock;
    use std::time::Instant;

    pub fn now() -> u64 {
        static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
        ORIGIN.elapsed().as_nanos() as u64
    }

    pub use now as exact;
}

pub(super) use source::now;

/// The reading at which `span` has passed.
pub(super) fn after(span: Duration) -> u64 {
    source::exact().saturating_add(span.as_nanos().try_into().unwrap_or(u64::MAX))
}
