//! Where raw C API code meets typed values.

#![allow(unsafe_code)]

use lua_sys::lua_State;

use super::convert::{FromLua, IntoLua, Push};
use super::multi::{FromLuaMulti, IntoLuaMulti};
use crate::error::{Error, Result};
use crate::vm::{Lua, StackIndex};

impl Lua {
    /// Runs raw C API code in a protected frame of its own. The frame starts with `args`, and
    /// whatever `body` leaves in it is converted as the results. A Lua error becomes an `Err`.
    ///
    /// ```
    /// use lua_bridge::{Env, sys};
    ///
    /// let mut env = Env::new()?;
    /// // SAFETY: the frame holds two values, and the closure owns nothing.
    /// let joined: String = unsafe { env.with_raw(("a", 1), |state| sys::lua_concat(state, 2)) }?;
    /// assert_eq!(joined, "a1");
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    ///
    /// # Safety
    /// `body` keeps the rules of the C API, does not panic or yield, and holds nothing that needs
    /// a drop across a call that can raise. It leaves alone the threads' extra space, and the
    /// metatables and user values of this crate's userdata. It uses the registry's integer keys
    /// only for references of its own, from `luaL_ref`.
    pub unsafe fn with_raw<R: FromLuaMulti>(
        &mut self,
        args: impl IntoLuaMulti,
        body: impl FnOnce(*mut lua_State),
    ) -> Result<R> {
        let mut lua = self.guard();
        let first = lua.slot(1);
        args.push_all(&mut lua)?;
        let inputs = lua.next_slot().get() - first.get();
        // SAFETY: `inputs` values are on top. This method's contract has both of `call_raw`'s
        // clauses: `body` keeps the C API's rules, and holds nothing to drop where it can raise.
        unsafe { lua.call_raw(inputs, body) }?;
        R::from_slots(&mut lua, first, 1)
    }

    /// Pushes a value and leaves it there, for raw code. After an error nothing is pushed.
    pub fn push_to_stack(&mut self, value: impl IntoLua) -> Result<()> {
        let mut lua = self.guard();
        value.push_onto(&mut lua)?;
        std::mem::forget(lua);
        Ok(())
    }

    /// Converts a value that raw code left on the stack. A negative index counts from the top.
    pub fn read_from_stack<T: FromLua>(&mut self, index: i32) -> Result<T> {
        let height = self.stack_height() as i64;
        let position = if index < 0 { height + 1 + i64::from(index) } else { index.into() };
        if !(1..=height).contains(&position) {
            let message = format!("index {index} is outside a stack of {height} values");
            return Err(Error::usage(message));
        }
        T::from_slot(&mut self.guard(), StackIndex::new(position as usize))
    }
}
