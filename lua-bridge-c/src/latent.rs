//! Functions that suspend their caller until the host has their results.

use std::cell::RefCell;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::rc::Rc;

use lua_bridge::sys::lua_isyieldable;
use lua_bridge::{Completion, Error, Lua, ParamBuffer, Result, Value, Variadic};

use crate::callback::{UserData, lb_finalizer};
use crate::context::{Context, LatentCall, lb_env, with_env};
use crate::handles::{lb_handle, release};
use crate::input::{required, usage};
use crate::status::{LB_OK, lb_status, status_to_error};
use crate::value::{args_to_lua, lb_value};

type Results = Variadic<Value>;
type Wait = RefCell<Option<Completion<Results>>>;

fn wait_is_over() -> Error {
    usage("the wait is over")
}

/// Runs a thunk that may call [`lb_suspend`].
pub(crate) fn run_latent(
    context: &Context,
    lua: &mut Lua,
    params: &mut ParamBuffer,
    thunk: impl FnOnce(&mut Lua, &mut ParamBuffer) -> Result<()>,
) -> Result<()> {
    // SAFETY: the token's thread is alive, and this only reads it.
    if unsafe { lua_isyieldable(lua.as_raw()) } == 0 {
        // Refused even if the thunk would not suspend, so that the mistake always shows.
        return lua.wait::<Results>().map(drop);
    }
    context
        .latent_calls
        .borrow_mut()
        .push(LatentCall { params: params.as_mut_ptr().addr(), pending: None });
    let outcome = thunk(lua, params);
    let pending = context.latent_calls.borrow_mut().pop().and_then(|call| call.pending);
    outcome?;
    match pending {
        Some(pending) => params.suspend(pending),
        None if lua.is_task_cancelled() => params.suspend(lua.wait::<Results>()?.0),
        None => {}
    }
    Ok(())
}

fn end_wait(context: &Context, wait: lb_handle) -> Result<Completion<Results>> {
    let completion = context.held::<Wait>(wait, "a wait")?.take();
    release(wait);
    completion.ok_or_else(wait_is_over)
}

/// In the thunk of an LB_LATENT function, given its `params`: makes the caller wait once the thunk
/// returns LB_OK. A thunk that does not call this returns at once. End the wait with lb_complete
/// or lb_abandon, even if it was cancelled; lb_release fails it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_suspend(
    env: *mut lb_env,
    params: *const c_void,
    wait: Option<&mut MaybeUninit<lb_handle>>,
) -> lb_status {
    with_env(env, |context, lua| {
        let wait = required(wait, "wait")?;
        let is_ours = |call: &LatentCall| call.params == params.addr() && call.pending.is_none();
        if !context.latent_calls.borrow().last().is_some_and(is_ours) {
            return Err(usage("only a latent function's thunk can suspend, once, with its params"));
        }
        let (pending, completion) = lua.wait()?;
        if let Some(call) = context.latent_calls.borrow_mut().last_mut() {
            call.pending = Some(pending);
        }
        wait.write(context.hold(Rc::new(Wait::new(Some(completion)))));
        Ok(())
    })
}

/// Makes the latent function return `results`, runs its coroutine until that next waits, and
/// releases `wait`. A cancelled wait is only released.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_complete(
    env: *mut lb_env,
    wait: lb_handle,
    results: *const lb_value,
    result_count: usize,
) -> lb_status {
    with_env(env, |context, lua| {
        // SAFETY: by the Arrays rule, `results` is null or starts `result_count` values.
        let results = unsafe { args_to_lua(context, lua, results, result_count) }?;
        end_wait(context, wait)?.complete(lua, results)
    })
}

/// Like lb_complete, but the latent function raises: `lb_abandon(env, wait, lb_fail("why"))`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_abandon(
    env: *mut lb_env,
    wait: lb_handle,
    status: lb_status,
) -> lb_status {
    with_env(env, |context, lua| match status {
        LB_OK => Err(usage("LB_OK is no failure")),
        _ => end_wait(context, wait)?.fail(lua, status_to_error(status)),
    })
}

/// Says whether nobody waits any more.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_is_cancelled(
    env: *mut lb_env,
    wait: lb_handle,
    cancelled: Option<&mut MaybeUninit<bool>>,
) -> lb_status {
    with_env(env, |context, _| {
        let wait = context.held::<Wait>(wait, "a wait")?;
        required(cancelled, "cancelled")?
            .write(wait.borrow().as_ref().ok_or_else(wait_is_over)?.is_cancelled());
        Ok(())
    })
}

/// Has `notify` called if the wait is cancelled before it ends.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_on_cancel(
    env: *mut lb_env,
    wait: lb_handle,
    notify: Option<extern "C" fn(env: *mut lb_env, data: *mut c_void)>,
    data: *mut c_void,
    finalize: lb_finalizer,
) -> lb_status {
    with_env(env, |context, _| {
        let (notify, wait) = (required(notify, "notify")?, context.held::<Wait>(wait, "a wait")?);
        let (context, data, wait) = (context.clone(), UserData::new(data, finalize), wait.borrow());
        let completion = wait.as_ref().ok_or_else(wait_is_over)?;
        data.take_ownership();
        completion.on_cancel(move |lua| context.call_host(lua, |env| notify(env, data.pointer)));
        Ok(())
    })
}
