//! `__tostring` of objects, structs and containers.

use super::parts::{PartName, each_part};
use super::push::{copy_value_at, push_value};
use crate::error::{ErrorKind, Result};
use crate::object::SELF;
use crate::object::objects::access::is_known_dead;
use crate::object::objects::convert::object_and_class_at;
use crate::object::types::catalog::meta_of_type;
use crate::object::types::meta::typed_block;
use crate::reflect::{Kind, ValuePtr};
use crate::value::Push;
use crate::vm::{Lua, StackIndex, show_value};

/// How many entries of a container are shown, and how many characters of each key and value.
const SHOWN_ENTRIES: usize = 8;
const SHOWN_CHARACTERS: usize = 100;

/// `__tostring` of an object's userdata, and of its instance.
pub(crate) fn object_to_string(lua: &mut Lua) -> Result<usize> {
    let text = show_object(lua, SELF)?;
    let text = text.unwrap_or_else(|| format!("{} (released)", lua.type_name_at(SELF)));
    text.push_onto(lua).map(|()| 1)
}

fn show_object(lua: &mut Lua, at: StackIndex) -> Result<Option<String>> {
    Ok(object_and_class_at(lua, at)?.map(|(object, class)| match is_known_dead(lua, object) {
        true => format!("{} (released)", class.name),
        false => format!("{}: {:#x}", class.name, lua.address_at(at)),
    }))
}

pub(crate) fn value_to_string(lua: &mut Lua) -> Result<usize> {
    let meta = typed_block(lua, SELF).map(|(_, meta)| meta);
    let mut text = meta.map_or_else(|| lua.type_name_at(SELF), |meta| meta.name.clone());
    let meta = meta.filter(|meta| meta.value_type.is_some());
    #[cfg(feature = "bevy_reflect")]
    if let Some(this) = super::found::IndirectArgument::at(lua, SELF) {
        // SAFETY: the value is of its type.
        let show = |it: ValuePtr| Ok(it.ty().indirect().map(|ty| unsafe { ty.show(it.address()) }));
        let shown = crate::vm::recurse(lua, |lua| this.with(lua, false, show)).ok().flatten();
        return shown.unwrap_or(text + " (released)").push_onto(lua).map(|()| 1);
    }
    let is_struct = meta.is_some_and(|meta| meta.category.is_some());
    match meta.map(|_| copy_value_at(lua, SELF)) {
        Some(Err(error)) if error.kind() == ErrorKind::Memory => return Err(error),
        Some(Ok(copy)) if is_struct => write_fields(lua, copy.value(), &mut text)?,
        Some(Ok(copy)) => write_entries(lua, copy.value(), &mut text)?,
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

/// Appends the first entries of a container, as in `{1, 2}` or `{["luck"] = 7}`.
fn write_entries(lua: &mut Lua, value: ValuePtr, text: &mut String) -> Result<()> {
    let mut entries = Vec::new();
    each_part(lua, value, &mut |lua, name, part| {
        if entries.len() < SHOWN_ENTRIES {
            let part = part.map_or(Ok("true".into()), |part| show_part(lua, part))?;
            entries.push(match name {
                PartName::Key(key) => format!("[{}] = {part}", show_part(lua, key)?),
                _ => part,
            });
        }
        Ok(())
    })?;
    if value.len() > entries.len() {
        entries.push(format!("and {} more", value.len() - entries.len()));
    }
    text.extend(["{", &entries.join(", "), "}"]);
    Ok(())
}

/// One key or value of a container. It runs no `__tostring`.
fn show_part(lua: &mut Lua, part: ValuePtr) -> Result<String> {
    let (mut lua, mut text) = (lua.guard(), String::new());
    match part.unwrapped() {
        Some(part) if matches!(part.ty().kind(), Kind::Struct) => {
            text += &meta_of_type(&mut lua, part.ty())?.name;
            write_fields(&mut lua, part, &mut text)?;
        }
        Some(part) if part.ty().has_views() => write_entries(&mut lua, part, &mut text)?,
        _ => {
            let slot = lua.slot(1);
            text = match push_value(&mut lua, part, true) {
                Ok(()) => show_object(&mut lua, slot)?.unwrap_or_else(|| show_value(&lua, slot, 1)),
                Err(error) if error.kind() == ErrorKind::Memory => return Err(error),
                Err(_) => "?".into(),
            }
        }
    }
    if let Some((end, _)) = text.char_indices().nth(SHOWN_CHARACTERS) {
        text.replace_range(end.., "...");
    }
    lua.check_time().map(|()| text)
}
