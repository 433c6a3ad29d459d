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
        let (arguments, handler) = self.arguments_above(handler);
        // SAFETY: the handler, the function and the arguments are on the stack.
        let status = self.enter(|lua| unsafe {
            lua_pcallk(lua.state(), arguments, LUA_MULTRET, handler, 0, None)
        });
        self.outcome(status)
    }

    /// Like [`call_slots`](Self::call_slots), within an [`enter`](Self::enter), and with no results.
    #[inline(always)]
    pub(crate) fn run_entered(&mut self, handler: StackIndex) -> Result<()> {
        let (arguments, handler) = self.arguments_above(handler);
        // SAFETY: the handler, the function and the arguments are on the stack.
        let status = unsafe { lua_pcallk(self.state(), arguments, 0, handler, 0, None) };
        self.flag_stop();
        self.outcome(status)
    }

    #[inline(always)]
    fn arguments_above(&self, handler: StackIndex) -> (c_int, c_int) {
        let arguments = (self.stack_height() as c_int) - (handler.get() as c_int) - 1;
        assert!(arguments >= 0);
        (arguments, handler.get() as c_int)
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
            LUA_OK => self.verdict().map_or(Ok(()), Err),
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
