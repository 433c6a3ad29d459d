//! The cues that the VM gives the debugger, and the choice of the functions that it traces.

use std::collections::BTreeSet;
use std::ffi::{c_int, c_void};

use lua_sys::*;

use super::{Alarm, Calls, Record, active_threads, observe, patch_functions};
use crate::error::Result;
use crate::state::{notice_cue, serve_cue};
use crate::vm::calls::closure::callable_at;
pub(crate) use crate::vm::debug::frames::calls_at;
pub use crate::vm::interrupts::aside::set_aside;
use crate::vm::interrupts::signals::REQUEST;
use crate::vm::{Lua, StackIndex, State, c_function};

type Notice = unsafe extern "C" fn(State, c_int, c_int) -> c_int;
type VisitLine = unsafe extern "C" fn(*mut c_void, c_int);

patch_functions! {
    fn luabridge_set_debugger(state: State, notice: Notice, serve: lua_CFunction);
    fn luabridge_reset_tracing(state: State, asks: c_int);
    fn luabridge_trace_frames(thread: State);
    fn luabridge_lines_of(call: *const c_void, visit: VisitLine, data: *mut c_void);
    fn luabridge_chunk_lines(state: State, visit: VisitLine, data: *mut c_void);
}

/// What the VM tells the debugger. That first only looks, and answers yes or no.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cue {
    /// A [`request_alarm`] has rung. On yes, the debugger gets to serve it.
    Request,
    /// The running function is new, or is the first to run since [`reset_tracing`]. Yes traces it.
    Function,
    /// A traced function starts a line, which is 0 if unknown. On yes, the debugger gets to serve
    /// it.
    Line(u32),
    /// A traced function is about to return.
    Return,
    /// A traced function is about to make a tail call. Yes traces the callee.
    TailCall,
    /// An error is being raised. On yes, the debugger gets to serve it, with its value in slot 1.
    Error,
    /// The coroutine has returned or failed.
    End,
    /// A traced function is about to make another call. Yes traces the callee.
    Call,
}

/// Starts the cues, for good: an alarm that nobody answered would slow every script down.
/// `require_tools` must have passed.
pub fn give_cues(lua: &Lua) {
    let serve = c_function(|lua: &mut Lua| {
        // Only now, so that a request waits for another try if Lua cannot make this call.
        lua.vm().interrupts.signals.clear(REQUEST);
        serve_cue(lua);
        Ok(0)
    });
    // SAFETY: the thread is alive, and both callbacks suit any thread of its `Env`.
    unsafe { luabridge_set_debugger(lua.state(), notice, Some(serve.0)) };
}

unsafe extern "C" fn notice(state: State, event: c_int, line: c_int) -> c_int {
    let line = Cue::Line(line.max(0) as u32);
    let cue = [
        Cue::Request,
        Cue::Function,
        line,
        Cue::Return,
        Cue::TailCall,
        Cue::Error,
        Cue::End,
        Cue::Call,
    ][event as usize];
    let answer = |lua: &Lua| {
        let interrupts = &lua.vm().interrupts;
        // No script can run in a call that is stopping. A request waits for the next call.
        if cue != Cue::Function && interrupts.is_stopping() {
            return false;
        }
        let is_wanted = notice_cue(lua, cue);
        if cue == Cue::Request && !is_wanted {
            interrupts.signals.clear(REQUEST);
        }
        is_wanted
    };
    // SAFETY: the VM passes its running thread.
    unsafe { observe(state, answer) }.into()
}

/// Has the VM give [`Cue::Request`].
pub fn request_alarm(lua: &Lua) -> Alarm {
    Alarm::new(lua, REQUEST)
}

/// Traces no function any more. With `asks`, each gives [`Cue::Function`] when it next runs. This
/// takes time in proportion to the number of Lua's objects.
pub fn reset_tracing(lua: &Lua, asks: bool) {
    // SAFETY: the thread is alive, and no token is in use within the collector.
    unsafe { luabridge_reset_tracing(lua.state(), asks.into()) }
}

/// Traces the functions that a thread is in.
pub fn trace_frames(calls: Calls) {
    // SAFETY: the thread is alive.
    unsafe { luabridge_trace_frames(calls.0) }
}

/// The lines on which the function of a call has code.
pub fn lines_of(call: &Record) -> BTreeSet<u32> {
    // SAFETY: the call is still on its thread, and the patch checks the kind of function.
    collect_lines(|visit, data| unsafe { luabridge_lines_of(call.i_ci.cast(), visit, data) })
}

/// The lines on which the function on top has code, with those of the functions that it defines.
pub fn chunk_lines(lua: &Lua) -> BTreeSet<u32> {
    assert!(lua.stack_height() > 0);
    // SAFETY: there is a value on top, and the patch checks its type.
    collect_lines(|visit, data| unsafe { luabridge_chunk_lines(lua.state(), visit, data) })
}

fn collect_lines(walk: impl FnOnce(VisitLine, *mut c_void)) -> BTreeSet<u32> {
    unsafe extern "C" fn add(lines: *mut c_void, line: c_int) {
        // SAFETY: this is the set below, which nothing else uses during the walk.
        unsafe { &mut *lines.cast::<BTreeSet<u32>>() }.insert(line.max(0) as u32);
    }
    let mut lines = BTreeSet::<u32>::new();
    walk(add, (&raw mut lines).cast());
    lines
}

/// Pushes the [`active_threads`], and then the main one.
pub fn push_active_threads(lua: &mut Lua) -> Result<()> {
    let threads: Vec<State> = active_threads(lua).map(|calls| calls.0).collect();
    lua.ensure(threads.len() + 1)?;
    // SAFETY: these threads stay alive while this one runs. Each gets room before it pushes itself.
    unsafe {
        for thread in threads {
            lua.grow(thread, 1)?;
            lua_pushthread(thread);
            lua_xmove(thread, lua.state(), 1);
        }
        lua_rawgeti(lua.state(), LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD.into());
    }
    Ok(())
}

/// The name that the host has given the function in a slot, if any.
pub fn host_name_at(lua: &mut Lua, at: StackIndex) -> Result<Option<String>> {
    Ok(callable_at(lua, at)?.map(|it| it.label.name.clone()).filter(|name| !name.is_empty()))
}

impl Record<'_> {
    /// All of the source that [`fill`](Record::fill) has found, which [`text`](Record::text) may
    /// cut.
    pub fn whole_source(&self) -> Vec<u8> {
        if self.source.is_null() {
            return Vec::new();
        }
        // SAFETY: Lua has set both fields, and the string lives while the function is running.
        unsafe { std::slice::from_raw_parts(self.source.cast(), self.srclen) }.to_vec()
    }
}
