//! The macros of `lauxlib.h`.

use core::ptr::{null, null_mut};

use libc::{c_char, c_int};

use super::basic::*;
use crate::{api::*, platform::*};

/// Applies `op` to the integers' unsigned forms. Where C names an operator, pass a
/// function such as `lua_Unsigned::wrapping_add`.
#[inline]
pub fn luaL_intop(
    op: impl FnOnce(lua_Unsigned, lua_Unsigned) -> lua_Unsigned,
    v1: lua_Integer,
    v2: lua_Integer,
) -> lua_Integer {
    op(v1 as lua_Unsigned, v2 as lua_Unsigned) as lua_Integer
}

/// Panics if `condition` is false. Debug assertions play the part of C's `LUAI_ASSERT`.
#[inline]
#[track_caller]
pub fn lua_assert(condition: bool) {
    debug_assert!(condition, "lua_assert failed");
}

c_macros! {
    /// Raises unless the linked Lua has these bindings' version and number types.
    fn luaL_checkversion(L: *mut lua_State) {
        luaL_checkversion_(L, LUA_VERSION_NUM.into(), LUAL_NUMSIZES)
    }

    /// [`luaL_loadfilex`] for text or bytecode.
    fn luaL_loadfile(L: *mut lua_State, filename: *const c_char) -> c_int {
        luaL_loadfilex(L, filename, null())
    }

    /// [`luaL_loadbufferx`] for text or bytecode.
    fn luaL_loadbuffer(
        L: *mut lua_State,
        buff: *const c_char,
        size: usize,
        name: *const c_char,
    ) -> c_int {
        luaL_loadbufferx(L, buff, size, name, null())
    }

    /// Pushes a table sized for `l`, whose last entry is the null terminator.
    fn luaL_newlibtable(L: *mut lua_State, l: &[luaL_Reg]) {
        lua_createtable(L, 0, l.len().saturating_sub(1) as c_int)
    }

    /// Pushes a table of the functions in `l`, whose last entry must be the null terminator.
    fn luaL_newlib(L: *mut lua_State, l: &[luaL_Reg]) {
        luaL_checkversion(L);
        luaL_newlibtable(L, l);
        luaL_setfuncs(L, l.as_ptr(), 0)
    }

    /// Calls [`luaL_argerror`] unless `cond` holds.
    fn luaL_argcheck(L: *mut lua_State, cond: bool, arg: c_int, extramsg: *const c_char) {
        if !cond {
            luaL_argerror(L, arg, extramsg);
        }
    }

    /// Calls [`luaL_typeerror`] unless `cond` holds.
    fn luaL_argexpected(L: *mut lua_State, cond: bool, arg: c_int, tname: *const c_char) {
        if !cond {
            luaL_typeerror(L, arg, tname);
        }
    }

    /// [`luaL_checklstring`] without the length.
    fn luaL_checkstring(L: *mut lua_State, arg: c_int) -> *const c_char {
        luaL_checklstring(L, arg, null_mut())
    }

    /// [`luaL_optlstring`] without the length.
    fn luaL_optstring(L: *mut lua_State, arg: c_int, default: *const c_char) -> *const c_char {
        luaL_optlstring(L, arg, default, null_mut())
    }

    /// The name of the value's type.
    fn luaL_typename(L: *mut lua_State, idx: c_int) -> *const c_char {
        lua_typename(L, lua_type(L, idx))
    }

    /// Loads and runs a file, protected. Returns 0, or 1 for any kind of error.
    fn luaL_dofile(L: *mut lua_State, filename: *const c_char) -> c_int {
        c_int::from(luaL_loadfile(L, filename) != 0 || lua_pcall(L, 0, LUA_MULTRET, 0) != 0)
    }

    /// Loads and runs a string, protected. Returns 0, or 1 for any kind of error.
    fn luaL_dostring(L: *mut lua_State, s: *const c_char) -> c_int {
        c_int::from(luaL_loadstring(L, s) != 0 || lua_pcall(L, 0, LUA_MULTRET, 0) != 0)
    }

    /// Pushes the registry's entry `tname`, and returns its type.
    fn luaL_getmetatable(L: *mut lua_State, tname: *const c_char) -> c_int {
        lua_getfield(L, LUA_REGISTRYINDEX, tname)
    }

    /// `default` if the argument is absent or nil, else what `f` makes of it.
    fn luaL_opt<T>(
        L: *mut lua_State,
        f: unsafe extern "C-unwind" fn(*mut lua_State, c_int) -> T,
        arg: c_int,
        default: T,
    ) -> T {
        if lua_isnoneornil(L, arg) != 0 {
            return default;
        }
        // `f` may raise, so nothing may be left to drop.
        drop(default);
        f(L, arg)
    }

    /// Pushes the value that library functions return on failure: nil.
    fn luaL_pushfail(L: *mut lua_State) {
        lua_pushnil(L)
    }

    /// The number of bytes in the buffer.
    fn luaL_bufflen(B: *const luaL_Buffer) -> usize {
        (*B).n
    }

    /// The buffer's bytes, which move when it grows.
    fn luaL_buffaddr(B: *const luaL_Buffer) -> *mut c_char {
        (*B).b
    }

    /// Appends one byte.
    fn luaL_addchar(B: *mut luaL_Buffer, c: c_char) {
        if (*B).n >= (*B).size {
            luaL_prepbuffsize(B, 1);
        }
        (*B).b.add((*B).n).write(c);
        (*B).n += 1
    }

    /// Counts `n` bytes that were written to prepared space as content.
    fn luaL_addsize(B: *mut luaL_Buffer, n: usize) {
        (*B).n += n
    }

    /// Drops the last `n` bytes.
    fn luaL_buffsub(B: *mut luaL_Buffer, n: c_int) {
        (*B).n -= n as usize
    }

    /// Prepares space for [`LUAL_BUFFERSIZE`] more bytes.
    fn luaL_prepbuffer(B: *mut luaL_Buffer) -> *mut c_char {
        luaL_prepbuffsize(B, LUAL_BUFFERSIZE as usize)
    }
}
