//! Walks the parts of structs and containers: to compare them, measure them and show them.

use std::hash::Hash;

use rustc_hash::FxHasher;

use super::place::unwrap_options;
use super::push::{copy_value_at, push_value};
use crate::error::{ErrorKind, Result};
use crate::object::SELF;
use crate::object::objects::access::is_known_dead;
use crate::object::objects::convert::object_and_class_at;
use crate::object::types::catalog::meta_of_type;
use crate::object::types::meta::{MetaRef, meta_of_kind, value_block};
use crate::reflect::{Kind, Type, with_scalar};
use crate::value::{Push, nested};
use crate::vm::{Lua, StackIndex, block_at, show_value};

/// What a part is called.
pub(super) enum PartName<'a> {
    Field(&'a str),
    Index(usize),
    Key(&'a Type, *mut u8),
}

impl PartName<'_> {
    /// # Safety
    /// As for `each_part`, which gave this name.
    pub unsafe fn push_onto(&self, lua: &mut Lua) -> Result<()> {
        match *self {
            Self::Field(name) => name.push_onto(lua),
            Self::Index(index) => (index + 1).push_onto(lua),
            // SAFETY: the caller's promise.
            Self::Key(ty, key) => unsafe { push_value(lua, ty, key, false) },
        }
    }
}

/// Takes each part's name, type and address. The members of a set have only names.
type Visit<'a> = dyn FnMut(&mut Lua, PartName, Option<(&Type, *mut u8)>) -> Result<()> + 'a;

/// Visits the parts of a struct or container, one level of nesting down.
///
/// # Safety
/// `value` is of the type of `meta`, and no script can change or free it.
pub(super) unsafe fn each_part(
    lua: &mut Lua,
    meta: MetaRef,
    value: *mut u8,
    visit: &mut Visit,
) -> Result<()> {
    // SAFETY: the caller's promise. Finding a part does not change the container.
    nested(lua, |lua| unsafe {
        let mut visit = |lua: &mut Lua, name: PartName, part: Option<(&Type, *mut u8)>| {
            lua.check_time().and_then(|()| visit(lua, name, part))
        };
        match meta.ty()?.kind() {
            Kind::Array(ty, access) => (0..access.len(value)).try_for_each(|index| {
                visit(lua, PartName::Index(index), Some((ty, access.element(value, index))))
            }),
            Kind::Map(key_type, ty, map) => map.each_entry(key_type, value, &mut |key, part| {
                visit(lua, PartName::Key(key_type, key), ty.as_ref().map(|ty| (ty, part)))
            }),
            _ => meta.def().stored_fields().try_for_each(|(field, ty, location)| {
                match location.within(value) {
                    part if part.is_null() => Ok(()),
                    part => visit(lua, PartName::Field(field.name()), Some((ty, part))),
                }
            }),
        }
    })
}

/// Refuses a value that would end up nested too deep. Without this, a script could put a
/// recursive type into itself until copying or dropping it overflowed the native stack.
///
/// # Safety
/// `value` is of `ty`, and no script can change or free it.
pub(crate) unsafe fn check_nesting(lua: &mut Lua, ty: &Type, value: *mut u8) -> Result<()> {
    // SAFETY: the caller's promise covers the parts too.
    unsafe {
        let (ty, value) = unwrap_options(ty, value);
        if value.is_null() || !ty.has_views() {
            return Ok(());
        }
        match meta_of_type(lua, ty)? {
            meta if meta.is_flat => Ok(()),
            meta => each_part(lua, meta, value, &mut |lua, name, part| {
                if let PartName::Key(ty, key) = name {
                    check_nesting(lua, ty, key)?;
                }
                part.map_or(Ok(()), |(ty, part)| check_nesting(lua, ty, part))
            }),
        }
    }
}

/// Whether two slots hold structs or containers of one type and one value.
pub(crate) fn values_equal(lua: &mut Lua, a: StackIndex, b: StackIndex) -> Result<bool> {
    let kind = |at| value_block(lua, at).map(|(block, _)| block.kind());
    if kind(a).is_none() || kind(a) != kind(b) {
        return Ok(false);
    }
    let (a, b) = (copy_value_at(lua, a)?, copy_value_at(lua, b)?);
    // SAFETY: both are private copies, of one type.
    unsafe { memory_equal(lua, a.ty(), a.as_ptr(), b.as_ptr()) }
}

