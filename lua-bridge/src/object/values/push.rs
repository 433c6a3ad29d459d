//! Copies values of described types from the host's memory to Lua.

use std::rc::Rc;

use super::parts::each_part;
use super::place::{address_of_block, gone, unwrap_options};
use crate::error::Result;
use crate::object::memory::footprint::owned_footprint;
use crate::object::types::catalog::meta_of_type;
use crate::object::types::meta::{MetaRef, meta_of_kind, value_block};
use crate::reflect::{Kind, Owned, Scalar, Type, with_scalar};
use crate::value::{IntoLua, blame_key, push_one};
use crate::vm::{Block, Lua, StackIndex, Tag, push_block, push_box};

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
            Kind::Plain(codec) => push_one(lua, |lua| codec.push(lua, source)),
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
        let block = push_block(lua, meta.kind, meta.layout, meta.user_values(), false)?;
        ty.storage().copy(block.payload(), source(lua)?);
        block.set_tag(Tag::Value);
    }
    Ok(())
}

/// Pushes a userdata that owns a value of the type of `meta`.
pub(super) fn push_boxed_value(lua: &mut Lua, meta: MetaRef, value: Owned) -> Result<()> {
    let (address, bytes) =
        (value.as_ptr(), owned_footprint(lua, &value).saturating_add(meta.layout.size()));
    lua.check_time()?;
    push_box(lua, meta.kind, meta.user_values(), (Rc::new(value), address), bytes).map(drop)
}

/// Copies the struct or container that an anchored userdata stands for.
pub(super) fn copy_block(lua: &mut Lua, block: Block) -> Result<Owned> {
    let meta = meta_of_kind(lua, block.kind()).ok_or_else(gone)?;
    lua.check_time()?;
    // SAFETY: the userdata stands for a value of its type.
    unsafe { Owned::copy_of(meta.ty()?, address_of_block(lua, block)?) }
}

/// Pushes a copy of the struct or container in a slot, if that is one.
pub(crate) fn push_value_copy(lua: &mut Lua, at: StackIndex) -> Result<bool> {
    let Some((block, meta)) = value_block(lua, at) else { return Ok(false) };
    // SAFETY: the userdata stands for a value of its type, and its slot anchors it.
    unsafe { push_new_value(lua, meta, |lua| address_of_block(lua, block)) }.map(|()| true)
}

/// Pushes a table of the struct or container in a slot, if that is one. Unless it is `deep`,
/// only containers become tables.
pub(crate) fn push_as_table(lua: &mut Lua, at: StackIndex, deep: bool) -> Result<bool> {
    let Some((block, _)) = value_block(lua, at).filter(|(_, meta)| deep || meta.category.is_none())
    else {
        return Ok(false);
    };
    let copy = copy_block(lua, block)?;
    push_owned(lua, &copy, deep).map(|()| true)
}

/// # Safety
/// `source` holds such a scalar.
#[inline(always)]
pub(crate) unsafe fn push_scalar(lua: &mut Lua, scalar: Scalar, source: *const u8) -> Result<()> {
    // SAFETY: the caller's promise.
    with_scalar!(scalar, T => unsafe { source.cast::<T>().read() }.push_onto(lua))
}
