//! A monotonic clock in nanoseconds, cheap enough to read at every allocation.

use std::time::Duration;

#[cfg(target_os = "linux")]
mod source {
    use std::sync::LazyLock;

    type Query = unsafe extern "C" fn(libc::clockid_t, *mut libc::timespec) -> libc::c_int;

    #[inline]
    fn ask(query: Query) -> u64 {
        // SAFETY: zero is a valid `timespec`, and both queries only fill it in.
        let time = unsafe {
            let mut time: libc::timespec = std::mem::zeroed();
            query(libc::CLOCK_MONOTONIC_COARSE, &mut time);
            time
        };
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    }

    #[inline]
    pub fn now() -> u64 {
        ask(libc::clock_gettime)
    }

    /// How far a reading may lag. The kernel's tick can itself be late by a tick.
    pub fn lag() -> u64 {
        static TICK: LazyLock<u64> = LazyLock::new(|| ask(libc::clock_getres));
        2 * *TICK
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

    pub fn lag() -> u64 {
        0
    }
}

pub(super) use source::now;

/// The reading at which `span` has passed.
pub(super) fn after(span: Duration) -> u64 {
    (now() + source::lag()).saturating_add(span.as_nanos().try_into().unwrap_or(u64::MAX))
}
