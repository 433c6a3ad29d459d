//! The word through which any thread interrupts an `Env`, and the handle that cancels with it.

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicI32, AtomicU64};

use crate::vm::State;

/// It is time to look at the clock.
pub(super) const TICK: i32 = 1;
/// The host has asked to cancel, and no call has failed for it yet.
pub(super) const CANCEL: i32 = 2;
/// The running call is stopping.
pub(super) const STOP: i32 = 4;
/// The answer of the `Env`'s cancel check may have changed: see `cancel_check`.
pub(super) const RECHECK: i32 = 8;

/// Its first fields are `BridgeSignals` in `vendor/patch/limits/luabridge_limits.h`. The timer and
/// the cancel handles share it, so it can outlive its `Env`.
#[derive(Debug)]
#[repr(C)]
pub(super) struct Signals {
    word: AtomicI32,
    must_stop: unsafe extern "C" fn(State) -> c_int,
    /// The wall clock just after the timer last set [`TICK`]. The timer's lock guards it.
    pub ticked_at: AtomicU64,
}

impl Default for Signals {
    fn default() -> Self {
        Self { word: 0.into(), must_stop: super::must_stop_callback, ticked_at: 0.into() }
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
    pub fn cancel(&self) {
        self.0.set(CANCEL);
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
