//! The one place where a callback's error or panic becomes a Lua error.
//!
//! The callback runs and everything it owns is dropped. Only then does Lua's `longjmp` start, from
//! frames that have nothing left to drop and are outside `catch_unwind`.

use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};

use lua_sys::*;

use super::deferred::{Panic, drop_panic, panic_text};
use super::failure::push_error;
use crate::error::{Error, ErrorKind, Result};
#[cfg(direct)]
use crate::vm::backend::LeafCall;
use crate::vm::guest::{catch_up, counted, has_left, is_idle, raise_after_leaving};
use crate::vm::interrupts::raise_if_stopping;
use crate::vm::{At, Lua, backend};

/// A Lua thread, as C functions receive it.
pub(crate) type State = *mut lua_State;

/// A C function. Those that leave `vm` are sound in any closure, whatever its arguments and
/// upvalues. One that `vm` wraps by hand relies on the closure that it is put in there.
#[derive(Clone, Copy)]
pub(crate) struct CFunction(pub(in crate::vm) RawFunction);

/// Any C function.
pub(crate) type RawFunction = unsafe extern "C-unwind" fn(State) -> c_int;

/// Runs `body` for the C function that Lua has just called, and raises if it fails.
///
/// # Safety
/// `state` is the running thread of an `Env`, and no frame between here and Lua holds a value
/// that needs a drop.
#[cfg_attr(optimized, inline(always))]
pub unsafe fn guarded<R>(state: State, body: impl FnOnce(&mut Lua) -> Result<R>) -> R {
    // SAFETY: the contracts are the same.
    unsafe { run_guarded(state, false, body) }
}

/// Like [`guarded`], for the first thing that a host function does. A guest's deferred work runs
/// before it.
///
/// # Safety
/// As for [`guarded`].
#[cfg_attr(optimized, inline(always))]
pub unsafe fn guarded_entry<R>(state: State, body: impl FnOnce(&mut Lua) -> Result<R>) -> R {
    // SAFETY: the contracts are the same.
    unsafe { run_guarded(state, true, body) }
}

#[cfg_attr(optimized, inline(always))]
unsafe fn run_guarded<R>(
    state: State,
    is_entry: bool,
    body: impl FnOnce(&mut Lua) -> Result<R>,
) -> R {
    // SAFETY: every older token is suspended in the call that led here. The error or panic moves
    // into `raise`, which is done with it before it jumps.
    unsafe {
        let lua = Lua::new(state);
        if has_left(lua) {
            drop(body);
            raise_after_leaving(state);
        }
        let run = AssertUnwindSafe(|| {
            if is_entry {
                catch_up(lua);
            }
            counted(lua, body)
        });
        match catch_unwind(run) {
            Ok(Ok(value)) => value,
            Ok(Err(error)) => raise(state, Ok(error)),
            Err(panic) => raise(state, Err(panic)),
        }
    }
}

/// Ends a C function that may have no `Env`: returns the value on top, or raises the error's text.
///
/// # Safety
/// `state` is the running thread, and no frame between here and Lua needs a drop.
pub unsafe fn return_or_raise(state: State, outcome: Result<()>) -> c_int {
    let Err(error) = outcome else { return 1 };
    let text = error.message();
    // SAFETY: an empty frame has room. Whether or not the text fits in memory, an error value is
    // then on top, and the error is dropped before the jump.
    unsafe {
        lua_settop(state, 0);
        backend::protect(state, 0, &|state| {
            _ = lua_pushlstring(state, text.as_ptr().cast(), text.len())
        });
        drop(error);
        lua_error(state)
    }
}

/// Makes a C function of a function that takes its arguments from the stack, and returns how
/// many results it pushed.
pub fn c_function<F: Fn(&mut Lua) -> Result<usize> + Copy + 'static>(_: F) -> CFunction {
    CFunction(run::<F>)
}

#[inline(never)]
unsafe extern "C-unwind" fn run<F: Fn(&mut Lua) -> Result<usize> + Copy>(state: State) -> c_int {
    const { assert!(size_of::<F>() == 0) };
    // SAFETY: `c_function` was given an `F`, which has no bytes, so this is a copy of that one.
    let body = unsafe { std::ptr::dangling::<F>().read() };
    // SAFETY: Lua calls this on its running thread, and nothing here needs a drop.
    unsafe { guarded_entry(state, move |lua| body(lua).map(|count| result_count(lua, count))) }
}

/// What a C function returns for the `count` values on top. Lua does not check that they exist.
#[cfg_attr(optimized, inline(always))]
pub fn result_count(lua: &Lua, count: usize) -> c_int {
    assert!(count <= lua.stack_height());
    count as c_int
}

#[cold]
#[inline(never)]
unsafe fn raise(state: State, failure: Result<Error, Panic>) -> ! {
    // SAFETY: `push_failure` consumes the failure, and leaves the error value on top with room
    // above it.
    unsafe {
        push_failure(Lua::new(state), failure);
        raise_if_stopping(state);
        lua_error(state);
        std::hint::unreachable_unchecked()
    }
}

#[cfg(direct)]
impl LeafCall {
    /// Raises for a leaf that has failed, from the frame that the ordinary path would have had.
    ///
    /// # Safety
    /// The call has not ended, and no frame between here and Lua holds a value that needs a drop.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) unsafe fn raise(self, failure: Result<Error, Panic>) -> ! {
        // SAFETY: the failure moves into `raise`, which is done with it before it jumps.
        unsafe {
            self.open_frame();
            raise(self.state(), failure)
        }
    }
}

fn push_failure(lua: &mut Lua, failure: Result<Error, Panic>) {
    // Popping makes room for the error, since a frame has 20 slots. The first two stay, as a
    // to-be-closed value or a message handler may be there.
    const KEPT_SLOTS: usize = 2;
    lua.truncate(KEPT_SLOTS);
    let error = failure.unwrap_or_else(|panic| {
        // A `Storage::copy` that runs out of memory panics with that error.
        if panic.downcast_ref::<Error>().is_some_and(|it| it.kind() == ErrorKind::Memory) {
            return Error::memory();
        }
        let message = format!("the host panicked: {}", panic_text(&panic));
        // No Rust frame below could take it.
        if is_idle(lua) {
            drop_panic(panic)
        } else {
            lua.vm().deferred.keep_panic(panic)
        }
        Error::new(ErrorKind::Host, message)
    });
    // A call that is being stopped has its error already.
    let is_stopping = lua.vm().interrupts.is_stopping();
    let push = || if is_stopping { lua.push_nil() } else { push_error(lua, error) };
    let overflowed = match catch_unwind(AssertUnwindSafe(push)) {
        Ok(Ok(())) => return,
        // On the portable back end, making a string is itself a call, and may be one too many.
        Ok(Err(failure)) => matches!(failure.kind(), ErrorKind::Runtime | ErrorKind::Limit),
        Err(panic) => {
            lua.vm().deferred.keep_panic(panic);
            false
        }
    };
    lua.truncate(KEPT_SLOTS);
    // Lua knows a memory error by its string.
    let fixed = lua.vm().fixed();
    let message = if overflowed { &fixed.overflow } else { &fixed.out_of_memory }.clone();
    // SAFETY: `truncate` has left 2 of the frame's 20 slots in use.
    unsafe { backend::push_copy(lua.state(), At::Ref(&message)) };
}