unsafe fn memory_equal(lua: &mut Lua, ty: &Type, a: *mut u8, b: *mut u8) -> Result<bool> {
    // SAFETY: both are values of `ty` that no script can reach, and so are their parts.
    unsafe {
        let ((ty, a), (_, b)) = (unwrap_options(ty, a), unwrap_options(ty, b));
        if a.is_null() || b.is_null() {
            return Ok(a == b);
        }
        if let Some(equal) = ty.storage().equal(a, b) {
            return Ok(equal);
        }
        if let Some(scalar) = ty.scalar() {
            return Ok(with_scalar!(scalar, T => *a.cast::<T>() == *b.cast::<T>()));
        }
        if !ty.has_views() {
            let mut lua = lua.guard();
            push_value(&mut lua, ty, a, false)?;
            push_value(&mut lua, ty, b, false)?;
            return Ok(lua.raw_equal_at(lua.slot(1), lua.slot(2)));
        }
        let meta = meta_of_type(lua, ty)?;
        let (def, kind) = (meta.def(), meta.ty()?.kind());
        let mut equal = match kind {
            Kind::Array(_, access) => access.len(a) == access.len(b),
            Kind::Map(_, _, access) => access.len(a) == access.len(b),
            _ => true,
        };
        each_part(lua, meta, a, &mut |lua, name, part| {
            let other = match (name, kind) {
                _ if !equal => return Ok(()),
                (PartName::Index(index), Kind::Array(_, access)) => Some(access.element(b, index)),
                (PartName::Key(_, key), Kind::Map(_, _, access)) => access.find(b, key),
                (PartName::Field(name), _) => def
                    .stored_fields()
                    .find(|field| field.0.name() == name)
                    .map(|field| field.2.within(b)),
                _ => None,
            };
            equal = match (part, other) {
                (Some((ty, part)), Some(other)) => memory_equal(lua, ty, part, other)?,
                (_, other) => other.is_some(),
            };
            Ok(())
        })?;
        Ok(equal)
    }
}

/// Hashes what scripts see of a value, apart from the maps in it.
///
/// # Safety
/// `value` is of `ty`, and no script can change or free it.
pub(super) unsafe fn hash_value(
    lua: &mut Lua,
    ty: &Type,
    value: *mut u8,
    hasher: &mut FxHasher,
) -> Result<()> {
    // SAFETY: the caller's promise covers the parts too.
    unsafe {
        let (ty, value) = unwrap_options(ty, value);
        if value.is_null() || matches!(ty.kind(), Kind::Map(..)) {
            return Ok(());
        }
        if ty.has_views() {
            let meta = meta_of_type(lua, ty)?;
            return each_part(lua, meta, value, &mut |lua, _, part| {
                part.map_or(Ok(()), |(ty, part)| hash_value(lua, ty, part, hasher))
            });
        }
        let mut lua = lua.guard();
        let slot = lua.slot(1);
        // What cannot be shown is left out.
        if push_value(&mut lua, ty, value, false).is_ok() {
            object_and_class_at(&mut lua, slot)?.map(|(object, _)| object).hash(hasher);
            // Adding zero makes the two zeros one.
            let number = lua.float_at(slot).map(|number| (number + 0.0).to_bits());
            (lua.integer_at(slot), number, lua.boolean_at(slot), lua.bytes_at(slot)).hash(hasher);
        }
        Ok(())
    }
}

/// `__tostring` of objects and instances.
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

/// `__tostring` of structs and containers.
pub(crate) fn value_to_string(lua: &mut Lua) -> Result<usize> {
    let meta = block_at(lua, SELF).and_then(|block| meta_of_kind(lua, block.kind()));
    let mut text = meta.map_or_else(|| lua.type_name_at(SELF), |meta| meta.name.to_string());
    match value_block(lua, SELF).map(|(_, meta)| meta).map(|meta| (copy_value_at(lua, SELF), meta))
    {
        Some((Err(error), _)) if error.kind() == ErrorKind::Memory => return Err(error),
        Some((Ok(copy), meta)) if meta.category.is_some() => {
            let mut separator = "";
            text.push('(');
            // SAFETY: the copy is private, and of this type.
            unsafe {
                each_part(lua, meta, copy.as_ptr(), &mut |lua, name, part| {
                    if let (PartName::Field(name), Some((ty, part))) = (name, part) {
                        let mut lua = lua.guard();
                        let shown = match push_value(&mut lua, ty, part, true) {
                            Ok(()) => show_value(&lua, lua.slot(1), 2),
                            Err(error) if error.kind() == ErrorKind::Memory => {
                                return Err(error);
                            }
                            Err(_) => "?".into(),
                        };
                        lua.check_time()?;
                        text.extend([std::mem::replace(&mut separator, ", "), name, " = ", &shown]);
                    }
                    Ok(())
                })
            }?;
            text.push(')');
            lua.check_time()?;
        }
        Some((Ok(_), _)) => text += &format!(": {:#x}", lua.address_at(SELF)),
        _ => text += " (released)",
    }
    text.push_onto(lua).map(|()| 1)
}
