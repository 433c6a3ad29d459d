//! Functions, and calls into Lua.

use super::handle::{handle, new_handle};
use super::host_fn::bounds::{HostFn, host_function};
use super::multi::{FromLuaMulti, IntoLuaMulti};
use crate::error::Result;
use crate::vm::{Callable, Lua, push_callable};

handle! {
    /// A function, written in Lua or by the host.
    Function: Function
}

impl Function {
    /// Calls the function and converts its results.
    ///
    /// ```
    /// let mut env = lua_bridge::Env::new()?;
    /// let modf: lua_bridge::Function = env.eval("return math.modf")?;
    /// let (whole, part): (i32, f64) = modf.call(&mut env, 2.5)?;
    /// assert_eq!((whole, part), (2, 0.5));
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    #[inline]
    pub fn call<R: FromLuaMulti>(&self, lua: &mut Lua, args: impl IntoLuaMulti) -> Result<R> {
        call_pushed(lua, |lua| {
            lua.push_copy(lua.own(&self.0)?)?;
            args.push_all(lua)
        })
    }

    /// Calls the function and ignores its results.
    #[inline]
    pub fn run(&self, lua: &mut Lua, args: impl IntoLuaMulti) -> Result<()> {
        self.call(lua, args)
    }
}

impl Lua {
    /// Makes a Lua function of a Rust function or closure.
    pub fn create_function<M>(&mut self, function: impl HostFn<M>) -> Result<Function> {
        host_function(self, "", function)
    }
}

pub(crate) fn function_from(lua: &mut Lua, callable: Callable) -> Result<Function> {
    new_handle(lua, |lua| push_callable(lua, callable)).map(Function)
}

/// Calls the function that `push` pushes, with the arguments that it pushes next.
#[cfg_attr(optimized, inline(always))]
pub(crate) fn call_pushed<R: FromLuaMulti>(
    lua: &mut Lua,
    push: impl FnOnce(&mut Lua) -> Result<()>,
) -> Result<R> {
    let mut lua = lua.guard();
    let handler = lua.slot(1);
    lua.push_handler()?;
    push(&mut lua)?;
    lua.call_slots(handler)?;
    R::from_slots(&mut lua, handler.plus(1), 1)
}
