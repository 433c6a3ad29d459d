//! The clocks that a time limit can go by, in nanoseconds.

use std::time::Duration;

/// What a time limit counts: see [`EnvBuilder::clock`](crate::EnvBuilder::clock).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Clock {
    /// The time that passes, also while the thread sleeps or waits for a processor.
    #[default]
    Wall,
    /// The time for which the `Env`'s thread runs, host functions included. Only Unix has it.
    Cpu,
}

pub(super) fn nanoseconds(span: Duration) -> u64 {
    span.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl Clock {
    /// `None` if this system lacks the clock. It takes no lock, so a forked child can call it.
    #[cfg(unix)]
    pub(super) fn read(self) -> Option<u64> {
        let id = match self {
            Self::Wall => libc::CLOCK_MONOTONIC,
            Self::Cpu => libc::CLOCK_THREAD_CPUTIME_ID,
        };
        // SAFETY: zero is a valid `timespec`, and the call only fills it in.
        let (status, time) = unsafe {
            let mut time: libc::timespec = std::mem::zeroed();
            (libc::clock_gettime(id, &mut time), time)
        };
        (status == 0).then(|| nanoseconds(Duration::new(time.tv_sec as u64, time.tv_nsec as u32)))
    }

    #[cfg(not(unix))]
    pub(super) fn read(self) -> Option<u64> {
        use std::{sync::LazyLock, time::Instant};

        static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
        (self == Self::Wall).then(|| nanoseconds(ORIGIN.elapsed()))
    }

    /// The reading of a clock that the system is known to have.
    pub(super) fn now(self) -> u64 {
        self.read().unwrap_or_default()
    }
}
