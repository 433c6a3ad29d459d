//! The functions of `coroutine` that run code, which take the clock along to the other thread.

use std::ffi::c_int;

use lua_sys::*;

use super::Call;
use crate::vm::watch::{close_thread, resume_thread};
use crate::vm::{State, traceback};

impl Call<'_> {
    fn thread_argument(self) -> State {
        // SAFETY: the promise of `new`.
        unsafe {
            let thread = lua_tothread(self.state, 1);
            luaL_argexpected(self.state, !thread.is_null(), 1, c"thread".as_ptr());
            thread
        }
    }

    /// Moves the top `count` values to a thread and runs it. Pushes and counts what it gives
    /// back, or pushes its error. Raises: the stop.
    ///
    /// # Safety
    /// The frame anchors the thread, and has that many values.
    #[inline(always)]
    unsafe fn transfer(self, thread: State, count: c_int) -> Option<c_int> {
        let (state, mut results) = (self.state, 0);
        // SAFETY: the caller's promise, and each move follows a check for room.
        unsafe {
            if lua_checkstack(thread, count) == 0 {
                lua_pushliteral(state, c"too many arguments to resume");
                return None;
            }
            lua_xmove(state, thread, count);
            let failed = resume_thread(thread, state, count, &mut results) > LUA_YIELD;
            if failed {
                lua_xmove(thread, state, 1);
            } else if lua_checkstack(state, results + 1) != 0 {
                lua_xmove(thread, state, results);
            } else {
                lua_pop(thread, results);
                lua_pushliteral(state, c"too many results to resume");
                return None;
            }
            if self.watch.is_stopping() {
                self.halt();
            }
            (!failed).then_some(results)
        }
    }
}

pub(super) unsafe extern "C-unwind" fn resume(state: State) -> c_int {
    // SAFETY: Lua calls this. Slot 1 anchors the thread until it gives way to the first result.
    unsafe {
        let call = Call::new(state);
        let outcome = call.transfer(call.thread_argument(), lua_gettop(state) - 1);
        let count = outcome.unwrap_or(1);
        lua_pushboolean(state, outcome.is_some().into());
        lua_replace(state, -count - 2);
        count + 1
    }
}

pub(super) unsafe extern "C-unwind" fn wrap(state: State) -> c_int {
    // SAFETY: Lua calls this, and a new thread has room for its function.
    unsafe {
        luaL_checktype(state, 1, LUA_TFUNCTION);
        let thread = lua_newthread(state);
        lua_pushvalue(state, 1);
        lua_xmove(state, thread, 1);
        lua_pushcclosure(state, Some(wrapped), 1);
    }
    1
}

unsafe extern "C-unwind" fn wrapped(state: State) -> c_int {
    // SAFETY: Lua calls this, and `wrap` made the thread its upvalue.
    unsafe {
        let thread = lua_tothread(state, lua_upvalueindex(1));
        if let Some(count) = Call::new(state).transfer(thread, lua_gettop(state)) {
            return count;
        }
        let mut status = lua_status(thread);
        if status > LUA_YIELD {
            status = close_thread(thread, state);
            lua_xmove(thread, state, (status != LUA_OK).into());
        }
        if status != LUA_ERRMEM && lua_type(state, -1) == LUA_TSTRING {
            luaL_where(state, 1);
            lua_rotate(state, -2, 1);
            lua_concat(state, 2);
        }
        lua_error(state)
    }
}

pub(super) unsafe extern "C-unwind" fn close(state: State) -> c_int {
    // SAFETY: Lua calls this. Slot 1 anchors the thread, which is closed only if it is at rest.
    unsafe {
        let call = Call::new(state);
        let thread = call.thread_argument();
        if thread == state {
            call.fail(c"cannot close a running coroutine");
        }
        if lua_status(thread) == LUA_OK && traceback::frame(thread, 0).is_some() {
            call.fail(c"cannot close a normal coroutine");
        }
        let failed = c_int::from(close_thread(thread, state) != LUA_OK);
        lua_pushboolean(state, 1 - failed);
        lua_xmove(thread, state, failed);
        1 + failed
    }
}
