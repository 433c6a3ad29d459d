//! Reads and assigns the variables of a call, while other calls come and go above it.
//!
//! Invariant: as in `debug/frames.rs`, only Lua functions are touched, and of those only the
//! variables that the source names, and `...`.

use std::ffi::c_int;

use lua_sys::*;

use super::debugging::calls_at;
use crate::error::{Error, Result};
pub(crate) use crate::vm::debug::frames::Variable;
use crate::vm::debug::frames::{is_internal, push_variable};
use crate::vm::{Lua, StackIndex, State};

/// A call that is under way. It holds the token, so no Lua runs and the call stays as it is.
pub struct OpenFrame<'a> {
    lua: &'a mut Lua,
    thread: State,
    record: lua_Debug,
}

/// Runs `body` on the Lua function that the thread in a slot has at `depth`. The outermost call is
/// at 1.
pub fn with_frame<R>(
    lua: &mut Lua,
    (thread, depth): (StackIndex, c_int),
    body: impl FnOnce(&mut OpenFrame) -> Result<R>,
) -> Result<R> {
    let calls = calls_at(lua, thread);
    // SAFETY: the slot anchors the thread.
    let has_failed = unsafe { lua_status(calls.0) } > LUA_YIELD;
    let call = calls.get(calls.depth() - depth).filter(|it| it.native_code().is_none());
    let call = call.filter(|_| !has_failed).ok_or_else(|| Error::usage("that call has ended"))?;
    let (thread, record) = (call.thread(), *call);
    body(&mut OpenFrame { lua, thread, record })
}

impl OpenFrame<'_> {
    /// The upvalues, then the locals in the order of their declaration, then at most `most_extra`
    /// values of `...`, whose names are `...`. So of two with one name, the later hides the
    /// earlier.
    pub fn variables(&mut self, most_extra: c_int) -> Result<Vec<(String, Variable)>> {
        let mut all = Vec::new();
        self.list((1..).map(Variable::Upvalue), &mut all)?;
        self.list((1..=u8::MAX.into()).map(Variable::Local), &mut all)?;
        self.list((1..=most_extra).map(|it| Variable::Local(-it)), &mut all)?;
        Ok(all)
    }

    fn list(
        &mut self,
        variables: impl Iterator<Item = Variable>,
        all: &mut Vec<(String, Variable)>,
    ) -> Result<()> {
        for variable in variables {
            let Some(name) = self.push_any(variable)? else { break };
            self.lua.pop(1);
            all.extend((!is_internal(&name)).then_some((name, variable)));
        }
        Ok(())
    }

    fn push_any(&mut self, variable: Variable) -> Result<Option<String>> {
        // SAFETY: `with_frame` has found this Lua function on a live thread, and no Lua has run.
        let name = unsafe { push_variable(self.lua, self.thread, self.record, variable) }?;
        Ok(name
            .map(|name| if matches!(variable, Variable::Local(..0)) { "...".into() } else { name }))
    }

    /// Pushes one of the [`variables`](Self::variables).
    pub fn push(&mut self, variable: Variable) -> Result<()> {
        match self.push_any(variable)? {
            Some(name) if !is_internal(&name) => Ok(()),
            _ => Err(Error::usage("that variable is out of scope")),
        }
    }

    /// Assigns the value in a slot to one of the [`variables`](Self::variables).
    pub fn assign(&mut self, variable: Variable, value: StackIndex) -> Result<()> {
        // This refuses what is not the script's own, and makes room on both threads.
        self.push(variable)?;
        self.lua.pop(1);
        let (state, value) = (self.lua.state(), self.lua.raw_index(value));
        // SAFETY: the variable exists, so Lua pops its new value. There is room for two values here
        // and one on the frame's thread, and nothing allocates.
        unsafe {
            match variable {
                Variable::Local(number) => {
                    lua_pushvalue(state, value);
                    lua_xmove(state, self.thread, 1);
                    lua_setlocal(self.thread, &self.record, number);
                }
                Variable::Upvalue(number) => {
                    lua_getinfo(self.thread, c"f".as_ptr(), &mut self.record);
                    lua_xmove(self.thread, state, 1);
                    lua_pushvalue(state, value);
                    lua_setupvalue(state, -2, number);
                    lua_pop(state, 1);
                }
            }
        }
        Ok(())
    }
}
