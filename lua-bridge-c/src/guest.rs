//! Opens an env in a state of the host's own Lua.

use std::mem::MaybeUninit;
use std::rc::Rc;

use lua_bridge::__private::{drop_last, push_module};
use lua_bridge::sys::lua_State;

use crate::config::lb_config;
use crate::context::{Context, lb_env};
use crate::env::furnish;
use crate::input::{required, usage};
use crate::raw::main_thread;
use crate::status::{lb_status, script_boundary};

/// Closes a context when its state has freed the env.
struct Closer(Rc<Context>);

impl Drop for Closer {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// Opens an env in a state of the host's own Lua 5.4, and pushes the table of its types. It sets no
/// global, and never raises. `lua_close` closes the env. `config` may be NULL, and its options that
/// need our own VM are refused.
///
/// It needs a library built with LUA_BRIDGE_MODULE, which holds no Lua. That library has one env in
/// a state: a later call with the same `namespace_name` gives it again, and finalizes its own
/// `data`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_open_in(
    state: *mut lua_State,
    config: *const lb_config,
    env: Option<&mut MaybeUninit<*mut lb_env>>,
) -> lb_status {
    script_boundary(|| {
        // SAFETY: by the States rule, `state` is null or the running thread. The Descriptors rule
        // covers `config`.
        let (main, config) = unsafe { (main_thread(state)?, lb_config::read(config)?) };
        let (env, (builder, data)) = (required(env, "env")?, config.builder()?);
        let name = config.namespace()?.unwrap_or("Host");
        if config.has_guest_options()
            && let Some(open) = Context::by_main_thread(main)
        {
            let warning = "lb_open_in: the env is open already, and keeps its first options";
            // SAFETY: `state` is the running thread of that env's state.
            unsafe { open.enter(state, |lua| lua.warn(warning)) };
        }
        // SAFETY: the host has control of the running thread, so no token is in use.
        unsafe {
            push_module(state, name, builder, |lua, _| {
                let context = Context::open(data.clone());
                drop_last(lua, Closer(context.clone()));
                furnish(&context, main, lua).map(|()| context.start(lua))
            })
        }?;
        let context = Context::by_main_thread(main).ok_or_else(|| {
            // SAFETY: the table is on top.
            unsafe { lua_bridge::sys::lua_pop(state, 1) };
            usage("the state's env is not of this thread")
        })?;
        data.take_ownership();
        env.write(context.handle());
        Ok(())
    })
}
