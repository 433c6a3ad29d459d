//! `require`. Scripts can list C functions as searchers, and no hook runs between those.

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;

use lua_sys::*;

use super::{Buffer, Call};
use crate::vm::State;

const NAME: c_int = 1;
const LOADED: c_int = 2;
const SEARCHERS: c_int = 3;

/// Its upvalue is the `package` table.
pub(super) unsafe extern "C-unwind" fn require(state: State) -> c_int {
    // SAFETY: Lua calls this. Slot 1 anchors the name, and the frame has room for all that follows.
    unsafe {
        let name = luaL_checkstring(state, NAME);
        lua_settop(state, NAME);
        lua_getfield(state, LUA_REGISTRYINDEX, c"_LOADED".as_ptr());
        lua_getfield(state, LOADED, name);
        if lua_toboolean(state, -1) != 0 {
            return 1;
        }
        lua_settop(state, LOADED);
        search(Call::new(state), name);
        let origin = lua_gettop(state);
        [origin - 1, NAME, origin].into_iter().for_each(|index| lua_pushvalue(state, index));
        lua_call(state, 2, 1);
        if lua_type(state, -1) != LUA_TNIL {
            lua_setfield(state, LOADED, name);
        }
        if lua_getfield(state, LOADED, name) == LUA_TNIL {
            lua_pushboolean(state, 1);
            lua_setfield(state, LOADED, name);
            lua_pushboolean(state, 1);
        }
        lua_pushvalue(state, origin);
    }
    2
}

/// Leaves a loader and its origin on top. Raises: if no searcher has one.
///
/// # Safety
/// The stack holds the name and the loaded modules.
unsafe fn search(call: Call, name: *const c_char) {
    let (state, mut place) = (call.state, MaybeUninit::uninit());
    // SAFETY: the caller's promise. The buffer is on top, or just below its value, at each use.
    unsafe {
        if lua_getfield(state, lua_upvalueindex(1), c"searchers".as_ptr()) != LUA_TTABLE {
            call.fail(c"'package.searchers' must be a table");
        }
        let tried = Buffer::new(state, &mut place);
        let mut position = 1;
        while lua_rawgeti(state, SEARCHERS, position) != LUA_TNIL {
            call.step();
            lua_pushstring(state, name);
            lua_call(state, 1, 2);
            if lua_type(state, -2) == LUA_TFUNCTION {
                return;
            }
            lua_pop(state, 1);
            if lua_isstring(state, -1) == 0 {
                lua_pop(state, 1);
            } else {
                lua_pushstring(state, c"\n\t".as_ptr());
                lua_insert(state, -2);
                lua_concat(state, 2);
                luaL_addvalue(tried.0);
            }
            position += 1;
        }
        lua_pop(state, 1);
        luaL_pushresult(tried.0);
        luaL_error(state, c"module '%s' not found:%s".as_ptr(), name, lua_tostring(state, -1));
    }
}
