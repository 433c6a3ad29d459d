//! Coroutines, driven by the host.
//!
//! Each resume or close happens inside a C call on the current thread. Otherwise the idle main
//! thread would look suspended, and a script could close it under the host's values.

use std::ffi::c_int;

use lua_sys::*;

use crate::error::{Error, Result, Trace};
use crate::vm::calls::failure::pop_error;
use crate::vm::debug::hooks::apply_hook;
use crate::vm::debug::records::Calls;
use crate::vm::debug::traceback::capture_trace;
use crate::vm::{Lua, LuaType, StackIndex, State, backend, require_sound_coroutines};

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

/// Replaces the function on top by a coroutine that will run it.
pub fn wrap_in_thread(lua: &mut Lua) -> Result<()> {
    require_sound_coroutines(lua)?;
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
pub fn push_running_thread(lua: &mut Lua) -> Result<()> {
    lua.ensure(1)?;
    // SAFETY: there is room.
    unsafe { lua_pushthread(lua.state()) };
    Ok(())
}

/// The address of the running thread, as [`address_at`](Lua::address_at) gives it.
pub fn running_thread(lua: &Lua) -> usize {
    lua.state().addr()
}

pub fn can_yield(lua: &Lua) -> bool {
    // SAFETY: the token's thread is live, and this only reads it.
    unsafe { lua_isyieldable(lua.state()) != 0 }
}

/// The thread that a slot must hold.
pub fn thread_at(lua: &Lua, at: StackIndex) -> State {
    assert!(lua.type_at(at) == LuaType::Thread);
    // SAFETY: the slot holds a thread.
    unsafe { lua_tothread(lua.state(), at.get() as c_int) }
}

pub fn thread_status_at(lua: &Lua, at: StackIndex) -> ThreadStatus {
    let thread = thread_at(lua, at);
    // SAFETY: the slot anchors the thread, and these calls only read it.
    let (status, calls, height) =
        unsafe { (lua_status(thread), Calls::of(lua, thread), lua_gettop(thread)) };
    match status {
        _ if thread == lua.state() => ThreadStatus::Running,
        LUA_YIELD => ThreadStatus::Suspended,
        LUA_OK if calls.get(0).is_some() => ThreadStatus::Running,
        LUA_OK if height > 0 => ThreadStatus::Suspended,
        _ => ThreadStatus::Finished,
    }
}

/// Resumes the coroutine in a slot with all the values above it, and returns whether it
/// yielded. One that fails is closed.
///
/// Stack: what it yields or returns replaces the arguments.
pub fn resume_at(lua: &mut Lua, at: StackIndex) -> Result<bool> {
    require_sound_coroutines(lua)?;
    match thread_status_at(lua, at) {
        ThreadStatus::Suspended => {}
        ThreadStatus::Running => return Err(Error::usage("cannot resume a running coroutine")),
        ThreadStatus::Finished => return Err(Error::usage("cannot resume a dead coroutine")),
    }
    let (thread, arguments) = (thread_at(lua, at), lua.stack_height() - at.get());
    // SAFETY: `at` anchors the thread, and room is checked before each move. Only
    // `luaL_checkstack` raises, on the protected thread, and the body owns nothing.
    let status = unsafe {
        // One more than is checked below, which would grow a stack that is exactly full.
        lua.grow(thread, arguments + 2)?;
        drive(lua, arguments, |state, trace| {
            let (arguments, mut results) = (arguments as c_int, 0);
            // A finalizer may have resumed the thread since, and left it in a smaller frame.
            if lua_checkstack(thread, arguments + 1) == 0 {
                luaL_checkstack(state, LUAI_MAXSTACK, c"too many arguments".as_ptr());
            }
            lua_xmove(state, thread, arguments);
            let mut status = resume_from(state, thread, arguments, &mut results);
            if status > LUA_YIELD {
                // A refusal, such as for too many nested calls, leaves the thread as it was.
                if lua_status(thread) > LUA_YIELD {
                    (status, *trace) = close_failed(thread, state);
                }
                results = 1;
            }
            if lua_checkstack(state, results) == 0 {
                lua_pop(thread, results);
                luaL_checkstack(state, LUAI_MAXSTACK, c"too many results".as_ptr());
            }
            lua_xmove(thread, state, results);
            status
        })
    }?;
    Ok(status == LUA_YIELD)
}

/// Closes the coroutine in a slot, running its `<close>` variables.
pub fn close_thread_at(lua: &mut Lua, at: StackIndex) -> Result<()> {
    require_sound_coroutines(lua)?;
    if thread_status_at(lua, at) == ThreadStatus::Running {
        return Err(Error::usage("cannot close a running coroutine"));
    }
    let thread = thread_at(lua, at);
    // SAFETY: `at` anchors the thread, which is not running; an error is left on its top.
    unsafe {
        drive(lua, 0, |state, _| {
            pass_hook_to(thread, state);
            let status = reset_thread(thread, state);
            lua_xmove(thread, state, (status != LUA_OK).into());
            status
        })
    }?;
    lua.vm().failures.trace.take();
    Ok(())
}

/// Runs `body`, which resumes or closes a coroutine, in a C call on the top `inputs` values. If the
/// status that it gives is an error's, it has left the error value on top.
///
/// # Safety
/// `body` keeps the rules of the C API, and holds nothing that needs a drop while it can raise.
unsafe fn drive(
    lua: &mut Lua,
    inputs: usize,
    body: impl FnOnce(State, &mut Option<Trace>) -> c_int,
) -> Result<c_int> {
    let (mut status, mut trace, mut in_flight) = (LUA_OK, None, None);
    // SAFETY: what needs a drop lives outside the call, and `body` holds no more.
    unsafe {
        lua.call_raw(inputs, |state| {
            status = body(state, &mut trace);
            // The call itself succeeds, and its deferred work would forget this error.
            if status > LUA_YIELD {
                in_flight = Lua::new(state).vm().failures.in_flight.take();
            }
        })
    }?;
    if status <= LUA_YIELD {
        return Ok(status);
    }
    lua.vm().failures.trace.replace(trace);
    lua.vm().failures.in_flight.replace(in_flight);
    Err(pop_error(lua, status))
}

/// Whether a slot holds a coroutine that is suspended in a yield.
#[cfg_attr(optimized, inline(always))]
pub fn has_yielded_at(lua: &Lua, at: StackIndex) -> bool {
    yielded_thread(lua, at).is_some()
}

#[cfg_attr(optimized, inline(always))]
fn yielded_thread(lua: &Lua, at: StackIndex) -> Option<State> {
    // SAFETY: the token's thread is live, and the back end checks the slot.
    let thread: State = unsafe { backend::identity(lua.state(), at.into()) }.address.cast();
    // SAFETY: the slot anchors the thread, whose address is its state.
    (lua.type_at(at) == LuaType::Thread && unsafe { lua_status(thread) } == LUA_YIELD)
        .then_some(thread)
}

/// Like `resume_at`, but drops what the coroutine yields or returns. If it yields, this counts the
/// values.
#[inline]
pub fn continue_at(lua: &mut Lua, at: StackIndex) -> Result<Option<usize>> {
    #[cfg(direct)]
    if let Some(outcome) = continue_directly(lua, at) {
        return outcome;
    }
    let count = resume_at(lua, at)?.then(|| lua.stack_height() - at.get());
    lua.truncate(at.get());
    Ok(count)
}

/// The common case, in which nothing can raise on this thread and so no protected call is needed.
#[cfg(direct)]
#[cfg_attr(optimized, inline(always))]
fn continue_directly(lua: &mut Lua, at: StackIndex) -> Option<Result<Option<usize>>> {
    use crate::vm::{calls::deferred::run_deferred, interrupts::stop_error, native_stack::enter};

    let (state, thread) = (lua.state(), yielded_thread(lua, at)?);
    let (arguments, mut results) = (lua.stack_height() - at.get(), 0);
    // SAFETY: `at` anchors the coroutine, which has yielded. Resuming and closing catch every
    // error, and `finally` ends the frame. The coroutine is left with its results or one error
    // value.
    let outcome = unsafe {
        let caller = backend::begin_idle_frame(state, thread, arguments)?;
        let count = &mut results;
        let resume = move |lua: &mut Lua| {
            let state = lua.state();
            let status = resume_from(state, thread, arguments as c_int, count);
            // A refusal leaves the coroutine as it was.
            if status <= LUA_YIELD || lua_status(thread) <= LUA_YIELD {
                return status;
            }
            let (status, trace) = close_failed(thread, state);
            lua.vm().failures.trace.replace(trace);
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
            Ok((status == LUA_YIELD).then_some(results as usize))
        }
    };
    if !lua.vm().deferred.is_due() {
        return Some(outcome);
    }
    // A task's own protected call catches a stop.
    let outcome = outcome.and_then(|yielded| stop_error(lua).map_or(Ok(yielded), Err));
    run_deferred(lua);
    Some(outcome)
}

#[cfg(not(feature = "module"))]
pub(in crate::vm) use lua_sys::lua_closethread as reset_thread;

// Every 5.4 has this, unlike `lua_closethread`. Only 5.4.5 takes `from`, and the others ignore it.
#[cfg(feature = "module")]
unsafe extern "C-unwind" {
    #[link_name = "lua_resetthread"]
    pub(in crate::vm) fn reset_thread(thread: State, from: State) -> c_int;
}

/// `lua_resume`, for the host.
///
/// # Safety
/// `from` is the running thread, and anchors `thread`, which has its arguments.
#[cfg_attr(optimized, inline(always))]
unsafe fn resume_from(from: State, thread: State, arguments: c_int, results: &mut c_int) -> c_int {
    // SAFETY: both threads are alive, the token only leads to the `Env`'s state, and `lua_resume`
    // catches every error.
    unsafe {
        pass_hook_to(thread, from);
        let outer = Lua::new(from).vm().resumed.replace(Some(thread));
        let status = lua_resume(thread, from, arguments, results);
        Lua::new(from).vm().resumed.set(outer);
        status
    }
}

/// Gives a coroutine that is about to run the host's hook, which may be newer than it is.
///
/// # Safety
/// `thread` is alive, and `from` is the running thread of its `Env`.
#[cfg_attr(optimized, inline(always))]
unsafe fn pass_hook_to(thread: State, from: State) {
    // SAFETY: both threads are alive, and the token only leads to the `Env`'s state.
    unsafe {
        let vm = Lua::new(from).vm();
        if vm.hooks.is_set() {
            apply_hook(vm, thread);
        }
    }
}

/// Closes a coroutine that an error has ended. Returns the status of the error that is then on its
/// top, and where the first one happened.
///
/// # Safety
/// `thread` is alive and has failed, and `from` is the running thread of its `Env`.
#[cold]
unsafe fn close_failed(thread: State, from: State) -> (c_int, Option<Trace>) {
    // SAFETY: no Lua runs while the token is read, and a failed coroutine may be closed.
    unsafe {
        let lua = Lua::new(from);
        let trace = capture_trace(lua, Calls::of(lua, thread), 0, b"");
        pass_hook_to(thread, from);
        (reset_thread(thread, from).max(LUA_ERRRUN), Some(trace))
    }
}
