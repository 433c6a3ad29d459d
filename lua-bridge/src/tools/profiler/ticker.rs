//! The thread that asks for samples.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};
use crate::vm::tools::Alarm;

/// Counts periods of time until it is dropped. One sample stands for all that have passed since the
/// last, so a long host function gets its full weight.
pub struct Ticker {
    shared: Arc<Counts>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Counts {
    ticks: AtomicUsize,
    is_over: AtomicBool,
}

impl Ticker {
    pub fn start(per_second: u32, alarm: Alarm) -> Result<Self> {
        let (shared, period) = (Arc::<Counts>::default(), Duration::from_secs(1) / per_second);
        let counts = shared.clone();
        let tick = move || {
            let mut due = Instant::now() + period;
            while !counts.is_over.load(Relaxed) {
                match due.checked_duration_since(Instant::now()) {
                    Some(rest) => thread::park_timeout(rest),
                    None => {
                        due += period;
                        counts.ticks.fetch_add(1, Relaxed);
                        alarm.ring();
                    }
                }
            }
        };
        let thread = thread::Builder::new().name("lua-profiler".into()).spawn(tick);
        let thread = thread.map_err(|it| Error::from(it).context("the profiler's thread"))?;
        Ok(Self { shared, thread: Some(thread) })
    }

    pub fn take_ticks(&self) -> usize {
        self.shared.ticks.swap(0, Relaxed)
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.shared.is_over.store(true, Relaxed);
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            _ = thread.join();
        }
    }
}
