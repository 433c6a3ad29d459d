//! Objects that point to each other: how long each lives, and who frees it.

use std::any::Any;
use std::cell::Cell;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::rc::Rc;

use lua_bridge::Result;
use lua_bridge::native::{
    self, Disposal, Keep, Lifetime, Loan, PointerField, Retirement, SmartPointer,
};

use crate::callback::{lb_finalizer, restricted};
use crate::context::{Context, lb_env, with_env};
use crate::handles::lb_handle;
use crate::input::{
    aligned, check_flags, class_named, descriptor, lb_name, required, usage, write_optional,
};
use crate::objects::{LB_SHARED, LB_UNBOUND, lb_sharing, lb_spawn};
use crate::results::with_result;
use crate::status::{boundary, lb_status};
use crate::value::{c_to_lua, lb_object, lb_value};

/// lb_spawn.flags, for lb_object_show: the object must be known already.
pub const LB_KNOWN: u32 = 8;
/// lb_spawn.flags, for lb_object_show: it is an argument of a call, until lb_object_return.
/// Meanwhile lb_object_retire refuses it.
pub const LB_LENT: u32 = 16;
/// lb_spawn.flags, for lb_object_show: the host has a guard for it, until lb_object_return.
pub const LB_GUARDED: u32 = 32;
/// lb_spawn.flags, for lb_object_show: scripts get a read-only view of it.
pub const LB_CONST: u32 = 64;
/// lb_spawn.flags, for lb_object_show: it is a field of its `parent`, so lb_object_retire ends it
/// only with that.
pub const LB_MEMBER: u32 = 128;
/// lb_spawn.flags, for lb_object_show: it is a part of what `parent` is a part of, if anything.
pub const LB_SIBLING: u32 = 256;

/// The `owner` of an `lb_spawn`.
struct Owner {
    pointer: *mut c_void,
    free: Cell<lb_finalizer>,
    is_shared: lb_sharing,
}

impl SmartPointer for Owner {
    fn is_shared(&self) -> Option<bool> {
        self.is_shared.map(|ask| restricted(|| ask(self.pointer)))
    }

    fn give_up(&self) {
        self.free.set(None);
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.free.get().inspect(|free| restricted(|| free(self.pointer)));
    }
}

impl lb_spawn {
    /// Takes over the `owner`.
    fn lifetime(&self) -> Result<Lifetime> {
        let owner = self.free_owner.map(|free| Owner {
            pointer: self.owner,
            free: Cell::new(Some(free)),
            is_shared: self.is_shared,
        });
        let known = LB_SHARED
            | LB_UNBOUND
            | LB_KNOWN
            | LB_LENT
            | LB_GUARDED
            | LB_CONST
            | LB_MEMBER
            | LB_SIBLING;
        check_flags(self.flags, known, "flags")?;
        Ok(match (self.flags & !(LB_UNBOUND | LB_CONST), self.parent.optional(), owner) {
            (0, None, Some(owner)) => Lifetime::Owned(Rc::new(owner)),
            _ if !self.owner.is_null() || self.is_shared.is_some() => {
                return Err(usage("an `owner` needs `free_owner`, and is the only lifetime"));
            }
            (0 | LB_SHARED, None, None) => Lifetime::Hosted,
            (0 | LB_SIBLING, Some(parent), None) => Lifetime::PartOf(parent),
            (LB_MEMBER, Some(parent), None) => Lifetime::MemberOf(parent),
            (LB_KNOWN, None, None) => Lifetime::Unknown,
            (flag @ (LB_LENT | LB_GUARDED), None, None) => Lifetime::Loan(loan_of(flag)?),
            _ => return Err(usage("an object has only one lifetime")),
        })
    }
}

fn loan_of(flag: u32) -> Result<Loan> {
    match flag {
        LB_LENT => Ok(Loan::Call),
        LB_GUARDED => Ok(Loan::Guard),
        _ => Err(usage("the flag is neither LB_LENT nor LB_GUARDED")),
    }
}

