//! The host's own types that cross as one Lua value, by the host's own conversions.

use std::ffi::c_void;
use std::rc::{Rc, Weak};

use lua_bridge::sys::lua_State;
use lua_bridge::{FromLua, IntoLua, Lua, Result, Shape, Storage, Type, Value};

use super::storage::HostStorage;
use crate::callback::UserData;
use crate::context::{Context, lb_env};
use crate::input::{Descriptor, malformed, usage};
use crate::owning::{Allocation, Owned};
use crate::status::{lb_status, status_to_result, unwind_with};
use crate::value::{OwnedValue, lb_value};

type FromLuaHook = extern "C" fn(*mut lb_env, lb_value, *mut c_void, *mut c_void) -> lb_status;
type ToLuaHook = extern "C" fn(*mut lb_env, *mut c_void, *mut lb_value, *mut c_void) -> lb_status;

/// How the values of an LB_CONVERTED type cross. Each callback gets the lb_type's `data`.
#[repr(C)]
pub struct lb_conversion {
    size: usize,
    /// Makes a value in uninitialised memory, or fails and makes none.
    from_lua: Option<
        extern "C" fn(
            env: *mut lb_env,
            value: lb_value,
            target: *mut c_void,
            data: *mut c_void,
        ) -> lb_status,
    >,
    /// Makes an output of `source`, which is a copy that it may empty.
    to_lua: Option<
        extern "C" fn(
            env: *mut lb_env,
            source: *mut c_void,
            result: *mut lb_value,
            data: *mut c_void,
        ) -> lb_status,
    >,
}

impl Descriptor for lb_conversion {}

struct Hooks {
    context: Weak<Context>,
    from_lua: FromLuaHook,
    to_lua: ToLuaHook,
    storage: HostStorage,
    data: Rc<UserData>,
}

impl Hooks {
    fn call(
        &self,
        thread: *mut lua_State,
        hook: impl FnOnce(*mut lb_env) -> lb_status,
    ) -> Result<()> {
        let context = self.context.upgrade().ok_or_else(|| usage("the env is closed"))?;
        status_to_result(context.call_host_on(thread, hook))
    }
}

/// A copy of one of the host's values, since a script may free the original while that converts.
struct HostValue(Allocation, Rc<Hooks>);

impl Drop for HostValue {
    fn drop(&mut self) {
        // SAFETY: the allocation holds a copy that this storage has made.
        unsafe { self.1.storage.destroy(self.0.start()) }
    }
}

/// A value on its way, with the running thread if it comes from Lua.
enum Crossing {
    ToHost(OwnedValue, *mut lua_State),
    ToLua(HostValue),
}

impl FromLua for Crossing {
    fn from_lua(value: Value, lua: &mut Lua) -> Result<Self> {
        Ok(Self::ToHost(OwnedValue::from_lua(value, lua)?, lua.as_raw()))
    }
}

impl IntoLua for Crossing {
    fn into_lua(self, lua: &mut Lua) -> Result<Value> {
        match self {
            Self::ToHost(value, _) => value.into_lua(lua),
            Self::ToLua(HostValue(ref copy, ref hooks)) => {
                let (source, mut result) = (copy.start().cast(), lb_value::NIL);
                hooks.call(lua.as_raw(), |env| {
                    (hooks.to_lua)(env, source, &mut result, hooks.data.pointer)
                })?;
                Owned(result).into_lua(lua)
            }
        }
    }
}

impl lb_conversion {
    pub(super) fn describe(
        self,
        context: &Rc<Context>,
        (name, shape): (&str, Shape),
        storage: HostStorage,
        data: Rc<UserData>,
    ) -> Result<Type> {
        let missing = || malformed("the conversion needs `from_lua` and `to_lua`");
        let (from_lua, to_lua) = self.from_lua.zip(self.to_lua).ok_or_else(missing)?;
        let context = Rc::downgrade(context);
        let hooks = Rc::new(Hooks { context, from_lua, to_lua, storage: storage.clone(), data });
        let reader = hooks.clone();
        let load = move |source| {
            let copy =
                Allocation::new(reader.storage.layout(), 1).unwrap_or_else(|it| unwind_with(it));
            // SAFETY: the source is a value of the storage, and the allocation is for one.
            unsafe { reader.storage.copy(copy.start(), source) };
            Crossing::ToLua(HostValue(copy, reader.clone()))
        };
        let store = move |target: *mut u8, crossing| match crossing {
            Crossing::ToHost(value, thread) => hooks.call(thread, |env| {
                (hooks.from_lua)(env, value.0, target.cast(), hooks.data.pointer)
            }),
            Crossing::ToLua(_) => unreachable!("only `load` makes one"),
        };
        // SAFETY: the storage and both callbacks come from one `lb_type`, which by the Layouts rule
        // describes one C type. By the Callbacks rule `from_lua` makes a value only if it succeeds.
        Ok(unsafe { Type::raw_plain(name, shape, storage, load, store) })
    }
}
