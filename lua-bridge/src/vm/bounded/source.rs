//! Compiles source in small pieces, with a look at the clock before each.
//!
//! Compiling is not linear: a long run of `or`, for one, takes quadratic time.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

use lua_sys::*;

use super::Call;
use crate::vm::{Lua, State};

const PIECE: usize = 256;
/// The slot of `load`'s frame that keeps the reader's latest string alive.
const LATEST: c_int = 5;

struct Source<'a> {
    rest: &'a [u8],
    /// The function in slot 1 gives more.
    has_reader: bool,
}

unsafe extern "C-unwind" fn next_piece(
    state: State,
    source: *mut c_void,
    size: *mut usize,
) -> *const c_char {
    // SAFETY: `compile` passes its `Source`. `lua_load` catches what a reader raises.
    unsafe {
        let (call, source) = (Call::new(state), &mut *source.cast::<Source>());
        if call.watch.poll() {
            call.halt();
        }
        if source.rest.is_empty() && source.has_reader {
            luaL_checkstack(state, 2, c"too many nested functions".as_ptr());
            lua_pushvalue(state, 1);
            lua_call(state, 0, 1);
            if lua_isstring(state, -1) == 0 && lua_isnil(state, -1) == 0 {
                call.fail(c"reader function must return a string");
            }
            lua_replace(state, LATEST);
            source.rest = call.bytes_or_empty(LATEST);
        }
        let (piece, rest) = source.rest.split_at(source.rest.len().min(PIECE));
        source.rest = rest;
        *size = piece.len();
        piece.as_ptr().cast()
    }
}

unsafe fn compile(state: State, mut source: Source, name: *const c_char, mode: &CStr) -> c_int {
    // SAFETY: the callers' promise, and `source` outlives the call.
    unsafe { lua_load(state, Some(next_piece), (&raw mut source).cast(), name, mode.as_ptr()) }
}

/// `luaL_loadbufferx`.
///
/// # Safety
/// `state` is the running thread of an `Env`, with room for a value.
pub(in crate::vm) unsafe fn load_bytes(
    state: State,
    text: &[u8],
    name: &CStr,
    mode: &CStr,
) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { compile(state, Source { rest: text, has_reader: false }, name.as_ptr(), mode) }
}

/// `load`. Bytecode needs the opt-in.
pub(super) unsafe extern "C-unwind" fn load(state: State) -> c_int {
    // SAFETY: Lua calls this. The arguments stay in their slots, and anchor their strings.
    unsafe {
        let call = Call::new(state);
        let asked = CStr::from_ptr(luaL_optlstring(state, 3, c"bt".as_ptr(), ptr::null_mut()));
        let mode = match Lua::new(state).vm().opt_ins.bytecode {
            true => asked,
            false if asked.to_bytes().contains(&b't') => c"t",
            false => c"",
        };
        let has_globals = lua_isnone(state, 4) == 0;
        let has_reader = lua_isstring(state, 1) == 0;
        let rest = if has_reader { b"" } else { call.bytes(1) };
        let unnamed = if has_reader { c"=(load)".as_ptr() } else { rest.as_ptr().cast() };
        let name = luaL_optlstring(state, 2, unnamed, ptr::null_mut());
        if has_reader {
            luaL_checktype(state, 1, LUA_TFUNCTION);
        }
        lua_settop(state, LATEST);
        if compile(state, Source { rest, has_reader }, name, mode) != LUA_OK {
            lua_pushnil(state);
            lua_insert(state, -2);
            return 2;
        }
        if has_globals {
            lua_pushvalue(state, 4);
            lua_setupvalue(state, -2, 1);
            lua_settop(state, LATEST + 1);
        }
        1
    }
}
