//! Conversions of Rust structs and enums, which the derives' output calls.
#![allow(missing_docs, reason = "only the derives' output uses the readers and writers")]

use std::mem::{MaybeUninit, needs_drop};

use super::place::{address_of_block, peek_view_address};
use super::push::push_boxed_value;
use super::read::{check_copy, read_compound};
use crate::error::{Error, Result};

use crate::object::types::catalog::meta_of;
use crate::object::types::meta::{find_offset, known_meta, peek_cast, value_block};
use crate::reflect::{Enum, Owned, Reflect, Type, TypeKey, ValuePtr, entry_at};
use crate::value::{Exit, Reader, Shape, Writer};
use crate::vm::{
    At, Lua, Register, Registers, StackIndex, State, Tag, guarded, push_block, return_value,
};

impl<T: Clone + 'static> Reader<T> {
    pub const STRUCT: Self = Self { read: read_struct, peek: Some(struct_from_register) };
}

impl<T: Clone + 'static> Writer<T> {
    // SAFETY: `return_struct` runs all that can fail or panic under `guarded`.
    pub const STRUCT: Self = unsafe {
        Self::pushing(push_struct).in_registers(struct_to_register).finishing(return_struct)
    };
}

#[inline]
pub(super) fn read_struct<T: Clone + 'static>(lua: &mut Lua, at: StackIndex) -> Result<T> {
    if let Some(copy) = peek_struct(lua, at.into()) {
        return Ok(copy);
    }
    if let Some((block, meta)) =
        value_block(lua, at).filter(|(_, meta)| meta.key == TypeKey::of::<T>())
    {
        // Lets `peek_struct` take the next one.
        find_offset(lua, &meta, meta.key);
        // SAFETY: the slot anchors a userdata that stands for a `T`, and `clone` has no token.
        let mut copy = unsafe {
            let address = address_of_block(lua, block.anchored())?;
            (*address.get().cast::<T>()).clone()
        };
        if needs_drop::<T>() {
            // SAFETY: the copy is private, and of the userdata's type.
            check_copy(lua, unsafe { ValuePtr::new(meta.ty()?, (&raw mut copy).cast()) })?;
        }
        return Ok(copy);
    }
    let (meta, mut value) = (meta_of::<T>(lua)?, MaybeUninit::<T>::uninit());
    // SAFETY: the memory is for a `T`, and holds one after success.
    unsafe {
        read_compound(lua, &meta, at, value.as_mut_ptr().cast()).map(|()| value.assume_init())
    }
}

#[cfg_attr(optimized, inline(always))]
pub(super) fn struct_from_register<T: Clone + 'static>(value: Register<'_>) -> Option<T> {
    peek_struct(value.lua(), value.at())
}

/// A shortcut to a copy of a struct that needs no drop, from a value or a view.
#[cfg_attr(optimized, inline(always))]
fn peek_struct<T: Clone + 'static>(lua: &Lua, at: At) -> Option<T> {
    let (block, _) = peek_cast::<T>(lua, at).filter(|_| !needs_drop::<T>())?;
    let address = match block.tag() {
        Tag::Value => block.payload(),
        Tag::View => peek_view_address(lua, block)?,
        _ => return None,
    };
    // SAFETY: only a class has bases, so this is a `T`. Cloning has no token to run Lua with.
    Some(unsafe { &*address.cast::<T>() }.clone())
}

#[inline]
pub(super) fn push_struct<T: 'static>(value: T, lua: &mut Lua) -> Result<()> {
    let meta = meta_of::<T>(lua)?;
    let ty = meta.ty()?;
    if needs_drop::<T>() {
        // SAFETY: `meta` is that of `T`, so `ty` describes `T`, and the value is made as that type.
        return unsafe { push_boxed_value(lua, &meta, Owned::from_rust(ty, value)?) };
    }
    let block = push_block(lua, meta.kind, meta.layout, meta.user_values(), false)?;
    // SAFETY: `meta` is that of `T`, so the block fits one, and this kind stores it in place.
    unsafe { block.fill(Tag::Value, value) };
    Ok(())
}

/// Moves a struct that needs no drop into a new userdata, as the result of a leaf call.
///
/// # Safety
/// Either the result or the value is then forgotten.
#[cfg_attr(optimized, inline(always))]
pub(super) unsafe fn struct_to_register<'a, T: 'static>(
    value: &T,
    registers: Registers<'a>,
) -> Option<Register<'a>> {
    let meta = known_meta(registers.lua(), TypeKey::of::<T>())?;
    if needs_drop::<T>() || meta.value_type.is_none() {
        return None;
    }
    // SAFETY: this kind stores a `T` in place, and the caller gives the value up.
    unsafe { registers.value((meta.kind, meta.metatable), !meta.is_flat, value) }
}

/// Returns a struct from a callback.
///
/// # Safety
/// `state` is running the callback, and no frame between here and Lua has anything to drop.
#[cfg_attr(optimized, inline(always))]
pub(super) unsafe fn return_struct<T: 'static>(value: T, state: State) -> Exit {
    // SAFETY: the value moves into a guarded closure unless it needs no drop, so Lua may raise.
    unsafe {
        if needs_drop::<T>() {
            return Exit::after(state, |lua| push_struct(value, lua));
        }
        let meta = guarded(state, |lua| {
            let meta = meta_of::<T>(lua)?;
            meta.ty()?;
            lua.ensure(2).map(|()| meta)
        });
        Exit::new(return_value(state, meta.kind, meta.user_values(), value))
    }
}

/// Describes an enum. Its default is its first entry.
pub fn enum_type<T: Enum + Reflect>() -> Type {
    let first = || T::from_value(T::ENTRIES[0].1).expect("an entry's value gives that entry");
    Type::copied::<T>(T::NAME, Shape::Named(T::NAME.into()), Some(first))
}

impl<T: Enum> Reader<T> {
    pub const ENUM: Self = Self { read: enum_from_slot, peek: Some(enum_from_register) };
}

impl<T: Enum> Writer<T> {
    pub const ENUM: Self = Self::pushing(|entry, lua| lua.push_integer(entry.value()))
        .in_registers(|entry, registers| registers.integer(entry.value()));
}

/// Converts a slot into an enum, from an entry's value or name.
fn enum_from_slot<T: Enum>(lua: &mut Lua, at: StackIndex) -> Result<T> {
    if let Some(found) = lua.integer_at(at).and_then(T::from_value) {
        return Ok(found);
    }
    let value = entry_at(lua, at, T::NAME, T::ENTRIES.iter().copied())?;
    T::from_value(value).ok_or_else(|| Error::unknown("entry", value.to_string().as_bytes()))
}

/// Converts the argument of a leaf call into an enum, from an entry's value.
#[cfg_attr(optimized, inline(always))]
fn enum_from_register<T: Enum>(value: Register<'_>) -> Option<T> {
    value.lua().integer_at(value.at()).and_then(T::from_value)
}