/// Gives the value that scripts know the object at an address by, and with `object` (optional) the
/// object. One that is known keeps its lifetime, unless it gains an `owner`. A new one is bound as
/// by lb_object_new, and lives as its lb_spawn says:
///
/// - with `parent`: as long as that, which it keeps alive if Lua owns that;
/// - with `owner`: while Lua holds it. The owner is freed after a failure too;
/// - LB_LENT or LB_GUARDED: until each showing has had its lb_object_return;
/// - otherwise: until the host destroys it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_object_show(
    env: *mut lb_env,
    spawn: *const lb_spawn,
    result: Option<&mut MaybeUninit<lb_value>>,
    object: Option<&mut MaybeUninit<lb_object>>,
) -> lb_status {
    let mut taken = None;
    let status = boundary(|| {
        // SAFETY: `lb_spawn` starts with `size`, and the Descriptors rule covers `spawn`.
        let spawn = unsafe { descriptor(spawn, "spawn") }?;
        taken = Some((spawn.lifetime()?, spawn));
        Ok(())
    });
    let Some((lifetime, spawn)) = taken else { return status };
    with_result(env, result, |context, lua| {
        let class = class_named(lua, spawn.class_name.get("class_name")?)?;
        let (address, options) =
            (aligned(spawn.address, 1, "address")?, spawn.options(context, lua)?);
        let lifetime = match lifetime {
            Lifetime::PartOf(it) if spawn.flags & LB_SIBLING != 0 => {
                Lifetime::PartOf(native::parent_of(lua, it).unwrap_or(it))
            }
            other => other,
        };
        // SAFETY: by the Objects rule, `address` is an object of this class for that lifetime.
        let (shown, value) = unsafe { native::show(lua, (class, address), lifetime, options) }?;
        let value =
            if spawn.flags & LB_CONST != 0 { native::read_only(lua, value)? } else { value };
        write_optional(object, lb_object::new(shown));
        Ok(value)
    })
}

/// Runs `usual` with the env, or `anywhere` if no script can run now.
fn in_any_callback(
    env: *mut lb_env,
    usual: impl FnOnce(&mut lua_bridge::Lua) -> Result<()>,
    anywhere: impl FnOnce(&native::Notifier) -> Result<()>,
) -> lb_status {
    match Context::by_id(env.addr()) {
        Ok(context) if context.running().is_err() => {
            boundary(|| context.notifier.get().map_or(Ok(()), anywhere))
        }
        _ => with_env(env, |_, lua| usual(lua)),
    }
}

/// Undoes one lb_object_show with `flag`, which is LB_LENT or LB_GUARDED. The last one ends an
/// object that only those have shown. Allowed in every callback but `allocate`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_object_return(
    env: *mut lb_env,
    object: lb_object,
    flag: u32,
) -> lb_status {
    in_any_callback(
        env,
        |lua| loan_of(flag).map(|loan| native::end_loan(lua, object.get(), loan)),
        // SAFETY: by the Callbacks rule, `allocate` does not call this.
        |notifier| loan_of(flag).map(|loan| unsafe { notifier.end_loan(object.get(), loan) }),
    )
}

/// lb_object_destroy for the object at an address, if there is one. Allowed in every callback but
/// `allocate`, so a destructor can call it. In a restricted one, `Deinitialize` runs later, and
/// finds the object released.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_object_forget(
    env: *mut lb_env,
    class_name: lb_name,
    address: *mut c_void,
) -> lb_status {
    in_any_callback(
        env,
        |lua| {
            let class = class_named(lua, class_name.get("class_name")?)?;
            // SAFETY: by the Objects rule, `address` is an object of this class.
            let found = unsafe { native::find(lua, class, aligned(address, 1, "address")?) }?;
            found.filter(|&it| lua.is_alive(it)).map_or(Ok(()), |it| lua.destroy(it))
        },
        |notifier| {
            let (class, address) = (class_name.get("class_name")?, aligned(address, 1, "address")?);
            // SAFETY: by the Objects rule, `address` is an object of this class. By the Callbacks
            // rule, `allocate` does not call this.
            unsafe { notifier.destroy(class, address) };
            Ok(())
        },
    )
}

