//! A state for one test, and readers of its stack.

use std::ffi::{CStr, c_char};

use lua_sys::*;

/// Owns a state with the standard libraries open and an empty stack.
pub struct State(pub *mut lua_State);

impl State {
    pub fn new() -> Self {
        // SAFETY: the state is checked before use.
        unsafe {
            let state = luaL_newstate();
            assert!(!state.is_null());
            luaL_openlibs(state);
            Self(state)
        }
    }

    /// Runs `code`, and returns its results or its error as text, joined by commas.
    pub fn run(&self, code: &CStr) -> String {
        // SAFETY: the chunk runs protected.
        unsafe { luaL_dostring(self.0, code.as_ptr()) };
        self.drain()
    }

    /// Empties the stack, and returns what it held, joined by commas.
    pub fn drain(&self) -> String {
        // SAFETY: each index is on the stack, and each string is copied before its pop.
        unsafe {
            let values: Vec<_> = (1..=lua_gettop(self.0))
                .map(|index| {
                    let value = text(luaL_tolstring(self.0, index, std::ptr::null_mut()));
                    lua_settop(self.0, -2);
                    value
                })
                .collect();
            lua_settop(self.0, 0);
            values.join(",")
        }
    }
}

impl Drop for State {
    fn drop(&mut self) {
        // SAFETY: this value owns the state.
        unsafe { lua_close(self.0) }
    }
}

/// Copies a C string.
///
/// # Safety
///
/// `string` must be null-terminated.
pub unsafe fn text(string: *const c_char) -> String {
    assert!(!string.is_null());
    // SAFETY: this function requires that `string` is NUL-terminated.
    unsafe { CStr::from_ptr(string) }.to_string_lossy().into()
}
