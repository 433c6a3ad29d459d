//! The stack guard, and the door to the raw API.

use std::ffi::c_int;
use std::ops::{Deref, DerefMut};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use lua_sys::*;

use super::{Lua, StackIndex};
use crate::error::{Error, Result};

/// Pops whatever was pushed since it was made, when it is dropped. It derefs to [`Lua`].
///
/// Safe calls balance the stack by themselves; this is for code that pushes through
/// [`Lua::as_raw`]. Forgetting a guard leaks slots, and nothing worse.
///
/// ```
/// let mut env = lua_bridge::Env::new()?;
/// let guard = env.guard();
/// // SAFETY: a frame starts with 20 free slots, and pushing an integer cannot raise.
/// unsafe { lua_bridge::sys::lua_pushinteger(guard.as_raw(), 7) };
/// assert_eq!(guard.dump_stack(), "1: 7\n");
/// drop(guard);
/// assert_eq!(env.stack_height(), 0);
/// # Ok::<(), lua_bridge::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "the guard pops when it is dropped"]
pub struct StackGuard<'a> {
    lua: &'a mut Lua,
    height: usize,
}

impl StackGuard<'_> {
    /// The slot of the `n`th value pushed under this guard, from 1.
    #[inline(always)]
    pub(crate) fn slot(&self, n: usize) -> StackIndex {
        StackIndex::new(self.height + n)
    }
}

impl Deref for StackGuard<'_> {
    type Target = Lua;

    #[inline(always)]
    fn deref(&self) -> &Lua {
        self.lua
    }
}

impl DerefMut for StackGuard<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Lua {
        self.lua
    }
}

impl Drop for StackGuard<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.lua.truncate(self.height);
    }
}

impl Lua {
    /// Notes the stack's height, to restore it when the guard is dropped.
    #[inline(always)]
    pub fn guard(&mut self) -> StackGuard<'_> {
        StackGuard { height: self.stack_height(), lua: self }
    }

    /// Runs `body`, then `cleanup`, also if `body` panics.
    #[inline]
    pub(crate) fn finally<R>(
        &mut self,
        body: impl FnOnce(&mut Lua) -> R,
        cleanup: impl FnOnce(&mut Lua),
    ) -> R {
        let outcome = catch_unwind(AssertUnwindSafe(|| body(self)));
        cleanup(self);
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// Calls `body` as a C function on the top `inputs` values, with a traceback handler, and
    /// leaves what it leaves in their place.
    ///
    /// # Safety
    /// `body` keeps the rules of the C API, and holds nothing that needs a drop while it can raise.
    pub(crate) unsafe fn call_raw<F: FnOnce(*mut lua_State)>(
        &mut self,
        inputs: usize,
        body: F,
    ) -> Result<()> {
        unsafe extern "C-unwind" fn run<F: FnOnce(*mut lua_State)>(state: *mut lua_State) -> c_int {
            // SAFETY: `call_raw` passes its `body` last, and it outlives this call.
            unsafe {
                let body = lua_touserdata(state, -1).cast::<Option<F>>();
                lua_pop(state, 1);
                if let Some(body) = (*body).take() {
                    body(state);
                }
                lua_gettop(state)
            }
        }
        let mut body = Some(body);
        let handler = StackIndex::new(self.stack_height() - inputs + 1);
        self.push_handler()?;
        self.push_entry(run::<F>)?;
        self.rotate(handler, 2);
        self.push_light_userdata((&raw mut body).cast())?;
        self.call_slots(handler)?;
        self.rotate(handler, -1);
        self.pop(1);
        Ok(())
    }

    /// Makes the error for a value of the wrong type.
    #[cold]
    pub(crate) fn mismatch(&mut self, expected: impl std::fmt::Display, at: StackIndex) -> Error {
        Error::expected(expected, self.type_name_at(at))
    }
}
