//! Copies values of described types from Lua to the host's memory.

use super::parts::check_nesting;
use super::place::address_of_block;
use crate::error::{Error, Result};
use crate::object::OnDrop;
use crate::object::memory::footprint::footprint;
use crate::object::objects::convert::object_and_class_at;
use crate::object::types::catalog::meta_of_type;
use crate::object::types::meta::Meta;
use crate::reflect::{Array, Kind, Map, Owned, Scalar, Type, ValuePtr, with_scalar};
use crate::value::{
    FromLua, count_copy, each_element, each_entry, each_member, is_nothing_at, show_key,
    with_table, wrong_length,
};
use crate::vm::{Lua, LuaType, StackIndex, block_at, has_memory_limit};

/// Converts a slot into a new value on the heap.
pub(crate) fn read_owned(lua: &mut Lua, ty: &Type, at: StackIndex) -> Result<Owned> {
    // SAFETY: the memory is the new value's own.
    unsafe { Owned::build(ty, |target| read_value(lua, ty, at, target)) }
}

/// Converts a slot into a new value. On success the stack is as it was.
///
/// # Safety
/// `target` is uninitialised memory for `ty` that no script can reach. It stays so on failure.
#[inline]
pub(crate) unsafe fn read_value(
    lua: &mut Lua,
    ty: &Type,
    at: StackIndex,
    target: *mut u8,
) -> Result<()> {
    // SAFETY: each arm writes a value of `ty` to the target last, and only on success.
    unsafe {
        if let Some(indirect) = ty.indirect() {
            return indirect.read(lua, at, target);
        }
        match ty.kind() {
            Kind::Scalar(scalar) => read_scalar(lua, *scalar, at, target),
            Kind::Plain(codec) => codec.read(lua, at, target),
            Kind::Optional(inner, access) => {
                let is_wanted = !access.may_be_missing || !is_nothing_at(lua, at);
                let value = is_wanted.then(|| read_owned(lua, inner, at)).transpose()?;
                (access.make)(target, Owned::ptr_or_null(&value));
                Ok(())
            }
            _ => meta_of_type(lua, ty).and_then(|meta| read_compound(lua, &meta, at, target)),
        }
    }
}

/// Converts a slot into a scalar. That runs no Lua unless it fails.
///
/// # Safety
/// `target` is writable memory for such a scalar.
#[cfg_attr(optimized, inline(always))]
pub(crate) unsafe fn read_scalar(
    lua: &mut Lua,
    scalar: Scalar,
    at: StackIndex,
    target: *mut u8,
) -> Result<()> {
    // SAFETY: `T` is the scalar that the target is for.
    with_scalar!(scalar, T => T::from_slot(lua, at).map(|it| unsafe { target.cast::<T>().write(it) }))
}

/// [`read_value`] for a struct or container.
///
/// # Safety
/// `target` is uninitialised memory for the type of `meta` that no script can reach.
pub(super) unsafe fn read_compound(
    lua: &mut Lua,
    meta: &Meta,
    at: StackIndex,
    target: *mut u8,
) -> Result<()> {
    let ty = meta.ty()?;
    // SAFETY: a userdata of this kind stands for a value of this type. The target is filled only
    // once it is constructed, and `unfinished` empties it again after a failure.
    unsafe {
        let same =
            block_at(lua, at).filter(|block| block.kind() == meta.kind).map(|it| it.anchored());
        if let Some(block) = same {
            ty.storage().copy(target, address_of_block(lua, block)?.get());
        } else if matches!(ty.kind(), Kind::Struct) && !is_plain_table(lua, at)?
            || !ty.storage().construct(target)
        {
            return Err(lua.mismatch(&meta.name, at));
        }
        let unfinished = OnDrop(|| ty.storage().destroy(target));
        match ty.kind() {
            _ if same.is_some() => check_copy(lua, ValuePtr::new(ty, target)),
            Kind::Array(array) => fill_array(lua, array, at, target),
            Kind::Map(map) => fill_map(lua, map, at, target),
            _ => fill_struct(lua, meta, at, target),
        }?;
        std::mem::forget(unfinished);
    }
    Ok(())
}

