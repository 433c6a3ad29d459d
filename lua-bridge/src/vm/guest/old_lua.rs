//! Before 5.4.4, Lua runs a closed coroutine's `__close` on a thread that may make no calls. So there a
//! guest runs no coroutines.

use std::ffi::c_int;

use lua_sys::*;

use super::IS_GUEST;
use crate::error::{Error, Result};
use crate::vm::coroutines::thread::reset_thread;
use crate::vm::{Lua, State};

/// Fails in such a Lua.
#[inline]
pub fn require_sound_coroutines(lua: &Lua) -> Result<()> {
    match IS_GUEST && lua.vm().guest.has_old_lua.get() {
        true => Err(Error::usage("a module's tasks, waits and coroutines need Lua 5.4.4 or later")),
        false => Ok(()),
    }
}

/// Closes a coroutine to find out, since the API does not tell the release. Raises: out of memory.
///
/// # Safety
/// The caller protects this, and has made room for six values.
pub(super) unsafe fn is_old_lua(state: State) -> bool {
    unsafe extern "C-unwind" fn wait(state: State) -> c_int {
        // SAFETY: the one argument has a `__close`, and nothing here needs a drop.
        unsafe {
            lua_toclose(state, 1);
            lua_yield(state, 0)
        }
    }
    unsafe extern "C-unwind" fn note_status(state: State) -> c_int {
        // SAFETY: this is the `__close` of the userdata below, which holds an `int`.
        unsafe { lua_touserdata(state, 1).cast::<c_int>().write(lua_status(state)) };
        0
    }
    // SAFETY: the stack anchors the thread and the userdata. Resuming and resetting catch every error,
    // and leave its value on the thread.
    unsafe {
        let thread = lua_newthread(state);
        let status = lua_newuserdatauv(state, size_of::<c_int>(), 0).cast::<c_int>();
        status.write(LUA_YIELD);
        lua_createtable(state, 0, 1);
        lua_pushcclosure(state, Some(note_status), 0);
        lua_setfield(state, -2, c"__close".as_ptr());
        lua_setmetatable(state, -2);
        lua_pushcclosure(state, Some(wait), 0);
        lua_pushvalue(state, -2);
        lua_xmove(state, thread, 2);
        if lua_resume(thread, state, 1, &mut 0) != LUA_YIELD
            || reset_thread(thread, state) != LUA_OK
        {
            lua_xmove(thread, state, 1);
            lua_error(state);
        }
        let is_old = *status != LUA_OK;
        lua_pop(state, 2);
        is_old
    }
}
