//! The functions of `vendor/patch/limits`. In a Lua that lacks them, each does nothing.

use std::ffi::{c_int, c_void};

use crate::vm::State;

#[cfg(interrupts)]
#[cfg_attr(vendored, link(name = "lua_marker", kind = "static"))]
unsafe extern "C-unwind" {
    /// Shows the VM an `Env`'s `Signals` and `Memory`. Raises: out of memory.
    pub fn luabridge_attach(main: State, signals: *const c_void, memory: *const c_void);
    /// Raises the stop, if the call is stopping.
    pub fn luabridge_check(state: State);
}

#[cfg(interrupts)]
#[cfg_attr(vendored, link(name = "lua_marker", kind = "static"))]
unsafe extern "C" {
    /// Runs an emergency collection, and returns whether it could.
    pub fn luabridge_collect(state: State) -> c_int;
    /// Brings the collector's next step nearer by this many bytes. With 0 it looks at the limit.
    pub fn luabridge_add_debt(state: State, bytes: isize);
    /// Leaves Lua no more than `levels` nested C calls, and returns how many it took away.
    pub fn luabridge_take_calls(state: State, levels: c_int) -> c_int;
    pub fn luabridge_return_calls(state: State, taken: c_int);
}

#[cfg(not(interrupts))]
pub use unpatched::*;

#[cfg(not(interrupts))]
mod unpatched {
    use super::*;

    pub unsafe fn luabridge_attach(_: State, _: *const c_void, _: *const c_void) {}

    pub unsafe fn luabridge_collect(_: State) -> c_int {
        0
    }

    pub unsafe fn luabridge_add_debt(_: State, _: isize) {}

    pub unsafe fn luabridge_take_calls(_: State, _: c_int) -> c_int {
        0
    }

    pub unsafe fn luabridge_return_calls(_: State, _: c_int) {}
}
