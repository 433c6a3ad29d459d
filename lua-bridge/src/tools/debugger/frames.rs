//! A call of a Lua function that the client is looking at.

use std::ffi::c_int;

use crate::error::Result;
use crate::value::{FromLua, Push, Thread, Value, with_pushed};
use crate::vm::tools::Calls;
use crate::vm::tools::variables::{OpenFrame, Variable, with_frame};
use crate::vm::{Lua, push_running_thread};

pub type Variables = Vec<(String, Variable)>;

/// It is looked for at each use, since an expression may have ended the call.
#[derive(Clone)]
pub struct Frame {
    pub thread: Thread,
    /// The outermost call is at 1.
    pub depth: c_int,
}

impl Frame {
    /// The call that the debugger has interrupted, from the debugger's own.
    pub fn interrupted(lua: &mut Lua) -> Result<Self> {
        let depth = Calls::running(lua).depth() - 1;
        push_running_thread(lua)?;
        Ok(Self { thread: Thread(lua.pop_handle()?), depth })
    }

    fn open<R>(&self, lua: &mut Lua, body: impl FnOnce(&mut OpenFrame) -> Result<R>) -> Result<R> {
        (&self.thread).push_onto(lua)?;
        with_frame(lua, (lua.top(), self.depth), body)
    }

    /// See [`OpenFrame::variables`].
    pub fn variables(&self, lua: &mut Lua, most_extra: c_int) -> Result<Variables> {
        self.open(&mut lua.guard(), |frame| frame.variables(most_extra))
    }

    pub fn get(&self, lua: &mut Lua, variable: Variable) -> Result<Value> {
        let lua = &mut *lua.guard();
        self.open(lua, |frame| frame.push(variable))?;
        Value::from_slot(lua, lua.top())
    }

    pub fn set(&self, lua: &mut Lua, variable: Variable, value: Value) -> Result<()> {
        with_pushed(lua, value, |lua, value| self.open(lua, |it| it.assign(variable, value)))
    }

    /// The table in which the function finds its globals.
    pub fn globals(&self, lua: &mut Lua) -> Result<Value> {
        match self.variables(lua, 0)?.iter().rfind(|(name, _)| name == "_ENV") {
            Some(&(_, variable)) => self.get(lua, variable),
            None => Ok(lua.globals().into()),
        }
    }
}
