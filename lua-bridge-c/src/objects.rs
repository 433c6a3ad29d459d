//! Creates, finds and destroys objects, and binds them to modules.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::rc::Rc;

use lua_bridge::native::{self, Lifetime};
use lua_bridge::{HostType, IntoLua, Lua, Obj, Result, Spawn};

use crate::builtin::lb_string;
use crate::callback::lb_finalizer;
use crate::context::{Context, lb_env, with_env};
use crate::input::write_optional;
use crate::input::{Descriptor, check_flags, class_named, descriptor, lb_name, required, usage};
use crate::results::with_result;
use crate::status::{lb_status, status_to_result};
use crate::value::{c_to_lua, lb_object, lb_value};

/// lb_spawn.flags: the object is in the referencer while Lua holds it, so that the host keeps it.
/// Without this flag Lua's reference is weak. So it is too while the object is bound to a module,
/// since its own instance would hold it for ever; a tracing host can have lb_trace tell who else
/// does.
pub const LB_SHARED: u32 = 1;
/// lb_spawn.flags: the object is known by `id`, and its class's `locate` finds it at each access.
pub const LB_BY_ID: u32 = 2;
/// lb_spawn.flags: leaves binding to a later lb_bind_new.
pub const LB_UNBOUND: u32 = 4;

/// Says whether others own an object too, besides the `owner` of its lb_spawn. Restricted.
pub type lb_sharing = Option<extern "C" fn(owner: *mut c_void) -> bool>;

/// Describes a new object.
#[repr(C)]
pub struct lb_spawn {
    size: usize,
    pub(crate) class_name: lb_name,
    /// The object's memory, which stays put until lb_object_destroy or lb_close.
    pub(crate) address: *mut c_void,
    id: u64,
    pub(crate) flags: u32,
    /// The module to bind, unless the class declares one.
    module: lb_name,
    /// What the module's `Initialize` gets.
    init: lb_value,
    /// lb_object_show: the object that this one is a part of.
    pub(crate) parent: lb_object,
    /// lb_object_show: a smart pointer through which Lua owns the object, until it frees that.
    pub(crate) owner: *mut c_void,
    pub(crate) free_owner: lb_finalizer,
    /// For an `owner` that counts references. While others have one, the object keeps its instance
    /// and listeners, even if no script holds it.
    pub(crate) is_shared: lb_sharing,
}

impl Descriptor for lb_spawn {
    const OLDEST_SIZE: usize = std::mem::offset_of!(Self, parent);
}

impl lb_spawn {
    pub(crate) fn options(&self, context: &Rc<Context>, lua: &mut Lua) -> Result<Spawn> {
        let mut options = Spawn::new().init(c_to_lua(context, lua, &self.init)?);
        if let Some(module) = self.module.optional("module")? {
            options = options.module(module);
        }
        if self.flags & LB_SHARED != 0 {
            options = options.shared();
        }
        Ok(if self.flags & LB_UNBOUND != 0 { options.unbound() } else { options })
    }
}

/// Whether a class derives from the one that an object has.
fn is_subclass(lua: &Lua, class: HostType, object: Obj) -> bool {
    let ancestors = std::iter::successors(Some(class), |&it| lua.base_type(it).ok()?);
    lua.class_of(object).is_ok_and(|own| ancestors.skip(1).any(|it| it == own))
}

