//! What a save holds of the host's structs, containers and types.

use super::parts::values_equal;
use super::push::{copy_value_at, push_as_table, push_boxed_value, push_compound, push_new_value};
use super::read::read_owned;
use crate::error::{Error, Result};
use crate::object::guarded::locks::Address;
use crate::object::types::catalog::{HostType, host_type, is_visible, meta_of_handle};
use crate::object::types::meta::{MetaRef, value_block};
use crate::reflect::{Category, Structs};
use crate::vm::{Lua, LuaType, StackIndex};

/// Refuses a type that scripts cannot see, since a forged save would give it to them.
pub(crate) fn check_savable_type(lua: &Lua, name: &str, may_be_hidden: bool) -> Result<()> {
    match may_be_hidden || is_visible(lua, name) {
        true => Ok(()),
        false => {
            Err(Error::conversion(format!("{name} is hidden from scripts, so it cannot be saved")))
        }
    }
}

/// Pushes the struct or container in a slot as plain data, if that is one, and gives a struct's
/// name.
///
/// # Errors
/// If the struct could not be made again from that.
pub(crate) fn push_saved_form(lua: &mut Lua, at: StackIndex) -> Result<Option<Option<String>>> {
    let Some((_, meta)) = value_block(lua, at) else { return Ok(None) };
    let form = lua.next_slot();
    if meta.category.is_none() {
        return push_as_table(lua, at, true).map(|_| Some(None));
    }
    let copy = copy_value_at(lua, at)?;
    push_compound(lua, copy.value(), Structs::TablesWithNulls)?;
    let refusal =
        |cause: &str| Error::conversion(format!("a {} cannot be saved: {cause}", meta.name));
    if meta.ty()?.indirect().is_some() {
        let lua = &mut *lua.guard();
        if lua.type_at(form) == LuaType::Userdata {
            return Err(refusal("its fields are not known"));
        } else if lua.find_type(&meta.name)? != Some(host_type(lua, &meta)) {
            return Err(refusal("it is not the type that has this name"));
        }
        push_struct_from(lua, meta, form)?;
    } else if !meta.is_all_scalars.get() {
        let (def, lua) = (meta.def(), &mut *lua.guard());
        let size: usize = def.stored_fields().map(|(_, ty, _)| ty.layout().size()).sum();
        if def.resolver.is_some() || size == 0 && meta.layout.size() > 0 {
            return Err(refusal("its fields are not known"));
        }
        match push_struct_from(lua, meta, form) {
            Err(error) if error.is_refusal() => {
                return Err(refusal(&format!(
                    "a table of its fields does not pass for it ({error})"
                )));
            }
            outcome => outcome?,
        }
        // Only the host's own `==` sees hidden fields. A NaN makes a value unequal to itself.
        if size < meta.layout.size()
            && !values_equal(lua, at, lua.top())?
            && values_equal(lua, at, at)?
        {
            return Err(refusal("it holds more than the fields that scripts see"));
        }
        let are_scalars = def.stored_fields().all(|(_, ty, _)| ty.scalar().is_some());
        meta.is_all_scalars.set(are_scalars && size == meta.layout.size());
    }
    Ok(Some(Some(meta.name.clone())))
}

/// The reverse of [`push_saved_form`], for a struct.
pub(crate) fn push_restored_struct(lua: &mut Lua, ty: HostType, form: StackIndex) -> Result<()> {
    let meta = meta_of_handle(lua, ty)?;
    if meta.category != Some(Category::Struct) || lua.type_at(form) == LuaType::Userdata {
        return Err(Error::conversion(format!("{} is no struct, or has no fields", meta.name)));
    }
    push_struct_from(lua, meta, form).map_err(|error| error.context(&meta.name))
}

fn push_struct_from(lua: &mut Lua, meta: MetaRef, form: StackIndex) -> Result<()> {
    let value = read_owned(lua, meta.ty()?, form)?;
    // SAFETY: the value was read as the type of `meta`, and stays put while it is copied.
    unsafe {
        match meta.needs_destroy {
            true => push_boxed_value(lua, &meta, value),
            false => push_new_value(lua, meta, |_| Ok(Address::plain(value.as_ptr()))),
        }
    }
}
