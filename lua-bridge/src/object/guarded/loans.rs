//! References that a scope lends to scripts.

use std::any::{TypeId, type_name};
use std::rc::Rc;

use super::locks::Address;
use super::sources::Loan;
use super::table::insert_guarded;
use crate::error::{Error, Result};
use crate::object::objects::handle::Obj;
use crate::object::objects::lifetime::insert;
use crate::object::objects::table::{Home, Ownership};
use crate::object::types::catalog::{meta_of_rust, meta_of_type};
use crate::object::types::meta::MetaRef;
use crate::object::values::push::push_new_value;
use crate::object::values::views::push_read_only_view;
use crate::reflect::{Type, TypeKey, is_wide};
use crate::vm::{Lua, Ref, hold_box, push_box};

/// What stands for a reference in Lua.
pub(crate) enum Lending {
    /// An object, which is not bound yet.
    Object(Obj),
    /// A struct or container, which `revoke` releases.
    Userdata(Ref),
}

/// Lends a class, a struct or a container. `ty` may describe it.
///
/// # Safety
/// Until the object is released or the userdata revoked, `value` is valid as a reference that is
/// `exclusive`, or shared.
pub(crate) unsafe fn lend<T: ?Sized + 'static>(
    lua: &mut Lua,
    (value, exclusive): (*const T, bool),
    ty: Option<Type>,
) -> Result<Lending> {
    let meta = meta_to_lend(lua, ty, (TypeId::of::<T>(), type_name::<T>()))?;
    let (address, lua) = (value.cast::<u8>().cast_mut(), &mut *lua.guard());
    // SAFETY: `meta` is that of `T`, and the reference lasts for as long as each of these uses it.
    unsafe {
        match &meta.value_type {
            None if exclusive && !is_wide::<T>() => {
                let home = (Home::Adopted, address.expose_provenance() as u64);
                insert(lua, &meta, home, Ownership::Host).map(Lending::Object)
            }
            None => {
                let loan = Box::new(Loan::new(value, exclusive));
                insert_guarded(lua, loan, Ownership::Host).map(Lending::Object)
            }
            Some(_) if exclusive => {
                push_box(lua, meta.kind, meta.user_values(), (Rc::new(()), address), 0)?;
                hold_box(lua, lua.top()).map(Lending::Userdata)
            }
            // Scripts reach the parts of a value by mutable borrows, so they get a copy.
            Some(_) => {
                push_new_value(lua, meta, |_| Ok(Address::plain(address)))?;
                push_read_only_view(lua, lua.top())?;
                lua.pop_ref().map(Lending::Userdata)
            }
        }
    }
}

fn meta_to_lend(lua: &mut Lua, ty: Option<Type>, (id, name): (TypeId, &str)) -> Result<MetaRef> {
    match ty {
        None => meta_of_rust(lua, id, name),
        Some(ty) if ty.is_compound() && ty.key() == TypeKey::Rust(id) => meta_of_type(lua, &ty),
        Some(ty) => Err(Error::usage(format!(
            "{ty:?} is no class, struct or container, so pass it by value"
        ))),
    }
}
