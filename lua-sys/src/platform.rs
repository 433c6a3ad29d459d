//! Declarations whose bindgen output would hold for one target only.

use libc::{c_char, c_int, c_void};

use crate::{lua_Integer, lua_Number, lua_State, lua_Unsigned};

/// The size of the area that [`lua_getextraspace`](crate::lua_getextraspace) points to.
pub const LUA_EXTRASPACE: usize = size_of::<*mut c_void>();
/// The bytes that a [`luaL_Buffer`](crate::luaL_Buffer) holds before it allocates.
pub const LUAL_BUFFERSIZE: c_int = (16 * size_of::<*mut c_void>() * size_of::<lua_Number>()) as _;
/// The fingerprint of the number types that [`luaL_checkversion_`](crate::luaL_checkversion_) expects.
pub const LUAL_NUMSIZES: usize = 16 * size_of::<lua_Integer>() + size_of::<lua_Number>();
/// The greatest Lua integer.
pub const LUA_MAXINTEGER: lua_Integer = lua_Integer::MAX;
/// The least Lua integer.
pub const LUA_MININTEGER: lua_Integer = lua_Integer::MIN;
/// The greatest [`lua_Unsigned`].
pub const LUA_MAXUNSIGNED: lua_Unsigned = lua_Unsigned::MAX;

/// A C `va_list` parameter, which Rust can receive from C and pass on once.
///
/// The C type varies, but it travels as one pointer: the array of x86-64 decays, the
/// 32-byte struct of AArch64 Linux is passed by address, and elsewhere it is a pointer.
#[repr(transparent)]
#[derive(Debug)]
pub struct va_list(*mut c_void);

#[cfg_attr(vendored, link(name = "lua_marker", kind = "static"))]
unsafe extern "C-unwind" {
    /// [`lua_pushfstring`](crate::lua_pushfstring) with its arguments in a [`va_list`].
    pub fn lua_pushvfstring(L: *mut lua_State, fmt: *const c_char, argp: va_list) -> *const c_char;
}
