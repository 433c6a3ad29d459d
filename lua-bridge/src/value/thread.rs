//! Coroutines.

use super::convert::Push;
use super::function::Function;
use super::handle::{handle, new_handle, with_pushed};
use super::multi::{FromLuaMulti, IntoLuaMulti};
use crate::error::Result;
use crate::vm::{Lua, ThreadStatus, close_thread_at, resume_at, thread_status_at, wrap_in_thread};

handle! {
    /// A coroutine.
    ///
    /// ```
    /// use lua_bridge::{Env, Function, Resumed};
    ///
    /// let mut env = Env::new()?;
    /// let body: Function = env.eval("return function(n) return coroutine.yield(n + 1) * 2 end")?;
    /// let thread = env.create_thread(&body)?;
    /// assert_eq!(thread.resume(&mut env, 1)?, Resumed::Yielded(2));
    /// assert_eq!(thread.resume(&mut env, 5)?, Resumed::Returned(10));
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    Thread: Thread
}

/// How a coroutine gave control back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resumed<R> {
    /// It yielded these values, and can be resumed again.
    Yielded(R),
    /// It returned these values.
    Returned(R),
}

impl Thread {
    /// Starts or continues the coroutine. One that fails is closed, so its `<close>` variables run.
    ///
    /// # Errors
    /// The coroutine's own; also if it is not suspended.
    pub fn resume<R: FromLuaMulti>(
        &self,
        lua: &mut Lua,
        args: impl IntoLuaMulti,
    ) -> Result<Resumed<R>> {
        let mut lua = lua.guard();
        let thread = lua.slot(1);
        (self, args).push_all(&mut lua)?;
        let yielded = resume_at(&mut lua, thread)?;
        let values = R::from_slots(&mut lua, thread.plus(1), 1)?;
        Ok(if yielded { Resumed::Yielded(values) } else { Resumed::Returned(values) })
    }

    /// What the coroutine is doing.
    pub fn status(&self, lua: &mut Lua) -> Result<ThreadStatus> {
        with_pushed(lua, self, |lua, thread| Ok(thread_status_at(lua, thread)))
    }

    /// Ends the coroutine, running its `<close>` variables.
    ///
    /// # Errors
    /// Theirs; also if it is running.
    pub fn close(&self, lua: &mut Lua) -> Result<()> {
        with_pushed(lua, self, close_thread_at)
    }
}

impl Lua {
    /// Makes a coroutine that will run `body`.
    pub fn create_thread(&mut self, body: &Function) -> Result<Thread> {
        new_handle(self, |lua| body.push_onto(lua).and_then(|()| wrap_in_thread(lua))).map(Thread)
    }
}
