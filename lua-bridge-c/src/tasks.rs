//! Tasks that the host starts.

use std::mem::MaybeUninit;
use std::rc::Rc;

use lua_bridge::{FromLua, Function, Task};

use crate::context::{lb_env, with_env};
use crate::handles::lb_handle;
use crate::input::required;
use crate::status::lb_status;
use crate::value::{args_to_lua, c_to_lua, lb_object, lb_value};

/// Calls a function as a task, which may wait for latent functions. Its error goes to the error
/// handler. It is cancelled when `owner` dies, unless that is all zeros. `task` is optional;
/// merely releasing it leaves the task running.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_start_task(
    env: *mut lb_env,
    owner: lb_object,
    function: lb_value,
    args: *const lb_value,
    arg_count: usize,
    task: Option<&mut MaybeUninit<lb_handle>>,
) -> lb_status {
    with_env(env, |context, lua| {
        let function = Function::from_lua(c_to_lua(context, lua, &function)?, lua)?;
        // SAFETY: by the Arrays rule, `args` is null or starts `arg_count` values.
        let args = unsafe { args_to_lua(context, lua, args, arg_count) }?;
        let started = lua.start_task(owner.optional(), &function, args)?;
        if let Some(task) = task {
            task.write(context.hold(Rc::new(started)));
        }
        Ok(())
    })
}

/// Closes a task, so that its `<close>` variables run, and cancels its wait. One that is running
/// is closed at its next wait. The handle stays the host's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_task_cancel(env: *mut lb_env, task: lb_handle) -> lb_status {
    with_env(env, |context, lua| context.held::<Task>(task, "a task")?.cancel(lua))
}

/// Says whether a task has returned, failed or been closed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_task_is_done(
    env: *mut lb_env,
    task: lb_handle,
    done: Option<&mut MaybeUninit<bool>>,
) -> lb_status {
    with_env(env, |context, _| {
        required(done, "done")?.write(context.held::<Task>(task, "a task")?.is_done());
        Ok(())
    })
}
