//! C functions that outlive a yield: one that waits, and one that guards a coroutine's body.
//!
//! Either may keep a to-be-closed value in its first slot, whose `__close` tells the host if the
//! coroutine is closed in the meantime.

use std::ffi::c_int;

use lua_sys::*;

use crate::error::Result;
use crate::vm::calls::failure::pop_error;
use crate::vm::calls::trampoline::{guarded, result_count};
use crate::vm::{CFunction, Lua, StackIndex, State};

/// How a callback that may wait goes on.
pub(crate) enum Pause {
    /// It returns this many values from the top.
    Skip(usize),
    /// It waits, with an empty frame.
    Bare,
    /// It waits. Its frame holds one value, to be closed when the frame ends for whatever reason.
    Closing,
}

/// A wait that the host ends.
pub(crate) trait Suspender {
    /// Counts the results on top, if the wait is over. The resumer's values start at `first`.
    fn poll(lua: &mut Lua, first: StackIndex) -> Result<Option<usize>>;

    /// Ends the running callback as `begin` decides. A resume that comes too early yields again.
    ///
    /// # Safety
    /// Lua has called the callback on `state`, and no frame between here and Lua needs a drop.
    /// `begin` asks to wait only if the coroutine can yield, and leaves the frame as its [`Pause`]
    /// says.
    #[cfg_attr(optimized, inline(always))]
    unsafe fn suspend(state: State, begin: impl FnOnce(&mut Lua) -> Result<Pause>) -> c_int {
        unsafe extern "C-unwind" fn resume<S: Suspender + ?Sized>(
            state: State,
            _: c_int,
            kept: lua_KContext,
        ) -> c_int {
            // SAFETY: Lua continues the frame that `suspend` set up; nothing here needs a drop.
            unsafe {
                let first = StackIndex::new(kept as usize + 1);
                let poll = |lua: &mut Lua| Ok(S::poll(lua, first)?.map(|it| result_count(lua, it)));
                match guarded(state, poll) {
                    Some(count) => count,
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
                Pause::Closing => {
                    lua_toclose(state, 1);
                    lua_yieldk(state, 0, 1, Some(resume::<Self>))
                }
            }
        }
    }
}

/// The body of a coroutine that tells the host when it ends, whoever has resumed it.
pub(crate) trait Protected {
    /// The function has returned or failed, and its `<close>` variables have run. Its results
    /// start at the given slot.
    fn finished(lua: &mut Lua, outcome: Result<StackIndex>);

    /// A function of `(sentinel, function, ...)`. It calls `function(...)` with a traceback
    /// handler, letting it yield, and closes `sentinel` at the end.
    fn entry() -> CFunction {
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
                        if status > LUA_YIELD { Err(pop_error(lua, status)) } else { Ok(RESULTS) };
                    P::finished(lua, outcome);
                    Ok(0)
                })
            }
        }
        unsafe extern "C-unwind" fn start<P: Protected + ?Sized>(state: State) -> c_int {
            // SAFETY: nothing here needs a drop. The handler goes between sentinel and function.
            unsafe {
                let arguments = guarded(state, |lua| {
                    let arguments = lua.stack_height().checked_sub(2);
                    let arguments = arguments.expect("a sentinel and a function");
                    lua.push_handler()?;
                    lua.rotate(StackIndex::new(2), 1);
                    Ok(arguments as c_int)
                });
                lua_toclose(state, 1);
                let status = lua_pcallk(state, arguments, LUA_MULTRET, 2, 0, Some(finish::<P>));
                finish::<P>(state, status, 0)
            }
        }
        CFunction(start::<Self>)
    }
}
