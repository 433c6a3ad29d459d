//! The hook, and the handing over of the clock between coroutines.
//!
//! Lua keeps one hook for each thread. [`Watch::sync_hook`] alone sets it and [`hook`] gets every
//! event, for the clock and for the host's own hook.

use std::ffi::c_int;

use lua_sys::*;

use super::{Watch, debugger, pace};
use crate::vm::{Lua, State};

/// As a hook's count, marks a coroutine that a stop has killed. Lua may have left its hooks off
/// for good, so nothing may run on it again.
const KILLED: c_int = c_int::MAX;

/// After this many raises, the hook ends a coroutine by suspending it. Each `pcall` that catches
/// walks the whole stack, and a coroutine that yields can nest a hundred thousand of them.
const PATIENCE: u32 = 4;

impl Watch {
    /// Gives a live thread the hook that is due. This neither allocates nor reads the stack.
    pub(super) fn sync_hook(&self, thread: State) {
        let wanted = self.debugger.mask.get();
        let (count, mask) = if self.is_on() {
            let count = if self.is_stopping() { 1 } else { self.pace.period() as c_int };
            (count, wanted | LUA_MASKCOUNT | if self.counts_calls() { LUA_MASKCALL } else { 0 })
        } else {
            // Calls show which coroutine runs next.
            (0, if wanted == 0 { 0 } else { wanted | LUA_MASKCALL })
        };
        // SAFETY: the thread is alive, and Lua allows this call at any moment.
        unsafe {
            if (lua_gethookcount(thread), lua_gethookmask(thread)) != (count, mask) {
                lua_sethook(thread, Some(hook), mask, count);
            }
        }
    }

    /// C functions can be called without any instruction in between, as `__close` for one. With a
    /// large block about, they can be slow or many.
    fn counts_calls(&self) -> bool {
        self.pace.period() < pace::LONGEST
    }
}

unsafe extern "C-unwind" fn hook(state: State, record: *mut lua_Debug) {
    // SAFETY: Lua calls this on a thread of the `Env`, and nothing here needs a drop. The token
    // only leads to the watch.
    unsafe {
        let watch = &Lua::new(state).vm().watch;
        #[cfg(not(direct))]
        watch.growth.last.set(None);
        if (*record).event != LUA_HOOKCOUNT {
            let is_call = matches!((*record).event, LUA_HOOKCALL | LUA_HOOKTAILCALL);
            let is_counted = is_call && watch.counts_calls();
            if is_counted && (watch.is_stopping() || watch.step()) && is_script_call(state) {
                halt(state);
            }
            return debugger::on_event(watch, state, record);
        }
        let must_stop = watch.poll();
        watch.sync_hook(state);
        if !must_stop {
            return;
        }
        watch.raises.update(|raises| raises.saturating_add(1));
        let can_park = state == watch.running.get() && lua_isyieldable(state) != 0;
        if watch.raises.get() <= PATIENCE || !can_park {
            halt(state);
        }
        watch.parked.set(true);
        lua_yield(state, 0);
    }
}

/// Whether the call that is starting can be a script's `__close`. The bridge's own cleanup must go
/// on: it closes userdata, and passes its protected bodies last.
unsafe fn is_script_call(state: State) -> bool {
    // SAFETY: a call hook sees the callee's frame, and these calls only read it.
    unsafe {
        lua_gettop(state) > 0
            && matches!(lua_type(state, 1), LUA_TTABLE | LUA_TSTRING)
            && lua_type(state, -1) != LUA_TLIGHTUSERDATA
    }
}

/// Raises the stop.
///
/// # Safety
/// `state` is running, and no frame between here and Lua holds a value that needs a drop.
#[cold]
pub(in crate::vm) unsafe fn halt(state: State) -> ! {
    // SAFETY: the caller's promise. Lua raises this very string as a memory error.
    unsafe {
        let vm = Lua::new(state).vm();
        vm.watch.note_place(state);
        luaL_checkstack(state, 1, std::ptr::null());
        lua_rawgeti(state, LUA_REGISTRYINDEX, vm.fixed().out_of_memory.slot().into());
        lua_error(state);
        std::hint::unreachable_unchecked()
    }
}

/// Runs `body`, which runs code on `thread` and does not raise, with the clock's eye on `thread`.
pub(in crate::vm) fn switch(watch: &Watch, thread: State, body: impl FnOnce() -> c_int) -> c_int {
    if !watch.is_on() {
        if watch.debugger.mask.get() != 0 {
            watch.sync_hook(thread);
        }
        return body();
    }
    // A new coroutine has a fresh count, so the hook alone might never run.
    watch.step();
    let resumer = watch.running.replace(thread);
    watch.sync_hook(thread);
    let status = body();
    watch.running.set(resumer);
    watch.sync_hook(resumer);
    status
}

/// `lua_resume`. A coroutine that is stopped ends, with an error value on its top.
///
/// # Safety
/// As for `lua_resume`; `from` is the running thread of an `Env`.
#[inline]
pub(in crate::vm) unsafe fn resume_thread(
    thread: State,
    from: State,
    arguments: c_int,
    results: &mut c_int,
) -> c_int {
    // SAFETY: the caller's promise. A thread that was closed has room for a value.
    unsafe {
        let vm = Lua::new(from).vm();
        if lua_status(thread) > LUA_YIELD {
            // Lua refuses, and a mark on the thread must stay.
            return lua_resume(thread, from, arguments, results);
        }
        let status = switch(&vm.watch, thread, || lua_resume(thread, from, arguments, results));
        if !vm.watch.is_stopping() {
            return status;
        }
        if vm.watch.parked.take() {
            close_thread(thread, from);
            lua_settop(thread, 0);
            lua_rawgeti(thread, LUA_REGISTRYINDEX, vm.fixed().out_of_memory.slot().into());
            return LUA_ERRMEM;
        }
        if lua_status(thread) > LUA_YIELD {
            vm.watch.note_place(thread);
            lua_sethook(thread, Some(hook), LUA_MASKCOUNT, KILLED);
        }
        status
    }
}

/// `lua_closethread`. A coroutine that a stop has killed counts as closed already.
///
/// # Safety
/// As for `lua_closethread`; `from` is the running thread of an `Env`.
pub(in crate::vm) unsafe fn close_thread(thread: State, from: State) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        let vm = Lua::new(from).vm();
        let watch = &vm.watch;
        // Closing would hand the caller's count of C calls on to every later finalizer.
        let is_spared = thread == vm.finalizer_thread.get();
        if is_spared || watch.is_on() && lua_gethookcount(thread) == KILLED {
            return LUA_OK;
        }
        switch(watch, thread, || lua_closethread(thread, from))
    }
}
