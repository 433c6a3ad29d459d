//! The macros of `lua.h`, and the one that `luaconf.h` adds to the API.

use core::ffi::CStr;
use core::ptr::null_mut;

use libc::{c_char, c_int, c_void};

use crate::{api::*, platform::*};

/// The pseudo-index of the running C function's upvalue `i`, counted from 1.
#[inline]
pub const fn lua_upvalueindex(i: c_int) -> c_int {
    LUA_REGISTRYINDEX - i
}

c_macros! {
    /// [`lua_callk`] with no continuation.
    fn lua_call(L: *mut lua_State, nargs: c_int, nresults: c_int) {
        lua_callk(L, nargs, nresults, 0, None)
    }

    /// [`lua_pcallk`] with no continuation.
    fn lua_pcall(L: *mut lua_State, nargs: c_int, nresults: c_int, msgh: c_int) -> c_int {
        lua_pcallk(L, nargs, nresults, msgh, 0, None)
    }

    /// [`lua_yieldk`] with no continuation.
    fn lua_yield(L: *mut lua_State, nresults: c_int) -> c_int {
        lua_yieldk(L, nresults, 0, None)
    }

    /// The thread's [`LUA_EXTRASPACE`] bytes of host data.
    fn lua_getextraspace(L: *mut lua_State) -> *mut c_void {
        L.byte_sub(LUA_EXTRASPACE).cast()
    }

    /// The value as a float, or 0 if it does not convert.
    fn lua_tonumber(L: *mut lua_State, idx: c_int) -> lua_Number {
        lua_tonumberx(L, idx, null_mut())
    }

    /// The value as an integer, or 0 if it does not convert.
    fn lua_tointeger(L: *mut lua_State, idx: c_int) -> lua_Integer {
        lua_tointegerx(L, idx, null_mut())
    }

    /// [`lua_tolstring`] without the length.
    fn lua_tostring(L: *mut lua_State, idx: c_int) -> *const c_char {
        lua_tolstring(L, idx, null_mut())
    }

    /// Drops the top `n` values.
    fn lua_pop(L: *mut lua_State, n: c_int) {
        lua_settop(L, -n - 1)
    }

    /// Pushes an empty table.
    fn lua_newtable(L: *mut lua_State) {
        lua_createtable(L, 0, 0)
    }

    /// Stores `f` in the global `name`.
    fn lua_register(L: *mut lua_State, name: *const c_char, f: lua_CFunction) {
        lua_pushcfunction(L, f);
        lua_setglobal(L, name)
    }

    /// Pushes `f` with no upvalues.
    fn lua_pushcfunction(L: *mut lua_State, f: lua_CFunction) {
        lua_pushcclosure(L, f, 0)
    }

    /// 1 if the value is a Lua or C function, else 0.
    fn lua_isfunction(L: *mut lua_State, idx: c_int) -> c_int {
        c_int::from(lua_type(L, idx) == LUA_TFUNCTION)
    }

    /// 1 if the value is a table, else 0.
    fn lua_istable(L: *mut lua_State, idx: c_int) -> c_int {
        c_int::from(lua_type(L, idx) == LUA_TTABLE)
    }

    /// 1 if the value is a light userdata, else 0.
    fn lua_islightuserdata(L: *mut lua_State, idx: c_int) -> c_int {
        c_int::from(lua_type(L, idx) == LUA_TLIGHTUSERDATA)
    }

    /// 1 if the value is nil, else 0.
    fn lua_isnil(L: *mut lua_State, idx: c_int) -> c_int {
        c_int::from(lua_type(L, idx) == LUA_TNIL)
    }

    /// 1 if the value is a boolean, else 0.
    fn lua_isboolean(L: *mut lua_State, idx: c_int) -> c_int {
        c_int::from(lua_type(L, idx) == LUA_TBOOLEAN)
    }

    /// 1 if the value is a thread, else 0.
    fn lua_isthread(L: *mut lua_State, idx: c_int) -> c_int {
        c_int::from(lua_type(L, idx) == LUA_TTHREAD)
    }

    /// 1 if the index has no value, else 0.
    fn lua_isnone(L: *mut lua_State, idx: c_int) -> c_int {
        c_int::from(lua_type(L, idx) == LUA_TNONE)
    }

    /// 1 if the index has no value or holds nil, else 0.
    fn lua_isnoneornil(L: *mut lua_State, idx: c_int) -> c_int {
        c_int::from(lua_type(L, idx) <= LUA_TNIL)
    }

    /// Pushes a `c"..."` literal, and returns Lua's copy.
    fn lua_pushliteral(L: *mut lua_State, s: &'static CStr) -> *const c_char {
        lua_pushstring(L, s.as_ptr())
    }

    /// Pushes the table of globals.
    fn lua_pushglobaltable(L: *mut lua_State) {
        lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_GLOBALS.into());
    }

    /// Moves the top value to `idx`, shifting the rest up.
    fn lua_insert(L: *mut lua_State, idx: c_int) {
        lua_rotate(L, idx, 1)
    }

    /// Drops the value at `idx`, shifting the rest down.
    fn lua_remove(L: *mut lua_State, idx: c_int) {
        lua_rotate(L, idx, -1);
        lua_pop(L, 1)
    }

    /// Pops the top value into `idx`.
    fn lua_replace(L: *mut lua_State, idx: c_int) {
        lua_copy(L, -1, idx);
        lua_pop(L, 1)
    }

    /// Stores the integral float `n` in `*p` and returns 1, or returns 0 if it is out of range.
    fn lua_numbertointeger(n: lua_Number, p: *mut lua_Integer) -> c_int {
        // The least integer is exact as a float; the greatest is not.
        let least = LUA_MININTEGER as lua_Number;
        let fits = (least..-least).contains(&n);
        if fits {
            p.write(n as lua_Integer);
        }
        c_int::from(fits)
    }
}
