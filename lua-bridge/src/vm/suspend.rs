//! C functions that outlive a yield: one that waits, and one that guards a coroutine's body.
//! Also the host's quick way to resume them.
//!
//! A value with a `__close` in the first slot lets either hear when its coroutine is closed under it.

use std::ffi::c_int;
use std::rc::Rc;

use lua_sys::*;

use super::refs::Registry;
use super::{Entry, Lua, LuaType, StackIndex, State, backend, guarded};
use crate::error::Result;

/// How a callback that may wait goes on.
pub(crate) enum Pause {
    /// It returns this many values from the top.
    Skip(usize),
    /// It waits, with an empty frame.
    Bare,
    /// It waits. Its frame holds one value, to be closed when the frame ends for whatever reason.
    Watched,
}

/// A wait that the host ends.
pub(crate) trait Suspender {
    /// Counts the results on top, if the wait is over. The resumer's values start at `first`.
    fn poll(lua: &mut Lua, first: StackIndex) -> Result<Option<usize>>;

    /// Ends the running callback as `begin` decides. A resume that comes too early yields again.
    ///
    /// # Safety
    /// As for [`guarded`]. `begin` asks to wait only if the coroutine can yield.
    #[inline(always)]
    unsafe fn suspend(state: State, begin: impl FnOnce(&mut Lua) -> Result<Pause>) -> c_int {
        unsafe extern "C-unwind" fn resume<S: Suspender + ?Sized>(
            state: State,
            _: c_int,
            kept: lua_KContext,
        ) -> c_int {
            // SAFETY: Lua continues the frame that `suspend` set up; nothing here needs a drop.
            unsafe {
                match guarded(state, |lua| S::poll(lua, StackIndex::new(kept as usize + 1))) {
                    Some(count) => count as c_int,
                    None => {
                        Lua::new(state).truncate(kept as usize);
                        lua_yieldk(state, 0, kept, Some(resume::<S>))
                    }
                }
            }
        }
        // SAFETY: `begin` is consumed before anything raises or yields.
        unsafe {
            match guarded(state, begin) {
                Pause::Skip(count) => count as c_int,
                Pause::Bare => lua_yieldk(state, 0, 0, Some(resume::<Self>)),
                Pause::Watched => {
                    lua_toclose(state, 1);
                    lua_yieldk(state, 0, 1, Some(resume::<Self>))
                }
            }
        }
    }
}

/// The body of a coroutine whose end the host hears of, whoever resumes it.
pub(crate) trait Protected {
    /// The function has returned or failed, and its `<close>` variables have run. Its results
    /// start at the given slot.
    fn finished(lua: &mut Lua, outcome: Result<StackIndex>);

    /// A function of `(sentinel, function, ...)`. It calls `function(...)` with a traceback
    /// handler, letting it yield, and closes `sentinel` at the end.
    fn entry() -> Entry {
        const RESULTS: StackIndex = StackIndex::new(3);

        unsafe extern "C-unwind" fn finish<P: Protected + ?Sized>(
            state: State,
            status: c_int,
            _: lua_KContext,
        ) -> c_int {
            // SAFETY: Lua continues the frame of `start`, with the error value on top if any.
            unsafe {
                guarded(state, |lua| {
                    let outcome =
                        if status > LUA_YIELD { Err(lua.pop_error(status)) } else { Ok(RESULTS) };
                    P::finished(lua, outcome);
                    Ok(0)
                })
            }
        }
        unsafe extern "C-unwind" fn start<P: Protected + ?Sized>(state: State) -> c_int {
            // SAFETY: nothing here needs a drop. The handler goes between sentinel and function.
            unsafe {
                let arguments = guarded(state, |lua| {
                    let arguments = lua.stack_height() - 2;
                    lua.push_handler()?;
                    lua.rotate(StackIndex::new(2), 1);
                    Ok(arguments as c_int)
                });
                lua_toclose(state, 1);
                let status = lua_pcallk(state, arguments, LUA_MULTRET, 2, 0, Some(finish::<P>));
                finish::<P>(state, status, 0)
            }
        }
        start::<Self>
    }
}

impl Lua {
    /// Whether a slot holds a coroutine that is suspended in a yield.
    #[inline(always)]
    pub(crate) fn has_yielded_at(&self, at: StackIndex) -> bool {
        self.yielded_thread(at).is_some()
    }

