//! From the host to scripts: overrides and delegates.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr;
use std::rc::Rc;

use lua_bridge::{FromLua, Function, Key, Lua, Obj, ParamBuffer, Result, Signature, Subscription};

use crate::context::{lb_env, with_env};
use crate::handles::{lb_handle, release};
use crate::input::{aligned, descriptor, elements, lb_name, required, write_optional};
use crate::reflect::{LB_DELEGATE, LB_LATENT, LB_MULTICAST, lb_function};
use crate::status::{lb_status, status_to_result};
use crate::value::{c_to_lua, lb_object, lb_value};

/// The native body of lb_dispatch_each. Its error goes to the error handler.
pub type lb_native = Option<
    extern "C" fn(
        env: *mut lb_env,
        object: lb_object,
        params: *mut c_void,
        data: *mut c_void,
    ) -> lb_status,
>;

fn key(name: lb_name) -> Result<Key> {
    Ok(name.get("name")?.to_owned().into())
}

struct Event {
    name: Key,
    signature: Signature,
    flags: u32,
}

impl Event {
    /// # Safety
    /// While the result lives, `params` is the buffer that the host described, or null.
    unsafe fn buffer(&self, params: *mut c_void) -> Result<ParamBuffer<'_>> {
        let layout = self.signature.layout();
        let base = match layout.size() {
            0 => ptr::without_provenance_mut(layout.align()),
            _ => aligned(params, layout.align(), "params")?,
        };
        // SAFETY: an empty buffer needs only an aligned address. For any other, `aligned` refused a
        // null or misaligned `params`, so the contract gives the signature's values.
        Ok(unsafe { ParamBuffer::from_raw(&self.signature, base) })
    }

    /// Returns whether a script has handled it.
    fn dispatch(&self, lua: &mut Lua, object: Obj, params: &mut ParamBuffer) -> Result<bool> {
        match self.flags {
            LB_MULTICAST => lua.broadcast_params(object, &self.name, params).map(|()| true),
            LB_DELEGATE => lua.execute_params(object, &self.name, params),
            flags => lua.dispatch_params(object, &self.name, params, flags & LB_LATENT != 0),
        }
    }
}

/// Prepares an overridable function, a multicast or a delegate for lb_dispatch, from the
/// descriptor that its class has. Only the name, flags and parameters are used.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_event_new(
    env: *mut lb_env,
    function: *const lb_function,
    event: Option<&mut MaybeUninit<lb_handle>>,
) -> lb_status {
    with_env(env, |context, _| {
        // SAFETY: `lb_function` starts with `size`, and the Descriptors rule covers `function`.
        let (function, event) =
            (unsafe { descriptor(function, "function") }?, required(event, "event")?);
        let (name, flags) = (function.name.get("name")?, function.flags);
        let signature = function.signature(context, None).map_err(|error| error.context(name))?;
        event.write(context.hold(Rc::new(Event {
            name: name.to_owned().into(),
            signature,
            flags,
        })));
        Ok(())
    })
}

/// Runs the object's override, or broadcasts its multicast, or executes its delegate. Every
/// parameter in `params` holds a value, and stays the host's; the outputs are assigned there.
/// `handled` (optional) is false if there is no override or the delegate is unbound: run the
/// native body then. After a failed override, do not.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_dispatch(
    env: *mut lb_env,
    object: lb_object,
    event: lb_handle,
    params: *mut c_void,
    handled: Option<&mut MaybeUninit<bool>>,
) -> lb_status {
    with_env(env, |context, lua| {
        let event = context.held::<Event>(event, "an event")?;
        // SAFETY: by the Values rule, `params` is null or the parameter struct of this event.
        let params = &mut unsafe { event.buffer(params) }?;
        event.dispatch(lua, object.get(), params).map(|it| write_optional(handled, it))
    })
}

/// lb_dispatch on each object in turn, with the same `params`. An error goes to the error handler
/// and spares the other objects; those that are destroyed by their turn are skipped. `native`
/// (optional) runs for each object that no script handles, and gets `params` and `data`.
/// Fails only if the arguments are wrong, the host cancels, or an enclosing call is out of time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_dispatch_each(
    env: *mut lb_env,
    objects: *const lb_object,
    count: usize,
    event: lb_handle,
    params: *mut c_void,
    native: lb_native,
    data: *mut c_void,
) -> lb_status {
    with_env(env, |context, lua| {
        let event = context.held::<Event>(event, "an event")?;
        // SAFETY: by the Arrays rule, `objects` is null or starts `count` values. By the Values
        // rule, `params` is null or the parameter struct of this event.
        let (objects, mut buffer) =
            unsafe { (elements(objects, count, "objects")?, event.buffer(params)?) };
        // A copy, since a script may have the host change its array.
        let objects: Vec<_> = objects.iter().map(|object| object.get()).collect();
        lua.dispatch_each(&objects, |lua, object| {
            match (event.dispatch(lua, object, &mut buffer)?, native) {
                (false, Some(native)) => status_to_result(
                    context.call_host(lua, |env| native(env, lb_object::new(object), params, data)),
                ),
                _ => Ok(()),
            }
        })
    })
}

/// Says whether the object's module has a function of this name, which lb_dispatch would run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_is_overridden(
    env: *mut lb_env,
    object: lb_object,
    name: lb_name,
    overridden: Option<&mut MaybeUninit<bool>>,
) -> lb_status {
    with_env(env, |_, lua| {
        let name = key(name)?;
        required(overridden, "overridden")?.write(lua.is_overridden(object.get(), &name)?);
        Ok(())
    })
}

/// Adds a function to a multicast, or makes it a delegate's. `listener` (optional) is for
/// lb_unlisten; merely releasing it leaves the function listening.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_listen(
    env: *mut lb_env,
    object: lb_object,
    name: lb_name,
    function: lb_value,
    listener: Option<&mut MaybeUninit<lb_handle>>,
) -> lb_status {
    with_env(env, |context, lua| {
        let function = Function::from_lua(c_to_lua(context, lua, &function)?, lua)?;
        let subscription = lua.listen(object.get(), &key(name)?, &function)?;
        if let Some(listener) = listener {
            listener.write(context.hold(Rc::new(subscription)));
        }
        Ok(())
    })
}

/// Removes a listener, and releases its handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_unlisten(env: *mut lb_env, listener: lb_handle) -> lb_status {
    with_env(env, |context, lua| {
        context.held::<Subscription>(listener, "a listener")?.cancel(lua);
        release(listener);
        Ok(())
    })
}

/// Removes every listener of a multicast or delegate.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_clear_listeners(
    env: *mut lb_env,
    object: lb_object,
    name: lb_name,
) -> lb_status {
    with_env(env, |_, lua| lua.clear_listeners(object.get(), &key(name)?))
}

/// Counts the listeners of a multicast or delegate.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_count_listeners(
    env: *mut lb_env,
    object: lb_object,
    name: lb_name,
    count: Option<&mut MaybeUninit<usize>>,
) -> lb_status {
    with_env(env, |_, lua| {
        let name = key(name)?;
        required(count, "count")?.write(lua.count_listeners(object.get(), &name)?);
        Ok(())
    })
}
