//! The script functions that a thread is in, and their variables.
//!
//! Invariant: only Lua functions are shown, and of those only the variables that the source names.
//! The slots and upvalues of C functions hold the bridge's own values, which nobody else may have.

use std::ffi::{CStr, c_char, c_int};

use lua_sys::*;

use super::records::{Calls, Record, Text};
use crate::error::Result;
use crate::vm::coroutines::thread::thread_at;
use crate::vm::{Lua, StackIndex};

/// The most upvalues that a function has. It has fewer locals.
const MAX_VARIABLES: usize = 255;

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

fn script_calls(lua: &Lua, thread: Option<StackIndex>) -> impl Iterator<Item = Record<'_>> {
    // SAFETY: the slot anchors the thread while the token is borrowed.
    let calls =
        thread.map_or(Calls::running(lua), |at| unsafe { Calls::of(lua, thread_at(lua, at)) });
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
    let (thread, is_innermost, mut record) = (call.thread(), call.is_innermost(), *call);
    lua.ensure(MAX_VARIABLES + 1)?;
    let (state, function, mut names) = (lua.state(), lua.next_slot(), Vec::new());
    // SAFETY: the thread is running or anchored by its slot, and both threads get room first.
    // Making room runs no Lua and leaves the record valid, and nothing else allocates. The function
    // anchors the names.
    unsafe {
        lua.grow(thread, 1)?;
        let count = match which {
            // An error puts its value anywhere in the innermost frame. What lay above is gone.
            Variables::Locals if is_innermost && lua_status(thread) > LUA_YIELD => {
                lua_gettop(thread)
            }
            _ => MAX_VARIABLES as c_int,
        };
        lua_getinfo(thread, c"f".as_ptr(), &mut record);
        lua_xmove(thread, state, 1);
        for n in 1..=count.min(MAX_VARIABLES as c_int) {
            let (name, holder) = match which {
                Variables::Locals => (lua_getlocal(thread, &record, n), thread),
                Variables::Upvalues => (lua_getupvalue(state, function.get() as c_int, n), state),
            };
            let Some(name) = owned(name) else { break };
            // Such as `(temporary)` and `(for state)`.
            if name.starts_with('(') {
                lua_pop(holder, 1);
            } else {
                lua_xmove(holder, state, 1);
                names.push(name);
            }
        }
        lua_remove(state, function.get() as c_int);
    }
    Ok(Some(names))
}

/// # Safety
/// `text` is null or a C string.
unsafe fn owned(text: *const c_char) -> Option<String> {
    // SAFETY: it is not null, so it is a C string.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}
