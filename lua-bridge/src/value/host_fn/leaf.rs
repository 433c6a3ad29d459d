//! Runs a Rust function that takes no `&mut Lua` on the caller's registers.
//!
//! Until the function runs, the leaf may decline, and the ordinary entry in `host_fn` does the call
//! and makes any error. Afterwards, whatever needs a frame gets one: an error, a panic, or a result
//! that allocates.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::mem::{ManuallyDrop, MaybeUninit, needs_drop};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;

use super::entry::{Invoke, Returns, Success, is_stateless};
use super::param::Params;
use crate::error::Error;
use crate::value::multi::IntoLuaMulti;
#[cfg(direct)]
use crate::vm::LeafCall;
use crate::vm::{Lua, State};

enum LeafResult<T> {
    /// What the leaf returns to the VM.
    Ended(c_int),
    NeedsFrame(T),
    Failed(Error),
}

/// # Safety
/// The VM calls this, for a closure whose data is a `RefCell<F>`. `F` takes no token.
pub(super) unsafe extern "C-unwind" fn leaf<F, Kind, P, const UNCHECKED: bool>(
    state: State,
    function: *mut c_void,
    wanted: c_int,
) -> c_int
where
    F: for<'s> Invoke<'s, Kind, P>,
    P: Params,
{
    // SAFETY: each way out ends the call once, and moves its value on before anything can raise.
    unsafe {
        let call = LeafCall::new(state, function, wanted);
        match catch_unwind(AssertUnwindSafe(|| run::<F, Kind, P, UNCHECKED>(call, state))) {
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

#[inline(always)]
unsafe fn run<F, Kind, P, const UNCHECKED: bool>(
    call: LeafCall,
    state: State,
) -> Option<LeafResult<Success<F, Kind, P>>>
where
    F: for<'s> Invoke<'s, Kind, P>,
    P: Params,
{
    // SAFETY: the function is found as in `host_fn::run`. No script runs during the call, so its
    // data needs no count, and `invoke` leaves the token unused. `scratch` outlives `held`, which
    // owns nothing once the function has taken its arguments.
    unsafe {
        let stateless;
        let function = if const { is_stateless::<F>(UNCHECKED) } {
            stateless = RefCell::new(NonNull::<F>::dangling().read());
            &stateless
        } else {
            &*call.data()?.cast::<RefCell<F>>()
        };
        let mut scratch = MaybeUninit::<P::Scratch>::uninit();
        let mut held = ManuallyDrop::new(call.read(
            P::COUNT,
            #[inline(always)]
            |arguments| P::peek(arguments, scratch.as_mut_ptr()),
        )?);
        let result =
            <F as Invoke<'static, Kind, P>>::invoke(function, Lua::from_raw(state), &mut held);
        let result = match result.and_then(Returns::into_result) {
            Ok(result) => result,
            Err(error) => return Some(LeafResult::Failed(error)),
        };
        P::commit_peeked(&mut held);
        if !needs_drop::<Success<F, Kind, P>>()
            && let Some(count) = call.try_finish(
                #[inline(always)]
                |results| result.__add_results(results),
            )
        {
            return Some(LeafResult::Ended(count));
        }
        Some(LeafResult::NeedsFrame(result))
    }
}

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
