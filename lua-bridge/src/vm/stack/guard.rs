//! A guard that pops what was pushed under it.

use std::ops::{Deref, DerefMut};

use crate::vm::{Lua, StackIndex};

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
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn slot(&self, n: usize) -> StackIndex {
        StackIndex::new(self.height + n)
    }
}

impl Deref for StackGuard<'_> {
    type Target = Lua;

    #[cfg_attr(optimized, inline(always))]
    fn deref(&self) -> &Lua {
        self.lua
    }
}

impl DerefMut for StackGuard<'_> {
    #[cfg_attr(optimized, inline(always))]
    fn deref_mut(&mut self) -> &mut Lua {
        self.lua
    }
}

impl Drop for StackGuard<'_> {
    #[cfg_attr(optimized, inline(always))]
    fn drop(&mut self) {
        self.lua.truncate(self.height);
    }
}

impl Lua {
    /// Notes the stack's height, to restore it when the guard is dropped.
    #[cfg_attr(optimized, inline(always))]
    pub fn guard(&mut self) -> StackGuard<'_> {
        StackGuard { height: self.stack_height(), lua: self }
    }
}
