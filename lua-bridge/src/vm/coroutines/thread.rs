//! Coroutines, driven by the host.
//!
//! Each resume or close happens inside a C call on the current thread. Otherwise the idle main
//! thread would look suspended, and a script could close it under the host's values.

use std::cell::Cell;
use std::ffi::c_int;

use lua_sys::*;

use crate::error::{Error, Result};
use crate::vm::backend;
use crate::vm::calls::failure::pop_error;
use crate::vm::calls::trampoline::State;
use crate::vm::debug::traceback::{call_at, capture_trace};
use crate::vm::stack::slots::{LuaType, StackIndex};
use crate::vm::token::Lua;

/// What a coroutine is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ThreadStatus {
    /// It has not started, or has yielded.
    Suspended,
    /// It is running, or has resumed another coroutine. The main thread is always this.
    Running,
    /// It has returned, failed or been closed.
    Finished,
}

/// `lua_resume`, under the host's hook.
///
/// # Safety
/// As for `lua_resume`; `from` is the running thread of an `Env`.
#[inline(always)]
pub(super) unsafe fn resume_thread(
    thread: State,
    from: State,
    arguments: c_int,
    results: &mut c_int,
) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        Lua::new(from).vm().hooks.pass_on(thread);
        lua_resume(thread, from, arguments, results)
    }
}

/// `lua_closethread`, under the host's hook.
///
/// # Safety
/// As for `lua_closethread`; `from` is the running thread of an `Env`.
pub(super) unsafe fn close_thread(thread: State, from: State) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        Lua::new(from).vm().hooks.pass_on(thread);
        lua_closethread(thread, from)
    }
}

/// Replaces the function on top by a coroutine that will run it.
pub(crate) fn wrap_in_thread(lua: &mut Lua) -> Result<()> {
    assert!(lua.type_at(lua.top()) == LuaType::Function);
    lua.ensure(1)?;
    // SAFETY: there is room, and a new thread has room for its function.
    unsafe {
        lua.protect(1, |state| {
            let thread = lua_newthread(state);
            lua_insert(state, -2);
            lua_xmove(state, thread, 1);
        })
    }
}

/// Pushes the running thread.
pub(crate) fn push_running_thread(lua: &mut Lua) -> Result<()> {
    lua.ensure(1)?;
    // SAFETY: there is room.
    unsafe { lua_pushthread(lua.state()) };
    Ok(())
}

/// The address of the running thread, as [`address_at`](Lua::address_at) gives it.
pub(crate) fn running_thread(lua: &Lua) -> usize {
    lua.state().addr()
}

pub(crate) fn can_yield(lua: &Lua) -> bool {
    // SAFETY: the token's invariants.
    unsafe { lua_isyieldable(lua.state()) != 0 }
}

fn thread_at(lua: &Lua, at: StackIndex) -> State {
    assert!(lua.type_at(at) == LuaType::Thread);
    // SAFETY: the slot holds a thread.
    unsafe { lua_tothread(lua.state(), at.get() as c_int) }
}

pub(crate) fn thread_status_at(lua: &Lua, at: StackIndex) -> ThreadStatus {
    let thread = thread_at(lua, at);
    // SAFETY: the slot anchors the thread, and these calls only read it.
    match unsafe { (lua_status(thread), lua_gettop(thread)) } {
        _ if thread == lua.state() => ThreadStatus::Running,
        (LUA_YIELD, _) => ThreadStatus::Suspended,
        (LUA_OK, _) if call_at(thread, 0).is_some() => ThreadStatus::Running,
        (LUA_OK, 1..) => ThreadStatus::Suspended,
        _ => ThreadStatus::Finished,
    }
}

/// Resumes the coroutine in a slot with all the values above it, and returns whether it
/// yielded. One that fails is closed.
///
/// Stack: what it yields or returns replaces the arguments.
pub(crate) fn resume_at(lua: &mut Lua, at: StackIndex) -> Result<bool> {
    match thread_status_at(lua, at) {
        ThreadStatus::Suspended => {}
        ThreadStatus::Running => return Err(Error::usage("cannot resume a running coroutine")),
        ThreadStatus::Finished => return Err(Error::usage("cannot resume a dead coroutine")),
    }
    let (thread, arguments) = (thread_at(lua, at), lua.stack_height() - at.get());
    // One more than is checked below, which would grow a stack that is exactly full.
    lua.grow(thread, arguments + 2)?;
    let (status, trace, ours) = (Cell::new(LUA_OK), Cell::new(None), Cell::new(None));
    // SAFETY: `at` anchors the thread, which has room for the arguments or a refusal. Only
    // `luaL_checkstack` raises, on the protected thread, and `trace` lives outside the body.
    unsafe {
        lua.call_raw(arguments, |state| {
            let mut results = 0;
            // A finalizer may have resumed the thread since, and left it in a smaller frame.
            if lua_checkstack(thread, arguments as c_int + 1) == 0 {
                luaL_checkstack(state, LUAI_MAXSTACK, c"too many arguments".as_ptr());
            }
            lua_xmove(state, thread, arguments as c_int);
            status.set(resume_thread(thread, state, arguments as c_int, &mut results));
            if status.get() > LUA_YIELD {
                // A refusal, such as for too many nested calls, leaves the thread as it was.
                if lua_status(thread) > LUA_YIELD {
                    trace.set(Some(capture_trace(thread, 0, b"")));
                    status.set(close_thread(thread, state).max(LUA_ERRRUN));
                }
                ours.set(Lua::new(state).vm().failures.in_flight.take());
                results = 1;
            }
            if lua_checkstack(state, results) == 0 {
                lua_pop(thread, results);
                luaL_checkstack(state, LUAI_MAXSTACK, c"too many results".as_ptr());
            }
            lua_xmove(thread, state, results);
        })
    }?;
    if status.get() > LUA_YIELD {
        lua.vm().failures.trace.replace(trace.take());
        lua.vm().failures.in_flight.replace(ours.take());
        return Err(pop_error(lua, status.get()));
    }
    Ok(status.get() == LUA_YIELD)
}

