//! Control of Lua's collector.

use std::ffi::c_int;

use lua_sys::*;

use super::reclaim::{is_reclaiming, reclaim_now};
use crate::error::{Error, Result};
use crate::vm::Lua;
use crate::vm::calls::deferred::run_deferred;
use crate::vm::calls::failure::forget_error_values;
use crate::vm::native_stack::enter;

/// How Lua's collector works. A parameter of 0 keeps its current value; section 2.5 of Lua's
/// manual explains them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GcMode {
    /// Collects in small steps. This is the default.
    Incremental {
        /// Starts a cycle when memory reaches this percentage of the last one's; at most 1000.
        pause: u16,
        /// The collector's speed relative to allocation; at most 1000.
        step_multiplier: u16,
        /// The base-2 logarithm of the bytes allocated between steps; at most 40. On a 32-bit
        /// target, more than 24 counts as 24.
        step_size: u8,
    },
    /// Collects young objects often, and all objects seldom.
    Generational {
        /// The growth, in percent, that starts a minor collection; at most 100.
        minor_multiplier: u8,
        /// The growth, in percent, that starts a major collection; at most 1000.
        major_multiplier: u16,
    },
}

impl Lua {
    /// Runs a full collection, with its finalizers.
    pub fn collect_garbage(&mut self) -> Result<()> {
        forget_error_values(self);
        enter(self, |lua| {
            // SAFETY: a collection raises nothing: finalizers run under their own protection. It
            // takes no frame, so it works when there is no memory for one.
            unsafe { lua_gc(lua.state(), LUA_GCCOLLECT) };
            // If the reclaimer is running, its finalizer has just done this.
            if !is_reclaiming(lua) {
                reclaim_now(lua);
            }
        });
        run_deferred(self);
        Ok(())
    }

    /// Collects as much as allocating `kibibytes` would, or one basic step for 0. Returns whether
    /// that finished a cycle.
    pub fn step_gc(&mut self, kibibytes: u32) -> Result<bool> {
        let size = kibibytes.try_into().unwrap_or(c_int::MAX);
        Ok(control_gc(self, LUA_GCSTEP, [size, 0, 0])? == 1)
    }

    /// Stops or restarts automatic collection. Explicit steps and collections still work.
    pub fn set_gc_running(&mut self, running: bool) -> Result<()> {
        control_gc(self, if running { LUA_GCRESTART } else { LUA_GCSTOP }, [0; 3]).map(drop)
    }

    /// Changes the collector's mode.
    ///
    /// # Errors
    /// If a parameter is above its limit.
    pub fn set_gc_mode(&mut self, mode: GcMode) -> Result<()> {
        let (what, values, limits) = match mode {
            GcMode::Incremental { pause, step_multiplier, step_size } => {
                (LUA_GCINC, [pause, step_multiplier, step_size.into()], [1000, 1000, 40])
            }
            GcMode::Generational { minor_multiplier, major_multiplier } => {
                (LUA_GCGEN, [minor_multiplier.into(), major_multiplier, 0], [100, 1000, 0])
            }
        };
        if values.iter().zip(limits).any(|(&value, limit)| value > limit) {
            return Err(Error::usage(format!("{mode:?} is out of range")));
        }
        // Lua multiplies a step's bytes, which would overflow 32 bits and make the steps tiny.
        let [a, b, step_size] = values.map(c_int::from);
        let step_size = if usize::BITS == 32 { step_size.min(24) } else { step_size };
        control_gc(self, what, [a, b, step_size]).map(drop)
    }
}

/// Calls `lua_gc`, which may run finalizers. Inside a finalizer it does nothing.
fn control_gc(lua: &mut Lua, what: c_int, [a, b, c]: [c_int; 3]) -> Result<c_int> {
    forget_error_values(lua);
    let mut answer = 0;
    // SAFETY: no option reads more than three integers, and the body owns nothing.
    unsafe { lua.guard().call_raw(0, |state| answer = lua_gc(state, what, a, b, c)) }?;
    Ok(answer)
}
