//! Saved games.

use lua_bridge::{Result, Saving};

use crate::builtin::lb_string;
use crate::context::{lb_env, with_env};
use crate::input::{Descriptor, descriptor, elements, lb_name, lb_str, required};
use crate::status::lb_status;
use crate::value::lb_object;

/// A field of a module, or a local of that name which the module's functions use.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct lb_module_data {
    module: lb_name,
    name: lb_name,
}

/// What lb_save saves, and what lb_restore lets a save change.
#[repr(C)]
pub struct lb_saving {
    /// sizeof(lb_saving)
    size: usize,
    /// Each needs a save id. NULL is every object that has one.
    objects: *const lb_object,
    object_count: usize,
    data: *const lb_module_data,
    data_count: usize,
}

impl Descriptor for lb_saving {}

impl lb_saving {
    /// # Safety
    /// `what` is null or keeps the Descriptors rule.
    unsafe fn read(what: *const Self) -> Result<Saving> {
        if what.is_null() {
            return Ok(Saving::new());
        }
        // SAFETY: by the Descriptors rule, it starts with its size. Any bytes are an `lb_saving`.
        let this = unsafe { descriptor(what, "what") }?;
        // SAFETY: by the Arrays rule, each pointer starts as many values as its count says.
        let (objects, data) = unsafe {
            let objects = elements(this.objects, this.object_count, "objects")?;
            (objects, elements(this.data, this.data_count, "data")?)
        };
        let saving = match this.objects.is_null() {
            true => Saving::new(),
            false => Saving::new().only(objects.iter().map(|it| it.get())),
        };
        data.iter().try_fold(saving, |saving, it| {
            Ok(saving.data(it.module.get("module")?, it.name.get("name")?))
        })
    }
}

/// Gives an object the id by which saves know it. It is free again when the object dies. A script
/// can write any id into a string for `Bridge.Restore`, and so get the object.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_set_save_id(env: *mut lb_env, object: lb_object, id: u64) -> lb_status {
    with_env(env, |_, lua| lua.set_save_id(object.get(), id))
}

/// Assigns `save` all that scripts have attached to the objects: each one's module, fields and
/// slots, and the listeners that can be named. With `what` NULL, those are all objects that have an
/// id. `left_out` is assigned a line for each task and listener that is not saved; if it is NULL,
/// each is a warning.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_save(
    env: *mut lb_env,
    what: *const lb_saving,
    save: *mut lb_string,
    left_out: *mut lb_string,
) -> lb_status {
    with_env(env, |_, lua| {
        required((!save.is_null()).then_some(()), "save")?;
        // SAFETY: the host keeps the Descriptors rule.
        let saved = lua.save(&unsafe { lb_saving::read(what) }?)?;
        let lines: String = saved.left_out.iter().map(|it| format!("{it}\n")).collect();
        if left_out.is_null() {
            saved.left_out.iter().for_each(|it| lua.warn(format!("the save leaves out {it}")));
        }
        [(left_out, lines.as_bytes()), (save, &saved.bytes)].into_iter().try_for_each(
            |(to, bytes)| {
                // SAFETY: by the Values rule it is null or a string. Only one is borrowed at a
                // time, since the host may pass one twice.
                unsafe { to.as_mut() }.map_or(Ok(()), |it| it.set(bytes))
            },
        )
    })
}

/// Gives the objects back what lb_save found attached to them. Make them again first, with
/// LB_UNBOUND, and give each its id. Each instance's `__restored` then runs in place of
/// `Initialize`. A save that is damaged, or names something that is gone, restores nothing.
/// Nor does one that has objects or module data beyond `what`, which is as for lb_save.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_restore(
    env: *mut lb_env,
    what: *const lb_saving,
    save: lb_str,
) -> lb_status {
    // SAFETY: the host keeps the Descriptors rule.
    with_env(env, |_, lua| lua.restore(save.get("save")?, &unsafe { lb_saving::read(what) }?))
}
