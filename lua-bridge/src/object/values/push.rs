//! Copies values of described types from the host's memory to Lua.

use std::rc::Rc;

use super::parts::{PartName, each_part};
use super::place::{address_of_block, gone};
use crate::error::Result;
use crate::object::guarded::locks::Address;
use crate::object::memory::footprint::boxed_size;
use crate::object::types::catalog::meta_of_type;
use crate::object::types::meta::{Meta, MetaRef, anchored_block, value_block};
use crate::reflect::{Kind, Owned, Scalar, Structs, ValuePtr, with_scalar};
use crate::value::{Push, Shape, blame_key, nil_to_null};
use crate::vm::{Lua, StackIndex, Tag, push_block, push_box};

/// Pushes a copy of a value. Containers become tables, and with `as_tables` so do structs. A value
/// without parts is read before any script can run.
#[inline]
pub(crate) fn push_value(lua: &mut Lua, value: ValuePtr, as_tables: bool) -> Result<()> {
    // SAFETY: the scalar and the codec are those of the value's type.
    unsafe {
        match value.ty().kind() {
            Kind::Scalar(scalar) => push_scalar(lua, *scalar, value.address()),
            Kind::Plain(codec) => codec.push(lua, value.address()),
            _ => push_compound(lua, value, if as_tables { Structs::Tables } else { Structs::Kept }),
        }
    }
}

/// Pushes a scalar from the host's memory.
///
/// # Safety
/// `source` holds such a scalar.
#[cfg_attr(optimized, inline(always))]
pub(crate) unsafe fn push_scalar(lua: &mut Lua, scalar: Scalar, source: *const u8) -> Result<()> {
    // SAFETY: `T` is the scalar that the source holds.
    with_scalar!(scalar, T => unsafe { source.cast::<T>().read() }.push_onto(lua))
}

/// Pushes a field, element or map's value, as a table is to hold it.
pub(crate) fn push_part(lua: &mut Lua, part: ValuePtr, structs: Structs) -> Result<()> {
    match part.ty().has_views() {
        true => push_compound(lua, part, structs),
        false => push_value(lua, part, false),
    }?;
    if structs == Structs::TablesWithNulls
        && matches!(part.ty().shape(), Shape::Optional(inner) if **inner != Shape::Any)
    {
        nil_to_null(lua)?;
    }
    Ok(())
}

pub(super) fn push_compound(lua: &mut Lua, value: ValuePtr, structs: Structs) -> Result<()> {
    let as_tables = structs != Structs::Kept;
    let Some(value) = value.unwrapped() else { return lua.push_nil() };
    let meta = meta_of_type(lua, value.ty())?;
    if let Some(indirect) = value.ty().indirect().filter(|_| as_tables)
        // SAFETY: the value is of its type, and only a private copy is pushed as tables.
        && unsafe { indirect.push_table(lua, value.address(), structs) }?
    {
        return Ok(());
    }
    if meta.category.is_some() && !as_tables {
        // SAFETY: `meta` is that of the value's type, and a `ValuePtr`'s value stays put.
        return unsafe { push_new_value(lua, meta, |_| Ok(Address::plain(value.address()))) };
    }
    let table = lua.push_table(0, 0)?;
    each_part(lua, value, &mut |lua, name, part| {
        match name {
            PartName::Field(name) => name.push_onto(lua),
            PartName::Index(index) => (index + 1).push_onto(lua),
            PartName::Key(key) => push_value(lua, key, false),
        }?;
        match part {
            Some(part) => push_part(lua, part, structs),
            None => lua.push_boolean(true),
        }
        .map_err(|error| blame_key(lua, error, table.plus(1)))?;
        lua.raw_set(table)
    })
}

/// Pushes a userdata that owns a copy of a value.
///
/// # Safety
/// `source` gives a value of the type of `meta`, valid until Lua next runs.
pub(in crate::object) unsafe fn push_new_value(
    lua: &mut Lua,
    meta: MetaRef,
    source: impl FnOnce(&mut Lua) -> Result<Address>,
) -> Result<()> {
    let ty = meta.ty()?;
    // SAFETY: the source is found after the allocation, or copied before it. The block is made for
    // this type, and is on top of the stack while it is used.
    unsafe {
        if meta.needs_destroy {
            let copy = source(lua)?.value(ty).copy()?;
            return push_boxed_value(lua, &meta, copy);
        }
        let block = push_block(lua, meta.kind, meta.layout, meta.user_values(), false)?.anchored();
        ty.storage().copy(block.payload(), source(lua)?.get());
        block.fill(Tag::Value, ());
    }
    Ok(())
}

/// Pushes a userdata that owns a value which needs destroying.
///
/// # Safety
/// The value is of the type of `meta`.
pub(super) unsafe fn push_boxed_value(lua: &mut Lua, meta: &Meta, value: Owned) -> Result<()> {
    let (address, bytes) = (value.as_ptr(), boxed_size(lua, value.value()));
    lua.check_time()?;
    // SAFETY: the value is what this kind stands for, and an `Owned` keeps it at one address.
    unsafe { push_box(lua, meta.kind, meta.user_values(), (Rc::new(value), address), bytes) }
}

/// Copies the struct or container that a slot holds, or has a view of.
pub(super) fn copy_value_at(lua: &mut Lua, at: StackIndex) -> Result<Owned> {
    lua.check_time()?;
    // SAFETY: the slot anchors the userdata, which stands for a value of its type.
    unsafe {
        let (block, meta) = anchored_block(lua, at).ok_or_else(gone)?;
        address_of_block(lua, block)?.value(meta.ty()?).copy()
    }
}

/// Pushes a copy of the struct or container in a slot, if that is one.
pub(crate) fn push_value_copy(lua: &mut Lua, at: StackIndex) -> Result<bool> {
    let Some((block, meta)) = value_block(lua, at) else { return Ok(false) };
    // SAFETY: the userdata stands for a value of its type, and its slot anchors it.
    unsafe {
        let block = block.anchored();
        push_new_value(lua, meta, |lua| address_of_block(lua, block)).map(|()| true)
    }
}

/// Pushes a table of the struct or container in a slot, if that is one. Unless it is `deep`,
/// only containers become tables.
pub(crate) fn push_as_table(lua: &mut Lua, at: StackIndex, deep: bool) -> Result<bool> {
    if !value_block(lua, at).is_some_and(|(_, meta)| deep || meta.category.is_none()) {
        return Ok(false);
    }
    let copy = copy_value_at(lua, at)?;
    push_value(lua, copy.value(), deep).map(|()| true)
}
