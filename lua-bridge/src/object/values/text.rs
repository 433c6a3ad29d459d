//! `__tostring` of objects, structs and containers.

use super::parts::{PartName, each_part};
use super::push::{copy_value_at, push_value};
use crate::error::{ErrorKind, Result};
use crate::object::SELF;
use crate::object::objects::access::is_known_dead;
use crate::object::objects::convert::object_and_class_at;
use crate::object::types::meta::typed_block;
use crate::reflect::ValuePtr;
use crate::value::Push;
use crate::vm::{Lua, show_value};

/// `__tostring` of an object's userdata, and of its instance.
pub(crate) fn object_to_string(lua: &mut Lua) -> Result<usize> {
    let text = match object_and_class_at(lua, SELF)? {
        Some((object, class)) if !is_known_dead(lua, object) => {
            format!("{}: {:#x}", class.name, lua.address_at(SELF))
        }
        Some((_, class)) => format!("{} (released)", class.name),
        None => format!("{} (released)", lua.type_name_at(SELF)),
    };
    text.push_onto(lua).map(|()| 1)
}

pub(crate) fn value_to_string(lua: &mut Lua) -> Result<usize> {
    let meta = typed_block(lua, SELF).map(|(_, meta)| meta);
    let mut text = meta.map_or_else(|| lua.type_name_at(SELF), |meta| meta.name.clone());
    let meta = meta.filter(|meta| meta.value_type.is_some());
    let is_struct = meta.is_some_and(|meta| meta.category.is_some());
    match meta.map(|_| copy_value_at(lua, SELF)) {
        Some(Err(error)) if error.kind() == ErrorKind::Memory => return Err(error),
        Some(Ok(copy)) if is_struct => write_fields(lua, copy.value(), &mut text)?,
        Some(Ok(_)) => text += &format!(": {:#x}", lua.address_at(SELF)),
        _ => text += " (released)",
    }
    text.push_onto(lua).map(|()| 1)
}

/// Appends the fields of a struct, as in `(x = 1, y = 2)`.
fn write_fields(lua: &mut Lua, value: ValuePtr, text: &mut String) -> Result<()> {
    let mut separator = "";
    text.push('(');
    each_part(lua, value, &mut |lua, name, part| {
        let (PartName::Field(name), Some(part)) = (name, part) else { return Ok(()) };
        let mut lua = lua.guard();
        let shown = match push_value(&mut lua, part, true) {
            Ok(()) => show_value(&lua, lua.slot(1), 2),
            Err(error) if error.kind() == ErrorKind::Memory => return Err(error),
            Err(_) => "?".into(),
        };
        lua.check_time()?;
        text.extend([std::mem::replace(&mut separator, ", "), name, " = ", &shown]);
        Ok(())
    })?;
    text.push(')');
    lua.check_time()
}