    #[inline(always)]
    fn yielded_thread(&self, at: StackIndex) -> Option<State> {
        // SAFETY: the token's invariants.
        let thread: State = unsafe { backend::identity(self.state(), at.into()) }.address.cast();
        // SAFETY: the slot anchors the thread, whose address is its state.
        (self.type_at(at) == LuaType::Thread && unsafe { lua_status(thread) } == LUA_YIELD)
            .then_some(thread)
    }

    /// Like [`resume_at`](Self::resume_at), but drops what the coroutine yields or returns.
    #[inline]
    pub(crate) fn continue_at(&mut self, at: StackIndex) -> Result<bool> {
        #[cfg(direct)]
        if let Some(outcome) = self.continue_directly(at) {
            return outcome;
        }
        self.resume_at(at).inspect(|_| self.truncate(at.get()))
    }

    /// The common case, in which nothing can raise on this thread and so no protected call is needed.
    #[cfg(direct)]
    #[inline(always)]
    fn continue_directly(&mut self, at: StackIndex) -> Option<Result<bool>> {
        use lua_sys::internal as vm;

        /// For the frame's function, and for Lua's refusal if a script tries to resume this thread.
        const SLOTS: usize = 2;

        unsafe extern "C-unwind" fn resumer(_: State) -> c_int {
            0
        }
        let (state, thread) = (self.state(), self.yielded_thread(at)?);
        let (own, arguments) = (state.cast::<vm::lua_State>(), self.stack_height() - at.get());
        // SAFETY: `at` anchors the coroutine, and both stacks have room. Resuming and closing catch
        // every error. The spare frame is filled in as Lua does for a C function, so that the idle
        // main thread does not look suspended; nothing is called in it, and it ends before we go on.
        unsafe {
            let (caller, frame) = ((*own).ci, (*(*own).ci).next);
            let has_room =
                backend::has_room(state, SLOTS) && backend::has_room(thread, arguments + 1);
            if frame.is_null() || !has_room {
                return None;
            }
            lua_xmove(state, thread, arguments as c_int);
            (*frame).func.p = (*own).top.p;
            backend::push_function(state, Some(resumer));
            ((*frame).top.p, (*frame).nresults) = ((*caller).top.p, 0);
            // The first frame of every thread is marked as a C function's, and as nothing else.
            (*frame).callstatus = (*own).base_ci.callstatus;
            (*own).ci = frame;
            let mut results = 0;
            let status = self.finally(
                |lua| lua.enter(|lua| lua.resume_or_close(thread, arguments, &mut results)),
                |_| (*own).ci = caller,
            );
            self.truncate(at.get());
            let outcome = if status > LUA_YIELD {
                lua_xmove(thread, state, 1);
                Err(self.pop_error(status))
            } else {
                if results > 0 {
                    lua_pop(thread, results);
                }
                Ok(status == LUA_YIELD)
            };
            if !self.vm().failures.need_attention() {
                return Some(outcome);
            }
            // A task's own protected call catches a stop.
            let outcome = outcome.and_then(|yielded| self.stop_error().map_or(Ok(yielded), Err));
            self.attend();
            Some(outcome)
        }
    }

    /// Resumes a coroutine. If that fails, it is closed, and has the error value on top.
    ///
    /// # Safety
    /// As for `lua_resume`.
    #[cfg(direct)]
    #[inline(always)]
    unsafe fn resume_or_close(
        &mut self,
        thread: State,
        arguments: usize,
        results: &mut c_int,
    ) -> c_int {
        use super::thread::{close_thread, resume_thread};

        // SAFETY: the caller's promise. A refusal leaves the coroutine as it was.
        unsafe {
            let mut status = resume_thread(thread, self.state(), arguments as c_int, results);
            if status > LUA_YIELD && lua_status(thread) > LUA_YIELD {
                let trace = super::traceback::capture(thread, 0, b"");
                status = close_thread(thread, self.state()).max(LUA_ERRRUN);
                self.vm().failures.trace.replace(Some(trace));
            }
            status
        }
    }
}

/// Asks for an `Env`'s attention where there is no token, as in a `Drop`. It may outlive the `Env`.
pub(crate) struct Bell(Rc<Registry>);

impl Bell {
    pub(crate) fn new(lua: &Lua) -> Self {
        Self(lua.vm().registry.clone())
    }

    pub(crate) fn ring(&self) {
        let thread = self.0.spare_thread.get();
        if !thread.is_null() {
            // SAFETY: the state is open, and this token only leads to a `Cell` of its `Env`.
            unsafe { Lua::new(thread) }.attention_flag().set(true);
        }
    }
}
