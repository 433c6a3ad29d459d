//! Copies values of described types from Lua to the host's memory.

use std::ptr;

use super::parts::check_nesting;
use super::place::address_of_block;
use crate::error::{Error, Result};
use crate::object::memory::footprint::{entry_size, footprint};
use crate::object::objects::convert::object_and_class_at;
use crate::object::types::catalog::meta_of_type;
use crate::object::types::meta::MetaRef;
use crate::reflect::{ArrayAccess, Kind, Map, Owned, Scalar, Type, ValuePtr, with_scalar};
use crate::value::{
    FromLua, count_copy, each_element, each_entry, each_member, show_key, with_table, wrong_length,
};
use crate::vm::{Lua, LuaType, StackIndex, block_at, has_memory_limit};

/// Destroys a half-made value if it is dropped before it is forgotten.
struct Unfinished<'a>(&'a Type, *mut u8);

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        // SAFETY: the value was constructed, and its owner takes it to be uninitialised.
        unsafe { self.0.storage().destroy(self.1) }
    }
}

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
        match ty.kind() {
            Kind::Scalar(scalar) => read_scalar(lua, *scalar, at, target),
            Kind::Plain(codec) => codec.read(lua, at, target),
            Kind::Optional(inner, access) => {
                let is_wanted = access.is_box || !lua.is_nil_at(at);
                let value = is_wanted.then(|| read_owned(lua, inner, at)).transpose()?;
                (access.make)(target, value.as_ref().map_or(ptr::null(), |it| it.as_ptr()));
                Ok(())
            }
            _ => meta_of_type(lua, ty).and_then(|meta| read_compound(lua, meta, at, target)),
        }
    }
}

/// # Safety
/// As for `read_value`, with the type of `meta`.
pub(super) unsafe fn read_compound(
    lua: &mut Lua,
    meta: MetaRef,
    at: StackIndex,
    target: *mut u8,
) -> Result<()> {
    let ty = meta.ty()?;
    // SAFETY: a userdata of this kind stands for a value of this type. The target is filled only once
    // it is constructed, and `Unfinished` empties it again after a failure.
    unsafe {
        let same =
            block_at(lua, at).filter(|block| block.kind() == meta.kind).map(|it| it.anchored());
        if let Some(block) = same {
            ty.storage().copy(target, address_of_block(lua, block)?);
        } else if matches!(ty.kind(), Kind::Struct) && !is_plain_table(lua, at)?
            || !ty.storage().construct(target)
        {
            return Err(lua.mismatch(&meta.name, at));
        }
        let unfinished = Unfinished(ty, target);
        match ty.kind() {
            _ if same.is_some() => check_copy(lua, ValuePtr::new(ty, target)),
            Kind::Array(element, access) => fill_array(lua, element, &***access, at, target),
            Kind::Map(key, value, access) => {
                fill_map(lua, (key, value.as_ref(), access), at, target)
            }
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

unsafe fn fill_struct(lua: &mut Lua, meta: MetaRef, at: StackIndex, target: *mut u8) -> Result<()> {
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
                ty.storage()
                    .assign(location.field(ty, target).ok_or_else(unknown)?.address(), new.as_ptr())
            };
            Ok(())
        })
    })
}

unsafe fn fill_array(
    lua: &mut Lua,
    ty: &Type,
    access: &dyn ArrayAccess,
    at: StackIndex,
    array: *mut u8,
) -> Result<()> {
    // SAFETY: `array` is a new array of this element type, and the index is checked.
    unsafe {
        let (fixed, mut count) = ((!access.is_resizable()).then(|| access.len(array)), 0);
        each_element(lua, at, |lua, slot| {
            count_copy(lua, ty.layout().size())?;
            let new = read_owned(lua, ty, slot)?;
            match fixed {
                None => access.push(array, new.as_ptr())?,
                Some(len) if count < len => {
                    ty.storage().assign(access.element(array, count), new.as_ptr())
                }
                Some(_) => {}
            }
            count += 1;
            Ok(())
        })?;
        fixed.filter(|&len| len != count).map_or(Ok(()), |len| Err(wrong_length(len, count)))
    }
}

unsafe fn fill_map(
    lua: &mut Lua,
    (key_type, value_type, access): (&Type, Option<&Type>, &Map),
    at: StackIndex,
    map: *mut u8,
) -> Result<()> {
    let insert = |lua: &mut Lua, key, value: Option<StackIndex>| {
        count_copy(lua, entry_size(key_type, value_type))?;
        let key = read_owned(lua, key_type, key).map_err(|error| error.context("key"))?;
        let value = value_type.zip(value).map(|(ty, at)| read_owned(lua, ty, at)).transpose()?;
        // SAFETY: `map` is a new map of these types. Two Lua keys may convert to one.
        unsafe {
            access.remove(map, key.as_ptr());
            access.insert(map, key.as_ptr(), value.as_ref().map_or(ptr::null(), |it| it.as_ptr()))
        }
    };
    match value_type {
        Some(_) => each_entry(lua, at, "map", |lua, key, value| insert(lua, key, Some(value))),
        None => each_member(lua, at, |lua, key| insert(lua, key, None)),
    }
}

/// Converts a slot into memory. That runs nothing unless it fails.
///
/// # Safety
/// `target` is for such a scalar.
#[inline(always)]
pub(crate) unsafe fn read_scalar(
    lua: &mut Lua,
    scalar: Scalar,
    at: StackIndex,
    target: *mut u8,
) -> Result<()> {
    // SAFETY: `T` is the scalar that the target is for.
    with_scalar!(scalar, T => T::from_slot(lua, at).map(|it| unsafe { target.cast::<T>().write(it) }))
}

/// Counts a copy that a conversion has made of a userdata's value, against both of its limits.
pub(crate) fn check_copy(lua: &mut Lua, copy: ValuePtr) -> Result<()> {
    check_nesting(lua, copy)?;
    count_copy(lua, if has_memory_limit(lua) { footprint(lua, copy) } else { 0 })
}
