//! The two ways into Lua: a protected allocation, and a protected call with a traceback.

use std::ffi::c_int;

use lua_sys::*;

use super::{Lua, StackIndex, backend, traceback};
use crate::error::Result;

impl Lua {
    /// Runs C API calls that allocate, and so may raise and run finalizers.
    ///
    /// Stack: `body` replaces the top `inputs` values. After an error they are gone.
    ///
    /// # Safety
    /// `body` uses negative and pseudo indices only, runs no metamethod and does not panic. The
    /// caller has made room for what it pushes.
    #[inline]
    pub(super) unsafe fn protect(
        &mut self,
        inputs: usize,
        body: impl FnOnce(*mut lua_State) + Copy,
    ) -> Result<()> {
        // SAFETY: the caller's promise; a `Copy` closure has nothing to drop.
        let status = self.enter(|lua| unsafe { backend::protect(lua.state(), inputs, &body) });
        if status != LUA_OK {
            return Err(self.pop_error(status));
        }
        Ok(())
    }

    /// Pushes the message handler that [`call_slots`](Self::call_slots) needs.
    #[inline(always)]
    pub(crate) fn push_handler(&mut self) -> Result<()> {
        self.push_entry(traceback::handler)
    }

    /// Calls the value just above `handler` with all the values above that.
    ///
    /// Stack: the handler stays, and all results replace the function and its arguments.
    #[inline(always)]
    pub(crate) fn call_slots(&mut self, handler: StackIndex) -> Result<()> {
        let status = self.enter(|lua| lua.call_above(handler, true));
        self.outcome(status)
    }

    /// Like [`call_slots`](Self::call_slots), within an [`enter`](Self::enter), and with no results.
    #[inline(always)]
    pub(crate) fn run_entered(&mut self, handler: StackIndex) -> Result<()> {
        let status = self.call_above(handler, false);
        self.outcome(status)
    }

    #[inline(always)]
    fn call_above(&mut self, handler: StackIndex, keeps_results: bool) -> c_int {
        assert!(handler.get() < self.stack_height());
        // SAFETY: the handler and the function are on the stack.
        unsafe { backend::call(self.state(), handler.get(), keeps_results) }
    }

    #[inline(always)]
    fn outcome(&mut self, status: c_int) -> Result<()> {
        if status != LUA_OK || self.vm().failures.need_attention() {
            return self.after_call(status);
        }
        Ok(())
    }

    #[cold]
    fn after_call(&mut self, status: c_int) -> Result<()> {
        let outcome = match status {
            LUA_OK => self.stop_error().map_or(Ok(()), Err),
            _ => Err(self.pop_error(status)),
        };
        self.attend();
        outcome
    }

    /// Whether the host has control: no Lua function or callback is running.
    pub(crate) fn is_outermost(&self) -> bool {
        traceback::frame(self.state(), 0).is_none()
    }
}
