//! The two ways into Lua: a protected allocation, and a protected call with a traceback.

use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use lua_sys::*;

use super::deferred::run_deferred;
use super::failure::pop_error;
use crate::error::Result;
use crate::vm::debug::records::Calls;
use crate::vm::debug::traceback::message_handler;
use crate::vm::guest::is_idle;
use crate::vm::interrupts::stop_error;
use crate::vm::native_stack::enter;
use crate::vm::{CFunction, Lua, StackIndex, State, backend};

impl Lua {
    /// Runs C API calls that allocate, and so may raise and run finalizers.
    ///
    /// Stack: `body` replaces the top `inputs` values. After an error they are gone.
    ///
    /// # Safety
    /// `body` uses negative and pseudo indices only, runs no metamethod and does not panic. The
    /// caller has made room for what it pushes.
    #[inline]
    pub(in crate::vm) unsafe fn protect(
        &mut self,
        inputs: usize,
        body: impl FnOnce(State) + Copy,
    ) -> Result<()> {
        // SAFETY: the caller has pushed the inputs and made room. A `Copy` closure has nothing to
        // drop if Lua raises.
        let status = enter(self, |lua| unsafe { backend::protect(lua.state(), inputs, &body) });
        if status != LUA_OK { Err(pop_error(self, status)) } else { Ok(()) }
    }

    /// Pushes the message handler that [`call_slots`](Self::call_slots) needs.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn push_handler(&mut self) -> Result<()> {
        self.push_function(CFunction(message_handler))
    }

    /// Calls the value just above `handler` with all the values above that.
    ///
    /// Stack: the handler stays, and all results replace the function and its arguments.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn call_slots(&mut self, handler: StackIndex) -> Result<()> {
        let status = enter(self, |lua| lua.call_above(handler, true));
        self.call_outcome(status)
    }

    /// Like [`call_slots`](Self::call_slots), but keeps no results.
    ///
    /// # Safety
    /// The caller is inside [`enter`], which has found room on the native stack.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) unsafe fn run_entered(&mut self, handler: StackIndex) -> Result<()> {
        let status = self.call_above(handler, false);
        self.call_outcome(status)
    }

    #[cfg_attr(optimized, inline(always))]
    fn call_above(&mut self, handler: StackIndex, keeps_results: bool) -> c_int {
        assert!(handler.get() < self.stack_height());
        // SAFETY: the handler and the function are on the stack.
        unsafe { backend::call(self.state(), handler.get(), keeps_results) }
    }

    #[cfg_attr(optimized, inline(always))]
    fn call_outcome(&mut self, status: c_int) -> Result<()> {
        if status != LUA_OK || self.vm().deferred.is_due() {
            return self.after_call(status);
        }
        Ok(())
    }

    #[cold]
    fn after_call(&mut self, status: c_int) -> Result<()> {
        let outcome = match status {
            LUA_OK => stop_error(self).map_or(Ok(()), Err),
            _ => Err(pop_error(self, status)),
        };
        run_deferred(self);
        outcome
    }

    /// Whether the host has control: no Lua function or callback is running, or this is an idle
    /// guest.
    pub(crate) fn is_outermost(&self) -> bool {
        Calls::running(self).get(0).is_none() || is_idle(self)
    }

    /// Runs `body`, then `cleanup`, also if `body` panics.
    #[inline]
    pub(crate) fn finally<R>(
        &mut self,
        body: impl FnOnce(&mut Lua) -> R,
        cleanup: impl FnOnce(&mut Lua),
    ) -> R {
        let outcome = catch_unwind(AssertUnwindSafe(|| body(self)));
        cleanup(self);
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// Calls `body` as a C function on the top `inputs` values, with a traceback handler, and
    /// leaves what it leaves in their place.
    ///
    /// # Safety
    /// `body` keeps the rules of the C API, and holds nothing that needs a drop while it can raise.
    pub(crate) unsafe fn call_raw<F: FnOnce(State)>(
        &mut self,
        inputs: usize,
        body: F,
    ) -> Result<()> {
        unsafe extern "C-unwind" fn run<F: FnOnce(State)>(state: State) -> c_int {
            // SAFETY: `call_raw` passes its `body` last, and it outlives this call.
            unsafe {
                let body = lua_touserdata(state, -1).cast::<Option<F>>();
                lua_pop(state, 1);
                if let Some(body) = (*body).take() {
                    body(state);
                }
                lua_gettop(state)
            }
        }
        let mut body = Some(body);
        let handler = StackIndex::new(self.stack_height() - inputs + 1);
        self.push_handler()?;
        self.push_function(CFunction(run::<F>))?;
        self.rotate(handler, 2);
        self.push_light_userdata((&raw mut body).cast())?;
        self.call_slots(handler)?;
        self.rotate(handler, -1);
        self.pop(1);
        Ok(())
    }
}