/// Closes the coroutine in a slot, running its `<close>` variables.
pub(crate) fn close_thread_at(lua: &mut Lua, at: StackIndex) -> Result<()> {
    if thread_status_at(lua, at) == ThreadStatus::Running {
        return Err(Error::usage("cannot close a running coroutine"));
    }
    let (thread, mut status, mut ours) = (thread_at(lua, at), LUA_OK, None);
    // SAFETY: `at` anchors the thread, which is not running; an error is left on its top.
    unsafe {
        lua.call_raw(0, |state| {
            status = close_thread(thread, state);
            lua_xmove(thread, state, (status != LUA_OK).into());
            if status != LUA_OK {
                ours = Lua::new(state).vm().failures.in_flight.take();
            }
        })
    }?;
    lua.vm().failures.trace.take();
    if status == LUA_OK {
        return Ok(());
    }
    lua.vm().failures.in_flight.replace(ours);
    Err(pop_error(lua, status))
}

/// Whether a slot holds a coroutine that is suspended in a yield.
#[inline(always)]
pub(crate) fn has_yielded_at(lua: &Lua, at: StackIndex) -> bool {
    yielded_thread(lua, at).is_some()
}

#[inline(always)]
fn yielded_thread(lua: &Lua, at: StackIndex) -> Option<State> {
    // SAFETY: the token's invariants.
    let thread: State = unsafe { backend::identity(lua.state(), at.into()) }.address.cast();
    // SAFETY: the slot anchors the thread, whose address is its state.
    (lua.type_at(at) == LuaType::Thread && unsafe { lua_status(thread) } == LUA_YIELD)
        .then_some(thread)
}

/// Like `resume_at`, but drops what the coroutine yields or returns.
#[inline]
pub(crate) fn continue_at(lua: &mut Lua, at: StackIndex) -> Result<bool> {
    #[cfg(direct)]
    if let Some(outcome) = continue_directly(lua, at) {
        return outcome;
    }
    resume_at(lua, at).inspect(|_| lua.truncate(at.get()))
}

/// The common case, in which nothing can raise on this thread and so no protected call is needed.
#[cfg(direct)]
#[inline(always)]
fn continue_directly(lua: &mut Lua, at: StackIndex) -> Option<Result<bool>> {
    use crate::vm::{calls::failure::run_deferred, interrupts::stop_error, native_stack::enter};

    let (state, thread) = (lua.state(), yielded_thread(lua, at)?);
    let (arguments, mut results) = (lua.stack_height() - at.get(), 0);
    // SAFETY: `at` anchors the coroutine, which has yielded. Resuming and closing catch every error,
    // and `finally` ends the frame. The coroutine is left with its results or one error value.
    let outcome = unsafe {
        let caller = backend::begin_idle_frame(state, thread, arguments)?;
        let resume = |lua: &mut Lua| {
            let status = resume_thread(thread, state, arguments as c_int, &mut results);
            // A refusal leaves the coroutine as it was.
            if status <= LUA_YIELD || lua_status(thread) <= LUA_YIELD {
                return status;
            }
            let trace = capture_trace(thread, 0, b"");
            let status = close_thread(thread, state).max(LUA_ERRRUN);
            lua.vm().failures.trace.replace(Some(trace));
            status
        };
        let status =
            lua.finally(|lua| enter(lua, resume), |_| backend::end_idle_frame(state, caller));
        lua.truncate(at.get());
        if status > LUA_YIELD {
            lua_xmove(thread, state, 1);
            Err(pop_error(lua, status))
        } else {
            if results > 0 {
                lua_pop(thread, results);
            }
            Ok(status == LUA_YIELD)
        }
    };
    if !lua.vm().failures.has_deferred() {
        return Some(outcome);
    }
    // A task's own protected call catches a stop.
    let outcome = outcome.and_then(|yielded| stop_error(lua).map_or(Ok(yielded), Err));
    run_deferred(lua);
    Some(outcome)
}
