//! The C function behind a dynamic function, which `c_leaf.rs` calls with no closure in between.

use std::cell::Cell;
use std::ffi::c_void;

use lua_sys::lua_State;

use crate::error::Error;

/// The C function that the closure of a dynamic function calls, and how.
/// Only our C API makes one, so it may change in any release.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct CBody {
    /// Gets `context`, the address of `self` or null, the buffer, and `data`. Success is 0.
    pub function: unsafe extern "C" fn(*mut c_void, *mut c_void, *mut c_void, *mut c_void) -> i32,
    /// The function's first argument.
    pub context: *mut c_void,
    /// The function's last argument.
    pub data: *mut c_void,
    /// Holds the calling thread while the function runs.
    pub thread: *const Cell<*mut lua_State>,
    /// The function does not use Lua, so it needs no call frame. `thread` then holds a dangling
    /// pointer.
    pub is_pure: bool,
    /// Gives the error for any other result.
    pub error: fn(i32) -> Error,
}
