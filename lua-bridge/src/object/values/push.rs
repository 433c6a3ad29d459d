//! Copies values of described types from the host's memory to Lua.

use std::rc::Rc;

use super::parts::each_part;
use super::place::{address_of_block, gone, unwrap_options};
use crate::error::Result;
use crate::object::memory::footprint::owned_footprint;
use crate::object::types::catalog::meta_of_type;
use crate::object::types::meta::{MetaRef, anchored_block, value_block};
use crate::reflect::{Kind, Owned, Scalar, Type, with_scalar};
use crate::value::{Push, blame_key};
use crate::vm::{Lua, StackIndex, Tag, push_block, push_box};

pub(crate) fn push_owned(lua: &mut Lua, value: &Owned, as_tables: bool) -> Result<()> {
    // SAFETY: no script can reach the value.
    unsafe { push_value(lua, value.ty(), value.as_ptr(), as_tables) }
}

/// Pushes a copy of a value. Containers become tables, and with `as_tables` so do structs.
///
/// # Safety
/// `source` is a value of `ty`. If that has views, no script can change or free the value.
#[inline]
pub(crate) unsafe fn push_value(
    lua: &mut Lua,
    ty: &Type,
    source: *mut u8,
    as_tables: bool,
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        match ty.kind() {
            Kind::Scalar(scalar) => {
                with_scalar!(scalar, T => source.cast::<T>().read().push_onto(lua))
            }
            Kind::Plain(codec) => codec.push(lua, source),
            _ => push_compound(lua, ty, source, as_tables),
        }
    }
}

unsafe fn push_compound(lua: &mut Lua, ty: &Type, source: *mut u8, as_tables: bool) -> Result<()> {
    // SAFETY: the caller's promise covers the value's parts too.
    unsafe {
        let (ty, source) = unwrap_options(ty, source);
        if source.is_null() {
            return lua.push_nil();
        }
        let meta = meta_of_type(lua, ty)?;
        if meta.category.is_some() && !as_tables {
            return push_new_value(lua, meta, |_| Ok(source));
        }
        let table = lua.push_table(0, 0)?;
        each_part(lua, meta, source, &mut |lua, name, part| {
            name.push_onto(lua)?;
            match part {
                Some((ty, part)) => push_value(lua, ty, part, as_tables),
                None => lua.push_boolean(true),
            }
            .map_err(|error| blame_key(lua, error, table.plus(1)))?;
            lua.raw_set(table)
        })
    }
}

/// Pushes a userdata that owns a copy of a value.
///
/// # Safety
/// `source` gives a value of the type of `meta`, valid until Lua next runs.
unsafe fn push_new_value(
    lua: &mut Lua,
    meta: MetaRef,
    source: impl FnOnce(&mut Lua) -> Result<*mut u8>,
) -> Result<()> {
    let ty = meta.ty()?;
    // SAFETY: the caller's promise; the source is found after the allocation, or copied before.
    unsafe {
        if meta.needs_destroy {
            let copy = Owned::copy_of(ty, source(lua)?)?;
            return push_boxed_value(lua, meta, copy);
        }
        let block = push_block(lua, meta.kind, meta.layout, meta.user_values(), false)?.anchored();
        ty.storage().copy(block.payload(), source(lua)?);
        block.fill(Tag::Value, ());
    }
    Ok(())
}

/// Pushes a userdata that owns a value of the type of `meta`.
pub(super) fn push_boxed_value(lua: &mut Lua, meta: MetaRef, value: Owned) -> Result<()> {
    let (address, bytes) =
        (value.as_ptr(), owned_footprint(lua, &value).saturating_add(meta.layout.size()));
    lua.check_time()?;
    // SAFETY: the value is of the type of `meta`, and its address stays the same.
    unsafe { push_box(lua, meta.kind, meta.user_values(), (Rc::new(value), address), bytes) }
}

/// Copies the struct or container that a slot holds, or has a view of.
pub(crate) fn copy_value_at(lua: &mut Lua, at: StackIndex) -> Result<Owned> {
    lua.check_time()?;
    // SAFETY: the slot anchors the userdata, which stands for a value of its type.
    unsafe {
        let (block, meta) = anchored_block(lua, at).ok_or_else(gone)?;
        Owned::copy_of(meta.ty()?, address_of_block(lua, block)?)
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
    push_owned(lua, &copy, deep).map(|()| true)
}

/// # Safety
/// `source` holds such a scalar.
#[inline(always)]
pub(crate) unsafe fn push_scalar(lua: &mut Lua, scalar: Scalar, source: *const u8) -> Result<()> {
    // SAFETY: the caller's promise.
    with_scalar!(scalar, T => unsafe { source.cast::<T>().read() }.push_onto(lua))
}
