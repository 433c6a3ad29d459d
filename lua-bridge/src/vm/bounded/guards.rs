//! Checks that come before one of Lua's own functions, which is upvalue 1 and has no upvalues.

use std::ffi::c_int;

use lua_sys::*;

use super::Call;
use crate::vm::{Lua, StackIndex, State, guarded, traceback};

/// The longest format of `string.pack`, its kin and `os.date`, where each byte is an order.
const LONGEST_FORMAT: u64 = 1 << 16;
/// The bytes of string arguments that a call may always have.
const ALWAYS_ALLOWED: usize = 1 << 24;

#[inline(always)]
unsafe fn original(state: State) -> c_int {
    // SAFETY: the upvalue is a bare C function, so it can run in this frame.
    unsafe { lua_tocfunction(state, lua_upvalueindex(1)).map_or(0, |function| function(state)) }
}

/// For a function that can take long without allocating.
pub(super) unsafe extern "C-unwind" fn in_time(state: State) -> c_int {
    // SAFETY: Lua calls this.
    unsafe {
        let call = Call::new(state);
        if call.watch.poll() {
            call.halt();
        }
        original(state)
    }
}

/// For a function that reads each argument in full. A script can pass one huge string a million
/// times, so the arguments may not add up to more than all of its memory.
pub(super) unsafe extern "C-unwind" fn many_strings(state: State) -> c_int {
    const FEW: c_int = 4;
    // SAFETY: Lua calls this, and each index is an argument's.
    unsafe {
        let count = lua_gettop(state);
        if count > FEW {
            let strings = (1..=count).filter(|&index| lua_type(state, index) == LUA_TSTRING);
            let total: u64 = strings.map(|index| lua_rawlen(state, index)).sum();
            if total > Lua::new(state).used_memory().max(ALWAYS_ALLOWED) as u64 {
                Call::new(state).fail(c"arguments too long for an Env with a time limit");
            }
        }
        original(state)
    }
}

pub(super) unsafe extern "C-unwind" fn short_format(state: State) -> c_int {
    // SAFETY: Lua calls this, with the upvalue that `many_strings` needs.
    unsafe {
        let fits = lua_type(state, 1) != LUA_TSTRING || lua_rawlen(state, 1) <= LONGEST_FORMAT;
        Call::new(state).require(fits, 1, c"format too long for an Env with a time limit");
        many_strings(state)
    }
}

/// For `debug.traceback`. Of a very deep thread, it shows the innermost calls alone.
pub(super) unsafe extern "C-unwind" fn shallow_traceback(state: State) -> c_int {
    // SAFETY: Lua calls this, and slot 1 anchors the thread. Only `guarded` owns anything.
    unsafe {
        let named = lua_tothread(state, 1);
        let (thread, message) = if named.is_null() { (state, 1) } else { (named, 2) };
        let has_message = !lua_tostring(state, message).is_null();
        if !(has_message || lua_isnoneornil(state, message) != 0) || !traceback::is_too_deep(thread)
        {
            return original(state);
        }
        let level = Call::new(state).integer_or(message + 1, (thread == state).into());
        guarded(state, |lua| {
            let trace = traceback::capture(thread, level.clamp(0, 1000) as c_int, b"");
            let message = lua.bytes_at(StackIndex::new(message as usize));
            let mut text = message.map(|message| [message, b"\n"].concat()).unwrap_or_default();
            text.extend(trace.traceback.unwrap_or_default().bytes());
            lua.push_bytes(&text)
        });
    }
    1
}

/// For `setmetatable`. Lua finalizes a table only if its metatable has a `__gc` at this moment.
pub(super) unsafe extern "C-unwind" fn no_finalizer(state: State) -> c_int {
    // SAFETY: Lua calls this; the raw read follows a check of the type.
    unsafe {
        if lua_type(state, 2) == LUA_TTABLE {
            lua_pushstring(state, c"__gc".as_ptr());
            let is_plain = lua_rawget(state, 2) == LUA_TNIL;
            Call::new(state).require(is_plain, 2, c"__gc is not allowed in the sandbox");
            lua_pop(state, 1);
        }
        original(state)
    }
}
