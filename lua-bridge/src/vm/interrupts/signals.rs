//! The word through which any thread interrupts an `Env`, and the handle that cancels with it.

use std::ffi::c_int;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicI32, AtomicU64};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::Waker;

use crate::vm::State;

/// It is time to look at the clock.
pub(super) const TICK: i32 = 1;
/// The host has asked to cancel, and no call has failed for it yet.
pub(super) const CANCEL: i32 = 2;
/// The running call is stopping.
pub(super) const STOP: i32 = 4;
/// The answer of the `Env`'s cancel check may have changed: see `cancel_check`.
pub(super) const RECHECK: i32 = 8;
/// The debugger's client has sent something.
#[cfg(feature = "debugger")]
pub(in crate::vm) const REQUEST: i32 = 16;
/// The profiler is due for a sample.
#[cfg(feature = "profiler")]
pub(in crate::vm) const SAMPLE: i32 = 32;
/// The interpreter is to look at this word before every instruction.
#[cfg(feature = "profiler")]
pub(in crate::vm) const EACH_INSTRUCTION: i32 = 64;

/// Its first fields are `BridgeSignals` in `vendor/patch/limits/luabridge_limits.h`. The timer and
/// the cancel handles share it, so it can outlive its `Env`.
#[derive(Debug)]
#[repr(C)]
pub(in crate::vm) struct Signals {
    word: AtomicI32,
    must_stop: unsafe extern "C" fn(State) -> c_int,
    /// The wall clock just after the timer last set [`TICK`]. The timer's lock guards it.
    pub ticked_at: AtomicU64,
    /// Whoever last polled the `Env`'s futures. No script runs meanwhile that could see a request.
    driver: Mutex<Option<Waker>>,
}

impl Default for Signals {
    fn default() -> Self {
        let (word, ticked_at, driver) = Default::default();
        Self { word, must_stop: super::must_stop_callback, ticked_at, driver }
    }
}

impl Signals {
    #[cfg_attr(optimized, inline(always))]
    pub fn bits(&self) -> i32 {
        self.word.load(Relaxed)
    }

    /// Whoever clears the bit sees what this thread wrote before it.
    pub fn set(&self, bit: i32) {
        self.word.fetch_or(bit, AcqRel);
    }

    /// Chooses whom the next request to cancel wakes, and returns the one before.
    pub fn replace_driver(&self, driver: Option<Waker>) -> Option<Waker> {
        std::mem::replace(&mut self.driver.lock().unwrap_or_else(PoisonError::into_inner), driver)
    }

    /// Returns whether the bit was set.
    pub fn clear(&self, bit: i32) -> bool {
        self.word.fetch_and(!bit, AcqRel) & bit != 0
    }
}

/// Stops an [`Env`](crate::Env)'s script from any thread.
///
/// ```
/// use lua_bridge::{Env, ErrorKind};
///
/// let mut env = Env::builder().cancellable().build()?;
/// let handle = env.cancel_handle()?;
/// std::thread::spawn(move || handle.cancel());
/// assert_eq!(env.exec("while true do end").unwrap_err().kind(), ErrorKind::Cancelled);
/// assert_eq!(env.eval::<i32>("return 1 + 1")?, 2);
/// # Ok::<(), lua_bridge::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct CancelHandle(pub(super) Arc<Signals>);

impl CancelHandle {
    /// Makes the running call fail with [`Cancelled`](crate::ErrorKind::Cancelled), or the next one
    /// if none runs. That failure uses the request up. Once the `Env` is gone, this does nothing.
    ///
    /// If no script runs, but the host awaits calls whose tasks are waiting, those all fail.
    pub fn cancel(&self) {
        self.0.set(CANCEL);
        if let Some(driver) = self.0.replace_driver(None) {
            driver.wake();
        }
    }

    /// Withdraws a request that no call has seen, and returns whether there was one.
    pub fn reset(&self) -> bool {
        self.0.clear(CANCEL)
    }

    /// Has the `Env` ask its cancel check again. That stops nothing unless the check says so.
    #[cfg(feature = "async")]
    pub(crate) fn recheck(&self) {
        self.0.set(RECHECK);
    }
}