/// Whether a slot holds a table that is not an object's instance.
fn is_plain_table(lua: &mut Lua, at: StackIndex) -> Result<bool> {
    Ok(lua.type_at(at) == LuaType::Table && object_and_class_at(lua, at)?.is_none())
}

/// # Safety
/// `target` is a struct of the type of `meta` that no script can reach.
unsafe fn fill_struct(lua: &mut Lua, meta: &Meta, at: StackIndex, target: *mut u8) -> Result<()> {
    with_table(lua, at, &meta.name, |lua, table| {
        lua.each_pair(table, |lua, key, value| {
            let name = lua.bytes_at(key).map_or_else(|| show_key(lua, key).into(), <[u8]>::to_vec);
            let unknown = || Error::unknown(&format!("{} field", meta.name), &name);
            let text =
                lua.bytes_at(key).and(std::str::from_utf8(&name).ok()).ok_or_else(unknown)?;
            let (member, ..) = meta.find_member(lua, text)?.ok_or_else(unknown)?;
            let (ty, location) = member.stored().ok_or_else(unknown)?;
            let new = read_owned(lua, ty, value).map_err(|error| error.in_field(text))?;
            // SAFETY: the target is a struct of the type that declares this field, and is private.
            unsafe {
                let field = location.field(ty, target, false).ok_or_else(unknown)?;
                ty.storage().assign(field.address(), new.as_ptr());
            }
            Ok(())
        })
    })
}

/// # Safety
/// `target` is a newly constructed array of this type that no script can reach.
unsafe fn fill_array(lua: &mut Lua, array: &Array, at: StackIndex, target: *mut u8) -> Result<()> {
    // SAFETY: the access is that of the target's type, and each new value is of its element type.
    // An array is pushed to only if it is resizable, and indexed only below its length.
    unsafe {
        let (ty, mut count) = (&array.element, 0);
        let fixed = (!array.is_resizable()).then(|| array.len(target));
        each_element(lua, at, |lua, slot| {
            count_copy(lua, ty.layout().size())?;
            let new = read_owned(lua, ty, slot)?;
            match fixed {
                None => array.push(target, new.as_ptr())?,
                Some(len) if count >= len => {}
                Some(_) => ty.storage().assign(array.element(target, count), new.as_ptr()),
            }
            count += 1;
            Ok(())
        })?;
        fixed.filter(|&len| len != count).map_or(Ok(()), |len| Err(wrong_length(len, count)))
    }
}

/// # Safety
/// `target` is a map of this type that no script can reach.
unsafe fn fill_map(lua: &mut Lua, map: &Map, at: StackIndex, target: *mut u8) -> Result<()> {
    let insert = |lua: &mut Lua, key, value: Option<(&Type, StackIndex)>| {
        count_copy(lua, map.entry_size())?;
        let key = read_owned(lua, &map.key, key).map_err(|error| error.context("key"))?;
        let value = value.map(|(ty, at)| read_owned(lua, ty, at)).transpose()?;
        // SAFETY: the key and the value are of the target's types. Two Lua keys may convert to
        // one, so `remove` makes sure that the key is new.
        unsafe {
            map.remove(target, key.as_ptr());
            map.insert(target, key.as_ptr(), Owned::ptr_or_null(&value))
        }
    };
    match &map.value {
        Some(ty) => each_entry(lua, at, "map", |lua, key, at| insert(lua, key, Some((ty, at)))),
        None => each_member(lua, at, |lua, key| insert(lua, key, None)),
    }
}

/// Checks a conversion's copy of a userdata against the limits of nesting and memory.
pub(super) fn check_copy(lua: &mut Lua, copy: ValuePtr) -> Result<()> {
    check_nesting(lua, copy)?;
    count_copy(lua, if has_memory_limit(lua) { footprint(lua, copy) } else { 0 })
}
