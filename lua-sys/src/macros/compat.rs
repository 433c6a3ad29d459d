//! Macros that the headers keep for code written against older versions of Lua.

use core::ptr::null_mut;

use libc::{c_int, c_long, c_void};

use crate::api::*;

c_macros! {
    /// [`lua_newuserdatauv`] with one user value.
    fn lua_newuserdata(L: *mut lua_State, size: usize) -> *mut c_void {
        lua_newuserdatauv(L, size, 1)
    }

    /// [`lua_getiuservalue`] for the first user value.
    fn lua_getuservalue(L: *mut lua_State, idx: c_int) -> c_int {
        lua_getiuservalue(L, idx, 1)
    }

    /// [`lua_setiuservalue`] for the first user value.
    fn lua_setuservalue(L: *mut lua_State, idx: c_int) -> c_int {
        lua_setiuservalue(L, idx, 1)
    }

    /// An old name of [`lua_rawlen`].
    fn lua_strlen(L: *mut lua_State, idx: c_int) -> lua_Unsigned {
        lua_rawlen(L, idx)
    }

    /// An old name of [`lua_rawlen`].
    fn lua_objlen(L: *mut lua_State, idx: c_int) -> lua_Unsigned {
        lua_rawlen(L, idx)
    }

    /// [`lua_compare`] with `==`.
    fn lua_equal(L: *mut lua_State, idx1: c_int, idx2: c_int) -> c_int {
        lua_compare(L, idx1, idx2, LUA_OPEQ)
    }

    /// [`lua_compare`] with `<`.
    fn lua_lessthan(L: *mut lua_State, idx1: c_int, idx2: c_int) -> c_int {
        lua_compare(L, idx1, idx2, LUA_OPLT)
    }

    /// Pushes the integer that has the bits of `n`.
    fn lua_pushunsigned(L: *mut lua_State, n: lua_Unsigned) {
        lua_pushinteger(L, n as lua_Integer)
    }

    /// [`lua_tointegerx`], cast to unsigned.
    fn lua_tounsignedx(L: *mut lua_State, idx: c_int, isnum: *mut c_int) -> lua_Unsigned {
        lua_tointegerx(L, idx, isnum) as lua_Unsigned
    }

    /// [`lua_tounsignedx`] without the flag.
    fn lua_tounsigned(L: *mut lua_State, idx: c_int) -> lua_Unsigned {
        lua_tounsignedx(L, idx, null_mut())
    }

    /// [`luaL_checkinteger`], cast to `lua_Unsigned`.
    fn luaL_checkunsigned(L: *mut lua_State, arg: c_int) -> lua_Unsigned {
        luaL_checkinteger(L, arg) as lua_Unsigned
    }

    /// [`luaL_optinteger`], cast to `lua_Unsigned`.
    fn luaL_optunsigned(L: *mut lua_State, arg: c_int, default: lua_Unsigned) -> lua_Unsigned {
        luaL_optinteger(L, arg, default as lua_Integer) as lua_Unsigned
    }

    /// [`luaL_checkinteger`], cast to `c_int`.
    fn luaL_checkint(L: *mut lua_State, arg: c_int) -> c_int {
        luaL_checkinteger(L, arg) as c_int
    }

    /// [`luaL_optinteger`], cast to `c_int`.
    fn luaL_optint(L: *mut lua_State, arg: c_int, default: c_int) -> c_int {
        luaL_optinteger(L, arg, default as lua_Integer) as c_int
    }

    /// [`luaL_checkinteger`], cast to `c_long`.
    fn luaL_checklong(L: *mut lua_State, arg: c_int) -> c_long {
        luaL_checkinteger(L, arg) as c_long
    }

    /// [`luaL_optinteger`], cast to `c_long`.
    fn luaL_optlong(L: *mut lua_State, arg: c_int, default: c_long) -> c_long {
        luaL_optinteger(L, arg, default as lua_Integer) as c_long
    }
}
