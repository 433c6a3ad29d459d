//! Runs a Rust function that takes no `&mut Lua` on the caller's registers.
//!
//! Until the function runs, the leaf may decline, and then [`Glue::entry`] does the call and
//! makes any error. Afterwards, whatever needs a frame gets one: an error, a panic, or a result
//! that allocates.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::mem::{ManuallyDrop, MaybeUninit, needs_drop};
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::entry::{Glue, Invoke, Success};
use super::param::Params;
use crate::error::Error;
use crate::value::multi::IntoLuaMulti;
use crate::vm::{LeafCall, Lua, State};

enum LeafResult<T> {
    /// What the leaf returns to the VM.
    Ended(c_int),
    NeedsFrame(T),
    Failed(Error),
}

impl<F, Kind, P: Params, const UNCHECKED: bool, const SCOPED: bool>
    Glue<F, Kind, P, UNCHECKED, SCOPED>
where
    F: for<'s> Invoke<'s, Kind, P>,
{
    /// # Safety
    /// The VM calls this, for a closure whose data is a `RefCell<F>`. `F` takes no token.
    pub(super) unsafe extern "C-unwind" fn leaf_entry(
        state: State,
        function: *mut c_void,
        wanted: c_int,
    ) -> c_int {
        // SAFETY: the VM passes these three for one call, and each arm ends that call at most once.
        // An arm that can raise moves its value on first, so this frame has nothing to drop.
        unsafe {
            let call = LeafCall::new(state, function, wanted);
            match catch_unwind(AssertUnwindSafe(|| Self::run_leaf(call, state))) {
                Ok(Some(LeafResult::Ended(count))) => count,
                Ok(None) => LeafCall::DECLINED,
                Ok(Some(LeafResult::NeedsFrame(result))) => {
                    finish_in_frame(state, function, wanted, result)
                }
                Ok(Some(LeafResult::Failed(error))) => call.raise(Ok(error)),
                Err(panic) => call.raise(Err(panic)),
            }
        }
    }

    /// # Safety
    /// `call` has just begun, on `state`. Its data is a `RefCell<F>`, and `F` takes no token.
    #[cfg_attr(optimized, inline(always))]
    unsafe fn run_leaf(call: LeafCall, state: State) -> Option<LeafResult<Success<F, Kind, P>>> {
        // SAFETY: `invoke` leaves the token unused, so no script runs. So nothing releases the data
        // or moves the arguments. `scratch` outlives `held`, which owns nothing after `invoke`.
        // `__add_results` may move out of `result`, which then has no drop and no further use.
        unsafe {
            let copy;
            let function = if Self::IS_STATELESS {
                copy = Self::stateless_copy();
                &copy
            } else {
                &*call.data()?.cast::<RefCell<F>>()
            };
            let mut scratch = MaybeUninit::<P::Scratch>::uninit();
            let mut held = ManuallyDrop::new(call.read(
                P::COUNT,
                #[cfg_attr(optimized, inline(always))]
                |arguments| P::peek(arguments, scratch.as_mut_ptr()),
            )?);
            let result = match F::invoke(function, Lua::from_raw(state), &mut held) {
                Ok(result) => result,
                Err(error) => return Some(LeafResult::Failed(error)),
            };
            P::commit_peeked(&mut held);
            if !needs_drop::<Success<F, Kind, P>>()
                && let Some(count) = call.try_finish(
                    #[cfg_attr(optimized, inline(always))]
                    |results| result.__add_results(results),
                )
            {
                return Some(LeafResult::Ended(count));
            }
            Some(LeafResult::NeedsFrame(result))
        }
    }
}

/// # Safety
/// The first three arguments are those of a leaf call that has not ended. Lua may raise.
#[inline(never)]
unsafe fn finish_in_frame(
    state: State,
    function: *mut c_void,
    wanted: c_int,
    result: impl IntoLuaMulti,
) -> c_int {
    // SAFETY: the call has not ended, and its arguments, which the result may borrow, are in place.
    unsafe {
        let frame = LeafCall::new(state, function, wanted).open_frame();
        frame.close(result.finish_all(state).count())
    }
}
