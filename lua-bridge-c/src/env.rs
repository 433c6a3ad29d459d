//! Opens and closes envs, and sets their limits and collectors.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::rc::Rc;
use std::sync::{Mutex, MutexGuard, PoisonError};

use lua_bridge::__private::require_own_vm;
use lua_bridge::sys::lua_State;
use lua_bridge::{CancelHandle, EnvBuilder, Lua, Result};

use crate::builtin::lb_string;
use crate::callback::check_unrestricted;
use crate::config::{lb_config, time_limit};
use crate::context::{Context, lb_env, with_env};
use crate::input::{lb_name, lb_str, required, usage, write_optional};
use crate::reflect::install_loader;
use crate::status::{LB_OK, boundary, lb_status, script_boundary, status_to_error};

/// The revision of this header. It grows by one with each release that adds to it.
pub const LB_VERSION: u32 = 2;

/// The LB_VERSION that the library was built with.
#[unsafe(no_mangle)]
pub extern "C" fn lb_version() -> u32 {
    LB_VERSION
}

fn cancel_handles() -> MutexGuard<'static, BTreeMap<usize, CancelHandle>> {
    static HANDLES: Mutex<BTreeMap<usize, CancelHandle>> = Mutex::new(BTreeMap::new());
    HANDLES.lock().unwrap_or_else(PoisonError::into_inner)
}

fn open(context: &Rc<Context>, builder: EnvBuilder, is_cancellable: bool) -> Result<()> {
    let mut env = builder.build()?;
    furnish(context, env.as_raw(), &mut env)?;
    if is_cancellable {
        let handle = env.cancel_handle()?;
        cancel_handles().insert(context.id, handle);
    }
    context.start(&env);
    context.env.set(Some(env));
    Ok(())
}

/// Connects a context to its new env, whose main thread is `main`.
pub(crate) fn furnish(context: &Rc<Context>, main: *mut lua_State, lua: &mut Lua) -> Result<()> {
    context.main.set(main);
    lua.set_data(context.clone());
    install_loader(context, lua)
}

/// Opens an env, with everything that lb_export has registered. `config` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_open(
    config: *const lb_config,
    env: Option<&mut MaybeUninit<*mut lb_env>>,
) -> lb_status {
    boundary(|| {
        check_unrestricted()?;
        let env = required(env, "env")?;
        // SAFETY: the Descriptors rule covers `config`.
        let config = unsafe { lb_config::read(config) }?;
        let (builder, data) = config.builder()?;
        let context = Context::open(data.clone());
        open(&context, builder, config.is_cancellable()).inspect_err(|_| context.close())?;
        data.take_ownership();
        env.write(context.handle());
        Ok(())
    })
}

/// Runs each bound object's `Deinitialize`, cancels the tasks, frees what the env owns, and
/// releases all its handles. Refused inside one of the env's own callbacks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_close(env: *mut lb_env) -> lb_status {
    script_boundary(|| {
        let context = Context::by_id(env.addr())?;
        if cfg!(feature = "module") {
            return Err(usage("an env of lb_open_in ends with its state, in lua_close"));
        }
        context.check_idle("closed")?;
        cancel_handles().remove(&context.id);
        context.close();
        Ok(())
    })
}

/// Makes the running call, or else the next, fail with LB_ERROR_CANCELLED. Any thread and any
/// callback may call it, though not a signal handler. Needs LB_CANCELLABLE.
#[unsafe(no_mangle)]
pub extern "C" fn lb_cancel(env: *mut lb_env) -> lb_status {
    boundary(|| {
        let handle = cancel_handles().get(&env.addr()).cloned();
        handle.map(|it| it.cancel()).ok_or_else(|| usage("env is NULL, closed or not cancellable"))
    })
}

/// Sets the seconds that each outermost call may take; 0 is no limit. Needs LB_CANCELLABLE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_set_time_limit(env: *mut lb_env, seconds: f64) -> lb_status {
    with_env(env, |_, lua| lua.set_time_limit(time_limit(seconds)?))
}

/// Fails if the running call is out of time or cancelled. A thunk that can take long calls this
/// as it goes, and returns the failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_check_time(env: *mut lb_env) -> lb_status {
    with_env(env, |_, lua| lua.check_time())
}

/// Says that the env now runs on a fiber whose stack is the `size` bytes from `lowest`. NULL forgets
/// that. Do so before the memory is reused. On a stack that it does not know, each call moves to
/// one of the env's own. A fiber whose stack lies within the thread's must be named.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_set_native_stack(
    env: *mut lb_env,
    lowest: *const c_void,
    size: usize,
) -> lb_status {
    with_env(env, |_, lua| {
        let lowest = lowest.cast::<u8>();
        let stack = (!lowest.is_null()).then(|| lowest..lowest.wrapping_add(size));
        if stack.as_ref().is_some_and(|stack| stack.is_empty()) {
            return Err(usage(format_args!("{size} bytes are no stack")));
        }
        // SAFETY: by the Unsafe features rule, the range is the stack of the host's fiber.
        unsafe { lua.set_native_stack(stack) };
        Ok(())
    })
}

/// Sets the bytes that Lua may use; 0 is no limit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_set_memory_limit(env: *mut lb_env, bytes: usize) -> lb_status {
    with_env(env, |_, lua| {
        require_own_vm("a memory limit")?;
        lua.set_memory_limit((bytes != 0).then_some(bytes));
        Ok(())
    })
}

/// Counts the bytes that Lua uses.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_used_memory(
    env: *mut lb_env,
    bytes: Option<&mut MaybeUninit<usize>>,
) -> lb_status {
    with_env(env, |_, lua| {
        required(bytes, "bytes")?.write(lua.used_memory());
        Ok(())
    })
}

/// Runs a full collection, with its finalizers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_gc_collect(env: *mut lb_env) -> lb_status {
    with_env(env, |_, lua| lua.collect_garbage())
}

/// Collects as much as allocating `kibibytes` would. `finished` (optional): a cycle ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_gc_step(
    env: *mut lb_env,
    kibibytes: u32,
    finished: Option<&mut MaybeUninit<bool>>,
) -> lb_status {
    with_env(env, |_, lua| lua.step_gc(kibibytes).map(|it| write_optional(finished, it)))
}

/// Stops or restarts automatic collection.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_gc_set_running(env: *mut lb_env, running: bool) -> lb_status {
    with_env(env, |_, lua| lua.set_gc_running(running))
}

/// Gives the failure that `status` came with to the env's error handler. LB_OK is ignored, so
/// `lb_report(env, lb_dispatch(...))` works.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_report(env: *mut lb_env, status: lb_status) -> lb_status {
    with_env(env, |_, lua| {
        if status != LB_OK {
            lua.report_error(&status_to_error(status));
        }
        Ok(())
    })
}

/// Gives a line to the env's `warn`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_warn(env: *mut lb_env, line: lb_str) -> lb_status {
    with_env(env, |_, lua| line.get("line").map(|line| lua.warn(line)))
}

/// Assigns `text` a report of what is pinned, bound or referenced, by class.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_leak_report(
    env: *mut lb_env,
    text: Option<&mut lb_string>,
) -> lb_status {
    with_env(env, |_, lua| required(text, "text")?.set(lua.leak_report().to_string().as_bytes()))
}

/// Writes editor annotations (LuaLS) for the host's types into a folder.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_write_stubs(env: *mut lb_env, folder: lb_name) -> lb_status {
    with_env(env, |_, lua| lua.write_stubs(folder.get("folder")?).map(drop))
}
