//! The profiler: where scripts spend their time, or allocate.

mod recorder;
mod report;
mod ticker;

use std::cell::RefCell;

use self::recorder::Recorder;
pub use self::report::Profile;
use self::ticker::Ticker;
use super::names::ModuleNames;
use crate::error::{Error, Result};
use crate::vm::tools::require_tools;
use crate::vm::tools::sampling::{Pace, Sample, bytes_allocated, sample_alarm, set_pace};
use crate::vm::{Lua, despite_limit, despite_stop};

/// What the profiler measures: see [`Lua::start_profiler`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Profiling {
    /// Time by the wall clock, in samples.
    Time {
        /// From 1 to 10,000.
        per_second: u32,
    },
    /// The bytes that each line allocates, whether or not they are freed later. Scripts run several
    /// times slower meanwhile.
    Allocations,
}

const FASTEST: u32 = 10_000;

/// This folder's part of an `Env`.
#[derive(Default)]
pub(crate) struct ProfilerState(RefCell<Option<(Meter, Recorder)>>);

/// Tells how much was spent since the last sample.
enum Meter {
    Time(Ticker),
    /// How much had been allocated by then.
    Allocations(usize),
}

impl Lua {
    /// Starts to record where scripts spend their time, or allocate.
    ///
    /// ```
    /// use lua_bridge::{Env, Profiling};
    ///
    /// let mut env = Env::new()?;
    /// env.start_profiler(Profiling::Allocations)?;
    /// env.exec("local small = {}\nlocal large = ('x'):rep(1000000)")?;
    /// let profile = env.stop_profiler()?;
    /// assert!(profile.total() > 1_000_000);
    /// assert!(profile.folded().contains("main chunk (chunk:2);string.rep [C] "));
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the profiler is running already, the rate is out of range, or time is to be sampled where
    /// there are no threads. Also in a module, which has no VM of its own.
    pub fn start_profiler(&mut self, what: Profiling) -> Result<()> {
        require_tools("the profiler")?;
        if self.shared().profiler.0.borrow().is_some() {
            return Err(Error::usage("the profiler is running already"));
        }
        let (meter, pace) = match what {
            Profiling::Time { per_second: per_second @ 1..=FASTEST } => {
                (Meter::Time(Ticker::start(per_second, sample_alarm(self))?), Pace::OnAlarm)
            }
            Profiling::Time { per_second } => {
                let message =
                    format!("the profiler takes 1 to {FASTEST} samples a second, not {per_second}");
                return Err(Error::usage(message));
            }
            Profiling::Allocations => (Meter::Allocations(bytes_allocated(self)), Pace::Always),
        };
        self.shared().profiler.0.replace(Some((meter, Recorder::default())));
        set_pace(self, pace);
        Ok(())
    }

    /// Stops the profiler, and gives what it has recorded.
    ///
    /// # Errors
    /// If it is not running.
    pub fn stop_profiler(&mut self) -> Result<Profile> {
        let running = self.shared().profiler.0.take();
        let (meter, recorder) =
            running.ok_or_else(|| Error::usage("the profiler is not running"))?;
        let unit = if matches!(meter, Meter::Time(_)) { "samples" } else { "bytes" };
        // This ends the thread, so that no later request for a sample stays unanswered.
        drop(meter);
        set_pace(self, Pace::Never);
        // The profile of a script that has run into its limits is the most wanted of all.
        let names = despite_stop(self, |lua| despite_limit(lua, ModuleNames::find));
        Ok(recorder.finish(&names.unwrap_or_default(), unit))
    }
}

/// Charges what was spent since the last sample to this one's stack.
pub(crate) fn take_sample(lua: &Lua, sample: Sample) {
    let Some((meter, recorder)) = &mut *lua.shared().profiler.0.borrow_mut() else { return };
    let spent = match meter {
        Meter::Time(ticker) => ticker.take_ticks(),
        Meter::Allocations(before) => {
            let now = bytes_allocated(lua);
            now.wrapping_sub(std::mem::replace(before, now))
        }
    };
    if spent > 0 {
        recorder.record(lua, &sample, spent as u64);
    }
}
