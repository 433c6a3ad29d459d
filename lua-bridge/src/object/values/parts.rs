//! Walks the parts of structs and containers: to bound their depth, compare them and hash them.

use std::hash::Hash;

use rustc_hash::FxHasher;

use super::push::{copy_value_at, push_value};
use crate::error::Result;
use crate::object::objects::convert::object_at;
use crate::object::types::catalog::meta_of_type;
use crate::object::types::meta::value_block;
use crate::reflect::{Kind, ValuePtr, with_scalar};
use crate::value::nested;
use crate::vm::{Lua, StackIndex};

/// What a part is called.
pub(super) enum PartName<'a> {
    Field(&'a str),
    Index(usize),
    Key(ValuePtr<'a>),
}

/// Takes each part with its name. The members of a set have only names.
type Visit<'a> = dyn FnMut(&mut Lua, PartName, Option<ValuePtr>) -> Result<()> + 'a;

/// Visits the parts of a struct or container, one level of nesting down.
pub(super) fn each_part(lua: &mut Lua, value: ValuePtr, visit: &mut Visit) -> Result<()> {
    let meta = meta_of_type(lua, value.ty())?;
    nested(lua, |lua| {
        let mut visit = |name: PartName, part: Option<ValuePtr>| {
            lua.check_time().and_then(|()| visit(lua, name, part))
        };
        match value.ty().kind() {
            Kind::Array(_) => {
                (0..value.len()).try_for_each(|at| visit(PartName::Index(at), value.element(at)))
            }
            Kind::Map(_) => value.each_entry(&mut |key, part| visit(PartName::Key(key), part)),
            _ => meta.def().stored_fields().try_for_each(|(name, ty, location)| {
                // SAFETY: `meta` is that of the value's type, and declares this field.
                let part = unsafe { location.field(ty, value.address(), value.is_shared()) };
                part.map_or(Ok(()), |part| visit(PartName::Field(name), Some(part)))
            }),
        }
    })
}

/// Refuses a value that would end up nested too deep. Without this, a script could put a
/// recursive type into itself until copying or dropping it overflowed the native stack.
pub(crate) fn check_nesting(lua: &mut Lua, value: ValuePtr) -> Result<()> {
    let Some(value) = value.unwrapped().filter(|it| it.ty().has_views()) else { return Ok(()) };
    if meta_of_type(lua, value.ty())?.is_flat {
        return Ok(());
    }
    each_part(lua, value, &mut |lua, name, part| {
        if let PartName::Key(key) = name {
            check_nesting(lua, key)?;
        }
        part.map_or(Ok(()), |part| check_nesting(lua, part))
    })
}

/// Whether two slots hold structs or containers of one type and one value.
pub(crate) fn values_equal(lua: &mut Lua, a: StackIndex, b: StackIndex) -> Result<bool> {
    let kind = |at| value_block(lua, at).map(|(block, _)| block.kind());
    if kind(a).is_none() || kind(a) != kind(b) {
        return Ok(false);
    }
    let (a, b) = (copy_value_at(lua, a)?, copy_value_at(lua, b)?);
    // SAFETY: userdata of one kind have one type.
    unsafe { are_equal(lua, a.value(), b.value()) }
}

/// Compares by the type's own `equal`, or else part by part.
///
/// # Safety
/// The two values have one type.
unsafe fn are_equal(lua: &mut Lua, a: ValuePtr, b: ValuePtr) -> Result<bool> {
    let (Some(a), Some(b)) = (a.unwrapped(), b.unwrapped()) else {
        return Ok(a.unwrapped().is_none() && b.unwrapped().is_none());
    };
    // A `Foreign` knows less of its struct than the `Env`'s definition does.
    let meta = a.ty().has_views().then(|| meta_of_type(lua, a.ty())).transpose()?;
    let ty = meta.as_ref().map_or(Ok(a.ty()), |meta| meta.ty())?;
    let (first, second) = (a.address(), b.address());
    // SAFETY: both are values of `ty`, so parts of one name have one type too.
    unsafe {
        if let Some(equal) = ty.storage().equal(first, second) {
            return Ok(equal);
        }
        if let Some(scalar) = ty.scalar() {
            return Ok(with_scalar!(scalar, T => *first.cast::<T>() == *second.cast::<T>()));
        }
        if !ty.has_views() {
            let mut lua = lua.guard();
            [a, b].into_iter().try_for_each(|value| push_value(&mut lua, value, false))?;
            return Ok(lua.raw_equal_at(lua.slot(1), lua.slot(2)));
        }
        let (def, mut equal) = (meta_of_type(lua, ty)?.def(), a.len() == b.len());
        let field = |name: &str| def.stored_fields().find(|field| field.0 == name);
        each_part(lua, a, &mut |lua, name, part| {
            let other = match name {
                _ if !equal => return Ok(()),
                PartName::Index(index) => b.element(index).map(Some),
                PartName::Key(key) => b.find(key.address()),
                PartName::Field(name) => {
                    field(name).map(|(_, ty, at)| at.field(ty, second, b.is_shared()))
                }
            };
            equal = match (part, other) {
                (Some(part), Some(Some(other))) => are_equal(lua, part, other)?,
                (Some(part), Some(None)) => part.unwrapped().is_none(),
                (_, other) => other.is_some(),
            };
            Ok(())
        })?;
        Ok(equal)
    }
}

/// Hashes what scripts see of a value, apart from the maps in it.
pub(super) fn hash_value(lua: &mut Lua, value: ValuePtr, hasher: &mut FxHasher) -> Result<()> {
    let is_map = |it: &ValuePtr| matches!(it.ty().kind(), Kind::Map(_));
    let Some(value) = value.unwrapped().filter(|it| !is_map(it)) else { return Ok(()) };
    if value.ty().has_views() {
        return each_part(lua, value, &mut |lua, _, part| {
            part.map_or(Ok(()), |it| hash_value(lua, it, hasher))
        });
    }
    let mut lua = lua.guard();
    let slot = lua.slot(1);
    // What cannot be shown is left out.
    if push_value(&mut lua, value, false).is_ok() {
        object_at(&mut lua, slot)?.hash(hasher);
        // Adding zero turns -0.0 into 0.0, which is equal to it.
        let number = lua.float_at(slot).map(|number| (number + 0.0).to_bits());
        (lua.integer_at(slot), number, lua.boolean_at(slot), lua.bytes_at(slot)).hash(hasher);
    }
    Ok(())
}
