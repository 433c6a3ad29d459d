//! Looking at a script that is running or suspended.

use super::convert::{FromLua, Push};
use super::thread::Thread;
use super::value::Value;
use crate::error::{Error, Result};
use crate::vm::{Frame, Lua, StackGuard, StackIndex, Variables, frames_at, push_variables};

/// The script functions that one coroutine is in. Host functions are left out.
///
/// ```
/// use lua_bridge::{Env, Lua};
///
/// let mut env = Env::new()?;
/// env.register("where", |lua: &mut Lua| {
///     let mut stack = lua.call_stack();
///     let caller = stack.frames().next().and_then(|frame| frame.name);
///     Ok(format!("{caller:?} {:?}", stack.locals(0)?))
/// })?;
/// env.exec("local function heal(hp) found = where() end heal(5)")?;
/// assert_eq!(env.global::<String>("found")?, r#"Some("heal") [("hp", 5)]"#);
/// # Ok::<(), lua_bridge::Error>(())
/// ```
#[derive(Debug)]
pub struct CallStack<'a> {
    lua: StackGuard<'a>,
    /// The coroutine's slot, or `None` for the running one.
    thread: Option<StackIndex>,
}

impl CallStack<'_> {
    /// The calls, innermost first. Reaching one takes time in proportion to its number, so `take`
    /// a few of a stack that may be very deep.
    pub fn frames(&self) -> impl Iterator<Item = Frame> {
        frames_at(&self.lua, self.thread)
    }

    /// The parameters and locals that are in scope in a frame, counted from 0, in the order of their
    /// declaration. Of two with one name, the later hides the earlier.
    ///
    /// # Errors
    /// If there is no such frame.
    pub fn locals(&mut self, frame: usize) -> Result<Vec<(String, Value)>> {
        self.variables(frame, Variables::Locals)
    }

    /// The variables of enclosing functions that a frame's function uses, such as `_ENV`.
    ///
    /// # Errors
    /// If there is no such frame.
    pub fn upvalues(&mut self, frame: usize) -> Result<Vec<(String, Value)>> {
        self.variables(frame, Variables::Upvalues)
    }

    fn variables(&mut self, frame: usize, which: Variables) -> Result<Vec<(String, Value)>> {
        let mut lua = self.lua.guard();
        let Some(names) = push_variables(&mut lua, self.thread, frame, which)? else {
            return Err(Error::usage(format!("the call stack has no frame {frame}")));
        };
        let first = lua.slot(1);
        let read = |(n, name)| Ok((name, Value::from_slot(&mut lua, first.plus(n))?));
        names.into_iter().enumerate().map(read).collect()
    }
}

impl Lua {
    /// The calls that led to the running host function or hook, within its coroutine.
    pub fn call_stack(&mut self) -> CallStack<'_> {
        CallStack { lua: self.guard(), thread: None }
    }
}

impl Thread {
    /// The calls that the coroutine is in. One that failed keeps them until it is closed.
    ///
    /// # Errors
    /// If it belongs to another `Env`.
    pub fn call_stack<'a>(&self, lua: &'a mut Lua) -> Result<CallStack<'a>> {
        let mut lua = lua.guard();
        self.push_onto(&mut lua)?;
        Ok(CallStack { thread: Some(lua.slot(1)), lua })
    }
}