/// Makes an object of the host's memory, and binds it to its module, if it has one. For an address
/// or id that is known, gives that object; one that was known as a base of this class becomes
/// one of this class. If binding fails, the env forgets it again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_object_new(
    env: *mut lb_env,
    spawn: *const lb_spawn,
    object: Option<&mut MaybeUninit<lb_object>>,
) -> lb_status {
    with_env(env, |context, lua| {
        // SAFETY: `lb_spawn` starts with `size`, and the Descriptors rule covers `spawn`.
        let (spawn, object) = (unsafe { descriptor(spawn, "spawn") }?, required(object, "object")?);
        check_flags(spawn.flags, LB_SHARED | LB_BY_ID | LB_UNBOUND, "flags")?;
        let class = class_named(lua, spawn.class_name.get("class_name")?)?;
        if spawn.parent.optional().is_some() || !spawn.owner.is_null() || spawn.free_owner.is_some()
        {
            return Err(usage("only lb_object_show takes a `parent` or an `owner`"));
        }
        let (options, address) = (spawn.options(context, lua)?, spawn.address.cast());
        object.write(lb_object::new(match spawn.flags & LB_BY_ID {
            // SAFETY: by the Objects rule, `address` is an object of this class until it is
            // destroyed.
            0 => unsafe {
                match lua.adopt(class, address, options)? {
                    known if is_subclass(lua, class, known) => {
                        native::show(lua, (class, address), Lifetime::Unknown, Spawn::new())
                            .map(|it| it.0)
                    }
                    object => Ok(object),
                }
            },
            _ => lua.expose_as(class, spawn.id, options),
        }?));
        Ok(())
    })
}

/// Makes an object that Lua owns, and frees through its class's `free_object`; `result` holds it
/// meanwhile. After a failure it is freed too, unless an argument was at fault or the call refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_object_give(
    env: *mut lb_env,
    class_name: lb_name,
    address: *mut c_void,
    result: Option<&mut MaybeUninit<lb_value>>,
) -> lb_status {
    with_result(env, result, |_, lua| {
        let class = class_named(lua, class_name.get("class_name")?)?;
        // SAFETY: by the Objects rule, `address` is an object of this class until Lua frees it.
        let root = unsafe { lua.adopt_owned(class, address.cast()) }?;
        root.obj().into_lua(lua)
    })
}

/// Ends an object, even inside its own method: runs its `Deinitialize`, cancels its tasks and
/// releases it. Call it while the memory is valid, and free that afterwards. If a script has the
/// host destroy it again meanwhile, both calls succeed, so free it only once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_object_destroy(env: *mut lb_env, object: lb_object) -> lb_status {
    with_env(env, |_, lua| lua.destroy(object.get()))
}

/// Gives an object's address as `class_name`, or with NULL as its own class. Fails with
/// LB_ERROR_RELEASED if it is gone, so ask again after any script has run. `address` is optional.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_object_address(
    env: *mut lb_env,
    object: lb_object,
    class_name: lb_name,
    address: Option<&mut MaybeUninit<*mut c_void>>,
) -> lb_status {
    with_env(env, |_, lua| {
        let class = match class_name.optional("class_name")? {
            Some(name) => class_named(lua, name)?,
            None => lua.class_of(object.get())?,
        };
        lua.address_of(object.get(), class).map(|it| write_optional(address, it.cast()))
    })
}

/// Gives the id of an LB_BY_ID object.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_object_id(
    env: *mut lb_env,
    object: lb_object,
    id: Option<&mut MaybeUninit<u64>>,
) -> lb_status {
    with_env(env, |_, lua| {
        let (id, found) = (required(id, "id")?, lua.id_of(object.get())?);
        id.write(found.ok_or_else(|| usage("the object is not known by id"))?);
        Ok(())
    })
}

/// Says whether an object lives, and whether it is in the referencer. Both outputs are optional.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_object_state(
    env: *mut lb_env,
    object: lb_object,
    alive: Option<&mut MaybeUninit<bool>>,
    referenced: Option<&mut MaybeUninit<bool>>,
) -> lb_status {
    with_env(env, |_, lua| {
        write_optional(alive, lua.is_alive(object.get()));
        write_optional(referenced, lua.is_referenced(object.get()));
        Ok(())
    })
}

/// Assigns `name` the name of an object's class.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_object_class(
    env: *mut lb_env,
    object: lb_object,
    name: Option<&mut lb_string>,
) -> lb_status {
    with_env(env, |_, lua| {
        required(name, "name")?.set(lua.type_def(lua.class_of(object.get())?)?.name().as_bytes())
    })
}

