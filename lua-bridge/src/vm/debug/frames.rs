//! The script functions that a thread is in, and their variables.
//!
//! Invariant: only Lua functions are shown, and of those only the variables that the source names.
//! The slots and upvalues of C functions hold the bridge's own values, which nobody else may have.

use std::ffi::{CStr, c_char, c_int};

use lua_sys::*;

use super::records::{Calls, Record, Text};
use crate::error::Result;
use crate::vm::coroutines::thread::thread_at;
use crate::vm::{Lua, StackIndex, State};

/// The most upvalues that a function has. It has fewer locals.
const MAX_VARIABLES: c_int = 255;

/// A call of a script's function: see [`CallStack`](crate::CallStack).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame {
    /// The name of the function's chunk.
    pub chunk: String,
    /// The line that it is at; `None` in stripped bytecode.
    pub line: Option<u32>,
    /// The name that its caller knows it by; `None` after a tail call, or a call by the host.
    pub name: Option<String>,
    /// The line where it starts; `None` for the body of a chunk.
    pub defined_at: Option<u32>,
}

/// The calls of the thread in a slot, or else of the running one, innermost first.
pub fn frames_at(lua: &Lua, thread: Option<StackIndex>) -> impl Iterator<Item = Frame> {
    script_calls(lua, thread).map(|call| {
        let call = call.with(c"n");
        // SAFETY: options `S` and `n` have set these to C strings or null, and `source` is not
        // null.
        let (chunk, name) = unsafe {
            let is_named = matches!(call.source.cast::<u8>().read(), b'@' | b'=');
            let chunk = if is_named { call.source.add(1) } else { call.short_src.as_ptr() };
            (owned(chunk).unwrap_or_default(), owned(call.name))
        };
        let defined_at = call.linedefined.try_into().ok().filter(|&line| line > 0);
        Frame { chunk, line: call.currentline.try_into().ok(), name, defined_at }
    })
}

/// The calls of the thread in a slot.
pub(crate) fn calls_at(lua: &Lua, at: StackIndex) -> Calls<'_> {
    // SAFETY: the slot anchors the thread while the token is borrowed.
    unsafe { Calls::of(lua, thread_at(lua, at)) }
}

fn script_calls(lua: &Lua, thread: Option<StackIndex>) -> impl Iterator<Item = Record<'_>> {
    let calls = thread.map_or(Calls::running(lua), |at| calls_at(lua, at));
    calls.iter().map(|call| call.with(c"Sl")).filter(|call| call.text(Text::What) != "C")
}

/// Which variables of a frame are meant.
#[derive(Clone, Copy)]
pub(crate) enum Variables {
    Locals,
    Upvalues,
}

/// Pushes the variables of one of the frames that [`frames_at`] gives, and returns their names.
/// `None` if there is no such frame.
pub fn push_variables(
    lua: &mut Lua,
    thread: Option<StackIndex>,
    frame: usize,
    which: Variables,
) -> Result<Option<Vec<String>>> {
    let Some(call) = script_calls(lua, thread).nth(frame) else { return Ok(None) };
    let (thread, is_innermost, record) = (call.thread(), call.is_innermost(), *call);
    // SAFETY: the thread is running or anchored by its slot, and these calls only read it.
    let (has_failed, height) = unsafe { (lua_status(thread) > LUA_YIELD, lua_gettop(thread)) };
    let (count, variable): (_, fn(c_int) -> Variable) = match which {
        // An error puts its value anywhere in the innermost frame. What lay above is gone.
        Variables::Locals if is_innermost && has_failed => (height, Variable::Local),
        Variables::Locals => (MAX_VARIABLES, Variable::Local),
        Variables::Upvalues => (MAX_VARIABLES, Variable::Upvalue),
    };
    let mut names = Vec::new();
    for number in 1..=count.min(MAX_VARIABLES) {
        // SAFETY: the thread is alive, and no Lua has run since it gave this Lua function's record.
        match unsafe { push_variable(lua, thread, record, variable(number)) }? {
            None => break,
            Some(name) if is_internal(&name) => lua.pop(1),
            Some(name) => names.push(name),
        }
    }
    Ok(Some(names))
}

/// One variable of a frame, by Lua's number for it. The negative locals are the values of `...`.
#[derive(Clone, Copy)]
pub(crate) enum Variable {
    Local(c_int),
    Upvalue(c_int),
}

/// Whether Lua has made up a name, such as `(temporary)` or `(for state)`.
pub fn is_internal(name: &str) -> bool {
    name.starts_with('(')
}

/// Pushes a variable and returns its name, if the frame has it. This runs no Lua.
///
/// # Safety
/// `record` is that of a Lua function which `thread`, a live thread of this `Env`, is in.
pub unsafe fn push_variable(
    lua: &mut Lua,
    thread: State,
    mut record: lua_Debug,
    variable: Variable,
) -> Result<Option<String>> {
    lua.ensure(2)?;
    let state = lua.state();
    // SAFETY: both threads get room first, which leaves the record valid, and nothing else
    // allocates. The function anchors the name.
    unsafe {
        lua.grow(thread, 1)?;
        Ok(match variable {
            Variable::Local(number) => {
                let name = owned(lua_getlocal(thread, &record, number));
                lua_xmove(thread, state, name.is_some().into());
                name
            }
            Variable::Upvalue(number) => {
                lua_getinfo(thread, c"f".as_ptr(), &mut record);
                lua_xmove(thread, state, 1);
                let name = owned(lua_getupvalue(state, -1, number));
                lua_remove(state, if name.is_some() { -2 } else { -1 });
                name
            }
        })
    }
}

/// # Safety
/// `text` is null or a C string.
unsafe fn owned(text: *const c_char) -> Option<String> {
    // SAFETY: it is not null, so it is a C string.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}