/// Says that `keeper` is about to store a pointer to `kept` (or to none), which it then keeps
/// alive. What it keeps under a `name` (optional) lasts until a call that `replaces` all of that
/// name. If the host destroys `kept`, the keeper ends too; unless the pointer has a `field`
/// (optional) in the keeper, which is then set to NULL if it still holds `pointer`. An object that
/// is only lent is refused; with no `keeper` yet, that is all that is checked.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_object_keep(
    env: *mut lb_env,
    keeper: lb_object,
    kept: lb_object,
    name: lb_name,
    replaces: bool,
    field: *mut *mut c_void,
    pointer: *const c_void,
) -> lb_status {
    with_env(env, |_, lua| {
        let (place, value) = (field.cast(), pointer.cast_mut().cast());
        let how = match (name.optional("name")?, replaces, field.is_null()) {
            (None, false, true) => Keep::Always,
            (Some(name), false, true) => Keep::Also(name),
            (Some(name), true, true) => Keep::Only(name),
            (Some(name), true, false) => Keep::Field(name, PointerField { place, value }),
            _ => return Err(usage("`replaces` needs a name, and a field needs both")),
        };
        match keeper.optional() {
            // SAFETY: by the Layouts rule, the field lies in the keeper.
            Some(keeper) => unsafe { native::keep(lua, keeper, kept.optional(), how) },
            None => kept.optional().map_or(Ok(()), |kept| native::check_keepable(lua, kept)),
        }
    })
}

/// For lb_object_retire: the thunk frees the object.
pub const LB_FREES_OBJECT: u32 = 0;
/// For lb_object_retire: it frees all that has the object as its `parent`, other than an LB_MEMBER.
pub const LB_FREES_PARTS: u32 = 1;
/// For lb_object_retire: it may move or free any of those. The object then keeps what they did.
pub const LB_MOVES_PARTS: u32 = 2;

/// In a thunk that is about to do `what` to a `ref<>` argument: ends the objects concerned. Release
/// `retirement` once they are freed; until then their addresses show as released. Refused if it
/// would free an object of Lua's, or one of them is lent, is kept by other than an argument, or is
/// in use by another running function, as a parent may be too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_object_retire(
    env: *mut lb_env,
    object: lb_object,
    what: u32,
    retirement: Option<&mut MaybeUninit<lb_handle>>,
) -> lb_status {
    with_env(env, |context, lua| {
        let retirement = required(retirement, "retirement")?;
        let how = match what {
            LB_FREES_OBJECT => Disposal::Whole,
            LB_FREES_PARTS => Disposal::Parts,
            LB_MOVES_PARTS => Disposal::MovedParts,
            _ => {
                return Err(usage(format_args!(
                    "{what} is nothing that a thunk does to an object"
                )));
            }
        };
        retirement.write(context.hold(Rc::new(native::retire(lua, object.get(), how)?)));
        Ok(())
    })
}

/// Says that the thunk has failed, and so may not have freed what it has retired. What that kept
/// then stays until the env closes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_retirement_fail(env: *mut lb_env, retirement: lb_handle) -> lb_status {
    with_env(env, |context, lua| {
        context.held::<Retirement>(retirement, "a retirement").map(|it| it.fail(lua))
    })
}

/// In a thunk: makes the host the owner of a `ref<>` argument that Lua owns alone. Neither
/// `free_object` nor `free_owner` will run. The object gets `parent`, or with all zeros is
/// released. Refused if it is in use, as for lb_object_retire.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_object_take(
    env: *mut lb_env,
    object: lb_object,
    parent: lb_object,
) -> lb_status {
    with_env(env, |_, lua| native::take(lua, object.get(), parent.optional()))
}

/// Gives a part another `parent`, once a thunk has moved it there. Refused if Lua owns the object,
/// or it is lent or LB_MEMBER, which a call that `only_checks` tells beforehand.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_object_move(
    env: *mut lb_env,
    object: lb_object,
    parent: lb_object,
    only_checks: bool,
) -> lb_status {
    with_env(env, |_, lua| match only_checks {
        true => native::check_movable(lua, object.get(), parent.get()),
        false => native::move_part(lua, object.get(), parent.get()),
    })
}

/// Gives the `owner` of an object that was shown with `is_shared`, for the host to copy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_object_owner(
    env: *mut lb_env,
    object: lb_object,
    owner: Option<&mut MaybeUninit<*mut c_void>>,
) -> lb_status {
    with_env(env, |_, lua| {
        let (output, pointer) =
            (required(owner, "owner")?, native::shared_pointer(lua, object.get())?);
        let owner = (&*pointer as &dyn Any).downcast_ref::<Owner>();
        output.write(required(owner, "the owner")?.pointer);
        Ok(())
    })
}

/// Gives a read-only view of a struct or an object. Any other value stays as it is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_read_only(
    env: *mut lb_env,
    value: lb_value,
    result: Option<&mut MaybeUninit<lb_value>>,
) -> lb_status {
    with_result(env, result, |context, lua| {
        let value = c_to_lua(context, lua, &value)?;
        native::read_only(lua, value)
    })
}
