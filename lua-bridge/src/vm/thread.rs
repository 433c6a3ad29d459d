//! Coroutines, driven by the host.
//!
//! Each resume or close happens inside a C call on the current thread. Otherwise the idle main
//! thread would look suspended, and a script could close it under the host's values.

use std::cell::Cell;
use std::ffi::c_int;

use lua_sys::*;

use super::{Lua, LuaType, StackIndex, State, traceback};
use crate::error::{Error, Result};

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

impl Lua {
    /// Replaces the function on top by a coroutine that will run it.
    pub(crate) fn wrap_in_thread(&mut self) -> Result<()> {
        assert!(self.type_at(self.top()) == LuaType::Function);
        self.ensure(1)?;
        // SAFETY: there is room, and a new thread has room for its function.
        unsafe {
            self.protect(1, |state| {
                let thread = lua_newthread(state);
                lua_insert(state, -2);
                lua_xmove(state, thread, 1);
            })
        }
    }

    /// Pushes the running thread.
    pub(crate) fn push_running_thread(&mut self) -> Result<()> {
        self.ensure(1)?;
        // SAFETY: there is room.
        unsafe { lua_pushthread(self.state()) };
        Ok(())
    }

    /// The address of the running thread, as [`address_at`](Self::address_at) gives it.
    pub(crate) fn running_thread(&self) -> usize {
        self.state().addr()
    }

    pub(crate) fn can_yield(&self) -> bool {
        // SAFETY: the token's invariants.
        unsafe { lua_isyieldable(self.state()) != 0 }
    }

    fn thread_at(&self, at: StackIndex) -> State {
        assert!(self.type_at(at) == LuaType::Thread);
        // SAFETY: the slot holds a thread.
        unsafe { lua_tothread(self.state(), at.get() as c_int) }
    }

    pub(crate) fn thread_status_at(&self, at: StackIndex) -> ThreadStatus {
        let thread = self.thread_at(at);
        // SAFETY: the slot anchors the thread, and these calls only read it.
        match unsafe { (lua_status(thread), lua_gettop(thread)) } {
            _ if thread == self.state() => ThreadStatus::Running,
            (LUA_YIELD, _) => ThreadStatus::Suspended,
            (LUA_OK, _) if traceback::frame(thread, 0).is_some() => ThreadStatus::Running,
            (LUA_OK, 1..) => ThreadStatus::Suspended,
            _ => ThreadStatus::Finished,
        }
    }

    /// Resumes the coroutine in a slot with all the values above it, and returns whether it
    /// yielded. One that fails is closed.
    ///
    /// Stack: what it yields or returns replaces the arguments.
    pub(crate) fn resume_at(&mut self, at: StackIndex) -> Result<bool> {
        match self.thread_status_at(at) {
            ThreadStatus::Suspended => {}
            ThreadStatus::Running => return Err(Error::usage("cannot resume a running coroutine")),
            ThreadStatus::Finished => return Err(Error::usage("cannot resume a dead coroutine")),
        }
        let (thread, arguments) = (self.thread_at(at), self.stack_height() - at.get());
        // One more than is checked below, which would grow a stack that is exactly full.
        self.grow(thread, arguments + 2)?;
        let (status, trace, ours) = (Cell::new(LUA_OK), Cell::new(None), Cell::new(None));
        // SAFETY: `at` anchors the thread, which has room for the arguments or a refusal. Only
        // `luaL_checkstack` raises, on the protected thread, and `trace` lives outside the body.
        unsafe {
            self.call_raw(arguments, |state| {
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
                        trace.set(Some(traceback::capture(thread, 0, b"")));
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
            self.vm().failures.trace.replace(trace.take());
            self.vm().failures.in_flight.replace(ours.take());
            return Err(self.pop_error(status.get()));
        }
        Ok(status.get() == LUA_YIELD)
    }

    /// Closes the coroutine in a slot, running its `<close>` variables.
    pub(crate) fn close_thread_at(&mut self, at: StackIndex) -> Result<()> {
        if self.thread_status_at(at) == ThreadStatus::Running {
            return Err(Error::usage("cannot close a running coroutine"));
        }
        let (thread, mut status, mut ours) = (self.thread_at(at), LUA_OK, None);
        // SAFETY: `at` anchors the thread, which is not running; an error is left on its top.
        unsafe {
            self.call_raw(0, |state| {
                status = close_thread(thread, state);
                lua_xmove(thread, state, (status != LUA_OK).into());
                if status != LUA_OK {
                    ours = Lua::new(state).vm().failures.in_flight.take();
                }
            })
        }?;
        self.vm().failures.trace.take();
        if status == LUA_OK {
            return Ok(());
        }
        self.vm().failures.in_flight.replace(ours);
        Err(self.pop_error(status))
    }
}
