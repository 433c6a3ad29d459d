//! C functions that outlive a yield: one that waits, and one that guards a coroutine's body.
//!
//! Each keeps a value with a `__close` in its first slot, so that it hears when its coroutine is
//! closed under it.

use std::ffi::c_int;

use lua_sys::*;

use super::{Entry, Lua, StackIndex, State, guarded};
use crate::error::Result;

/// A wait that the host ends.
pub(crate) trait Suspender {
    /// Pushes the results and counts them, if the wait is over.
    fn poll(lua: &mut Lua) -> Result<Option<usize>>;

    /// Pushes the value that is closed when the waiting frame ends, for whatever reason.
    fn push_sentinel(lua: &mut Lua) -> Result<()>;

    /// Ends the running callback by waiting. A resume that comes too early yields again.
    ///
    /// # Safety
    /// As for [`guarded`], and the coroutine can yield.
    unsafe fn suspend(state: State) -> c_int {
        unsafe extern "C-unwind" fn resume<S: Suspender + ?Sized>(
            state: State,
            _: c_int,
            _: lua_KContext,
        ) -> c_int {
            // SAFETY: Lua continues the frame that `suspend` set up; nothing here needs a drop.
            unsafe {
                let results = guarded(state, |lua| {
                    lua.truncate(1);
                    S::poll(lua)
                });
                match results {
                    Some(count) => count as c_int,
                    None => lua_yieldk(state, 0, 0, Some(resume::<S>)),
                }
            }
        }
        // SAFETY: the arguments are of no more use, and the sentinel has a `__close`.
        unsafe {
            guarded(state, |lua| {
                lua.truncate(0);
                Self::push_sentinel(lua)
            });
            lua_toclose(state, 1);
            lua_yieldk(state, 0, 0, Some(resume::<Self>))
        }
    }
}

/// The body of a coroutine whose end the host hears of, whoever resumes it.
pub(crate) trait Protected {
    /// The function has returned or failed, and its `<close>` variables have run.
    fn finished(lua: &mut Lua, outcome: Result<()>);

    /// A function of `(sentinel, function, ...)`. It calls `function(...)` with a traceback
    /// handler, letting it yield, and closes `sentinel` at the end.
    fn entry() -> Entry {
        unsafe extern "C-unwind" fn finish<P: Protected + ?Sized>(
            state: State,
            status: c_int,
            _: lua_KContext,
        ) -> c_int {
            // SAFETY: Lua continues the frame of `start`, with the error value on top if any.
            unsafe {
                guarded(state, |lua| {
                    let outcome =
                        if status > LUA_YIELD { Err(lua.pop_error(status)) } else { Ok(()) };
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
                finish::<P>(state, lua_pcallk(state, arguments, 0, 2, 0, Some(finish::<P>)), 0)
            }
        }
        start::<Self>
    }
}
