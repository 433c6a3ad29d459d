//! The C API of Lua 5.4: all of `lua.h`, `lauxlib.h` and `lualib.h`, under Lua's own names.
//!
//! The [reference manual](https://www.lua.org/manual/5.4/manual.html#4) describes each item.
//!
//! | In C | Here |
//! |---|---|
//! | A function or callback type | `extern "C-unwind"`; a callback is an `Option`, and `None` is `NULL` |
//! | A function-like macro | An inline function; one that yields `int` in C yields `c_int` |
//! | An integer constant | `c_int`, but sizes are `usize` and the integer limits have Lua's types |
//! | A string constant | `&CStr` |
//!
//! ```
//! use lua_sys::*;
//!
//! // SAFETY: the state is open until the last line, and the chunk runs protected.
//! unsafe {
//!     let state = luaL_newstate();
//!     assert!(!state.is_null());
//!     assert_eq!(luaL_dostring(state, c"return 6 * 7".as_ptr()), LUA_OK);
//!     assert_eq!(lua_tointeger(state, -1), 42);
//!     lua_close(state);
//! }
//! ```
//!
//! # Safety
//!
//! Lua checks neither indices nor stack space, except with assertions in debug builds.
//! It raises errors and yields with `longjmp`, which must not cross `catch_unwind` or a
//! Rust frame that has a value left to drop. A panic must not unwind through Lua.

#![no_std]
#![allow(non_camel_case_types, non_snake_case, non_upper_case_globals)]

// Naming the crate is what links the library.
use lua_vendor as _;

#[allow(missing_docs)]
#[rustfmt::skip]
#[path = "generated/api.rs"]
mod api;

/// The VM's private structs, tags and `luaD_pcall`.
///
/// **Valid for the pinned build only.** Lua changes these between patch releases, so
/// they say nothing about a tree given by `LUA_SOURCE_DIR`; a build script can tell from
/// `DEP_LUA_CUSTOM`. A pointer to the opaque [`lua_State`] may be cast
/// to this module's struct of that name. `lua-vendor`'s patch appends a field to each `Table`, and
/// gives a meaning to a `CClosure`'s padding and to bit 6 of a table's `flags`; so leave it to
/// Lua to make those, and to write to a table. Fields that C declares `volatile` (`hook`,
/// `hookmask` and `trap`) are plain here. This module may change in any release.
#[doc(hidden)]
#[allow(missing_docs)]
#[rustfmt::skip]
#[path = "generated/internal.rs"]
pub mod internal;

#[cfg(target_pointer_width = "64")]
mod layout;
mod macros;
mod platform;

pub use api::*;
pub use macros::*;
pub use platform::*;