/// Says how many bytes an object holds that scripts cannot see, as in a buffer. The collector and
/// the memory limit count them until it dies. Call it before the buffer grows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_object_set_heap_size(
    env: *mut lb_env,
    object: lb_object,
    bytes: usize,
) -> lb_status {
    with_env(env, |_, lua| lua.set_heap_size(object.get(), bytes))
}

/// Finds the object at `address`, or with NULL the one of `id`, as this class or a relative.
/// Gives all zeros if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_object_find(
    env: *mut lb_env,
    class_name: lb_name,
    address: *const c_void,
    id: u64,
    object: Option<&mut MaybeUninit<lb_object>>,
) -> lb_status {
    with_env(env, |_, lua| {
        let class = class_named(lua, class_name.get("class_name")?)?;
        let found = match address.is_null() {
            true => lua.find_by_id(class, id),
            // SAFETY: by the Objects rule, `address` is an object of this class.
            false => unsafe { native::find(lua, class, address.cast_mut().cast()) },
        };
        let found = found.map(|it| it.filter(|&it| lua.is_alive(it)));
        required(object, "object")?.write(lb_object::new(found?.unwrap_or(Obj::NULL)));
        Ok(())
    })
}

/// Visits the referencer: the pinned objects, and the shared ones that Lua holds. A tracing host
/// marks them as roots.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_each_referenced(
    env: *mut lb_env,
    visit: Option<
        extern "C" fn(env: *mut lb_env, object: lb_object, data: *mut c_void) -> lb_status,
    >,
    data: *mut c_void,
) -> lb_status {
    with_env(env, |context, lua| {
        let visit = required(visit, "visit")?;
        lua.referenced().into_iter().try_for_each(|object| {
            status_to_result(context.call_host(lua, |env| visit(env, lb_object::new(object), data)))
        })
    })
}

/// Gives the name of the type whose table `value` is, as `Host.Actor` is Actor's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_type_name(
    env: *mut lb_env,
    value: lb_value,
    name: Option<&mut lb_string>,
) -> lb_status {
    with_env(env, |context, lua| {
        let value = c_to_lua(context, lua, &value)?;
        let ty: HostType = lua.convert(value)?;
        required(name, "name")?.set(lua.type_def(ty)?.name().as_bytes())
    })
}

/// Binds new objects whose class name matches `pattern` (with `*` and `?`) to a module, unless
/// their class declares one or they are given one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_add_binding_rule(
    env: *mut lb_env,
    pattern: lb_name,
    module: lb_name,
) -> lb_status {
    with_env(env, |_, lua| {
        lua.add_binding_rule(pattern.get("pattern")?, module.get("module")?);
        Ok(())
    })
}

/// Binds an LB_UNBOUND object as lb_object_new would have, but keeps it if that fails. `module`
/// is optional.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_bind_new(
    env: *mut lb_env,
    object: lb_object,
    module: lb_name,
    init: lb_value,
) -> lb_status {
    with_env(env, |context, lua| {
        let init = c_to_lua(context, lua, &init)?;
        lua.bind_new(object.get(), module.optional("module")?, init).map(drop)
    })
}

/// Binds an object to this very module, and runs its `Initialize(self, init)`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_bind(
    env: *mut lb_env,
    object: lb_object,
    module: lb_name,
    init: lb_value,
) -> lb_status {
    with_env(env, |context, lua| {
        let init = c_to_lua(context, lua, &init)?;
        lua.bind(object.get(), module.get("module")?, init).map(drop)
    })
}

/// Runs the `Deinitialize` of an object's module, if it has one, and unties the two.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_unbind(env: *mut lb_env, object: lb_object) -> lb_status {
    with_env(env, |_, lua| lua.unbind(object.get()).map(drop))
}

/// Assigns `name` the name of the module that an object is bound to; empty if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_object_module(
    env: *mut lb_env,
    object: lb_object,
    name: Option<&mut lb_string>,
) -> lb_status {
    with_env(env, |_, lua| {
        required(name, "name")?.set(lua.module_of(object.get())?.unwrap_or_default().as_bytes())
    })
}
