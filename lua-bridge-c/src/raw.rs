//! Access to an env through Lua's own C API.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::rc::Rc;

use lua_bridge::sys::{LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD, lua_State, lua_checkstack, lua_pop};
use lua_bridge::sys::{lua_rawgeti, lua_tothread};
use lua_bridge::{Error, ErrorKind, Lua, Result};

use crate::callback::check_unrestricted;
use crate::context::{Context, lb_env, with_env};
use crate::input::{aligned, lb_name, required, usage};
use crate::status::{lb_status, script_boundary, status_to_result};
use crate::value::{c_to_lua, lb_value, lua_to_c};

/// # Safety
/// Unless it is null, `state` is a running thread, or a main thread while none runs.
unsafe fn with_state(
    state: *mut lua_State,
    body: impl FnOnce(&Rc<Context>, &mut Lua) -> Result<()>,
) -> lb_status {
    script_boundary(|| {
        // SAFETY: the contract gives the running thread, and `by_main_thread` finds the env that it
        // belongs to, as `enter` requires.
        unsafe {
            let context = Context::by_main_thread(main_thread(state)?);
            let context = context.ok_or_else(|| usage("the state is of no env of this thread"))?;
            context.enter(state, |lua| body(&context, lua))
        }
    })
}

/// The main thread of a state that the host has passed.
///
/// # Safety
/// As for `with_state`.
pub(crate) unsafe fn main_thread(state: *mut lua_State) -> Result<*mut lua_State> {
    check_unrestricted()?;
    aligned(state, 1, "state")?;
    // SAFETY: `aligned` refused null. `lua_checkstack` makes room for the one push, and none of
    // these calls raises.
    unsafe {
        if lua_checkstack(state, 1) == 0 {
            return Err(Error::new(ErrorKind::Limit, "the stack cannot grow"));
        }
        lua_rawgeti(state, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD.into());
        let main = lua_tothread(state, -1);
        lua_pop(state, 1);
        Ok(main)
    }
}

/// Gives the running Lua thread, for `lua.h`: in a callback, its caller's. Leave its stack as it
/// was, raise only under a `lua_pcall` of your own, and leave alone the extra space, the hook and
/// the allocator. Use the registry's integer keys only for your own references, from `luaL_ref`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_state(
    env: *mut lb_env,
    state: Option<&mut MaybeUninit<*mut lua_State>>,
) -> lb_status {
    with_env(env, |_, lua| {
        required(state, "state")?.write(lua.as_raw());
        Ok(())
    })
}

/// Pushes a value on the running thread's stack. Never raises.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_push(state: *mut lua_State, value: lb_value) -> lb_status {
    // SAFETY: by the States rule, `state` is null or the running thread.
    unsafe {
        with_state(state, |context, lua| {
            let value = c_to_lua(context, lua, &value)?;
            lua.push_to_stack(value)
        })
    }
}

/// Reads a value on the running thread's stack, and leaves it there. Never raises.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_read(
    state: *mut lua_State,
    index: c_int,
    result: Option<&mut MaybeUninit<lb_value>>,
) -> lb_status {
    // SAFETY: by the States rule, `state` is null or the running thread.
    unsafe {
        with_state(state, |context, lua| {
            let (result, value) = (required(result, "result")?, lua.read_from_stack(index)?);
            result.write(lua_to_c(context, lua, value)?);
            Ok(())
        })
    }
}

/// Runs `body` with the env of the running thread. This is the only way in which a
/// `lua_CFunction` may call the functions that take an env.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_with_state(
    state: *mut lua_State,
    body: Option<extern "C" fn(env: *mut lb_env, data: *mut c_void) -> lb_status>,
    data: *mut c_void,
) -> lb_status {
    // SAFETY: by the States rule, `state` is null or the running thread.
    unsafe {
        with_state(state, |context, lua| {
            let body = required(body, "body")?;
            status_to_result(context.call_host(lua, |env| body(env, data)))
        })
    }
}

/// Makes `require(name)` call the `luaopen_` function of a C module that is linked in.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_preload(
    env: *mut lb_env,
    name: lb_name,
    open: Option<unsafe extern "C-unwind" fn(state: *mut lua_State) -> c_int>,
) -> lb_status {
    with_env(env, |_, lua| {
        let open = required(open, "open")?;
        // SAFETY: by the Unsafe features rule, the module keeps the rules of Lua's C API.
        unsafe { lua.preload_c_module(name.get("name")?, Some(open)) }
    })
}
