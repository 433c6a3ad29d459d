//! The script functions that a thread is in, and their variables.
//!
//! Invariant: only Lua functions are shown, and of those only the variables that the source names.
//! The slots and upvalues of C functions hold the bridge's own values, which nobody else may have.

use std::ffi::{CStr, c_char, c_int};

use lua_sys::*;

use crate::error::Result;
use crate::vm::calls::trampoline::State;
use crate::vm::stack::slots::{LuaType, StackIndex};
use crate::vm::token::Lua;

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

/// Which variables of a frame are meant.
#[derive(Clone, Copy)]
pub(crate) enum Variables {
    Locals,
    Upvalues,
}

/// # Safety
/// `text` is null or a C string.
unsafe fn owned(text: *const c_char) -> Option<String> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}

/// Whether an error has ended a coroutine in the call that `record` is of.
///
/// # Safety
/// The thread is alive.
unsafe fn has_failed_in(thread: State, record: &lua_Debug) -> bool {
    // SAFETY: the caller's promise, and zero is valid for each field.
    unsafe {
        let mut innermost: lua_Debug = std::mem::zeroed();
        lua_status(thread) > LUA_YIELD
            && lua_getstack(thread, 0, &mut innermost) != 0
            && innermost.i_ci == record.i_ci
    }
}

/// The records of the Lua functions of the thread in a slot, or else of the running one,
/// innermost first. They are valid until any Lua runs.
fn script_calls(lua: &Lua, thread: Option<StackIndex>) -> impl Iterator<Item = (State, lua_Debug)> {
    let thread = thread.map_or(lua.state(), |at| {
        assert!(lua.type_at(at) == LuaType::Thread);
        // SAFETY: the slot holds a thread.
        unsafe { lua_tothread(lua.state(), at.get() as c_int) }
    });
    // SAFETY: the thread is anchored or running, and stays so while `lua` is borrowed. Zero is
    // valid for each field, and these options neither push nor allocate.
    let calls = (0..).map_while(move |level| unsafe {
        let mut record: lua_Debug = std::mem::zeroed();
        (lua_getstack(thread, level, &mut record) != 0).then(|| {
            lua_getinfo(thread, c"Sl".as_ptr(), &mut record);
            (thread, record)
        })
    });
    // SAFETY: `S` sets `what` to a static string.
    let is_script = |(_, record): &(_, lua_Debug)| unsafe { CStr::from_ptr(record.what) } != c"C";
    calls.filter(is_script)
}

/// The calls of the thread in a slot, or else of the running one, innermost first.
pub(crate) fn frames_at(lua: &Lua, thread: Option<StackIndex>) -> impl Iterator<Item = Frame> {
    // SAFETY: no Lua runs while `lua` is borrowed, so the record and its strings are valid.
    script_calls(lua, thread).map(|(thread, mut record)| unsafe {
        lua_getinfo(thread, c"n".as_ptr(), &mut record);
        let is_named = matches!(record.source.cast::<u8>().read(), b'@' | b'=');
        let chunk = if is_named { record.source.add(1) } else { record.short_src.as_ptr() };
        Frame {
            chunk: owned(chunk).unwrap_or_default(),
            line: record.currentline.try_into().ok(),
            name: owned(record.name),
            defined_at: record.linedefined.try_into().ok().filter(|&line| line > 0),
        }
    })
}

/// Pushes the variables of one of `frames_at`, if there is that one, and
/// returns their names.
pub(crate) fn push_variables(
    lua: &mut Lua,
    thread: Option<StackIndex>,
    frame: usize,
    which: Variables,
) -> Result<Option<Vec<String>>> {
    let Some((thread, mut record)) = script_calls(lua, thread).nth(frame) else { return Ok(None) };
    lua.ensure(MAX_VARIABLES + 1)?;
    lua.grow(thread, 1)?;
    let (state, function, mut names) = (lua.state(), lua.next_slot(), Vec::new());
    // SAFETY: both threads have room. Making room runs no Lua and moves no call's record, and
    // nothing below allocates. The function anchors the names.
    unsafe {
        let count = match which {
            // An error puts its value anywhere in the innermost frame. What lay above is gone.
            Variables::Locals if has_failed_in(thread, &record) => lua_gettop(thread),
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
