//! Host functions that only choose another function, and pass the call on to it.

use std::ffi::c_int;

use lua_sys::{LUA_MULTRET, LUA_OK, lua_KContext, lua_callk, lua_gettop};

use super::closure::{Callable, closure_data};
use super::trampoline::{State, guarded, result_count};
use crate::error::Result;
use crate::vm::{At, Lua, StackIndex};

/// How a forwarding function goes on.
#[derive(Clone, Copy)]
pub(crate) enum Next {
    /// It calls the upvalue of this number with all the values in its frame.
    Call(u8),
    /// It calls the first value in its frame with the others.
    CallFirst,
    /// It returns this many values.
    Return(usize),
}

impl Callable {
    /// Makes a callable that ends as `choose` says. The function that it calls may yield.
    pub(crate) fn forwarding<F: Fn(&mut Lua) -> Result<Next> + 'static>(choose: F) -> Self {
        // SAFETY: `forward` reads the data as an `F`.
        unsafe { Self::new(forward::<F>, choose) }
    }
}

/// # Safety
/// Lua calls this, for a closure whose data is an `F`.
unsafe extern "C-unwind" fn forward<F: Fn(&mut Lua) -> Result<Next>>(state: State) -> c_int {
    // SAFETY: the data is an `F`, and is let go inside `guarded`. Nothing else here needs a drop, so
    // the call may raise or yield. `result_count` finds a function and its arguments in the frame.
    unsafe {
        let arguments = guarded(state, |lua| {
            match (closure_data::<F>(lua)?)(lua)? {
                Next::Return(count) => return Ok(Err(result_count(lua, count))),
                Next::Call(upvalue) => {
                    lua.push_copy(At::Upvalue(upvalue))?;
                    lua.rotate(StackIndex::new(1), 1);
                }
                Next::CallFirst => {}
            }
            Ok(Ok(result_count(lua, lua.stack_height().max(1)) - 1))
        });
        match arguments {
            Ok(count) => {
                lua_callk(state, count, LUA_MULTRET, 0, Some(results));
                results(state, LUA_OK, 0)
            }
            Err(returned) => returned,
        }
    }
}

unsafe extern "C-unwind" fn results(state: State, _: c_int, _: lua_KContext) -> c_int {
    // SAFETY: the frame holds the results, and nothing else.
    unsafe { lua_gettop(state) }
}
