//! Conversions of Rust structs and enums, which the derives' output calls.

use std::any::TypeId;
use std::mem::{MaybeUninit, needs_drop};

use super::parts::check_nesting;
use super::place::{address_of_block, peek_view_address};
use super::push::push_boxed_value;
use super::read::read_compound;
use crate::error::{Error, Result};
use crate::object::memory::footprint::{footprint, spend_on_copy};
use crate::object::types::catalog::meta_of;
use crate::object::types::meta::{find_offset, known_meta, peek_cast, value_block};
use crate::reflect::{Enum, Owned, Reflect, Type, TypeKey, entry_at};
use crate::value::{Exit, FromLua, IntoLua, Shape, from_lua_by_slot, into_lua_by_push};
use crate::vm::{
    At, Lua, Register, Registers, StackIndex, State, Tag, guarded, push_block, return_value,
};

/// Passes a struct of another crate by value, once [`Lua::define`] has described it.
///
/// ```
/// use lua_bridge::{Env, Foreign, FunctionDef, Type, TypeDef};
/// use std::time::Duration;
///
/// let mut env = Env::new()?;
/// env.define(
///     TypeDef::structure(Type::structure::<Duration>("Duration", None, Some(Duration::eq)))
///         .constructor(FunctionDef::new("new", |ms: u64| Foreign(Duration::from_millis(ms))))
///         .function(FunctionDef::method("seconds", Duration::as_secs_f64)),
/// )?;
/// assert_eq!(env.eval::<f64>("return Host.Duration(1500):seconds()")?, 1.5);
/// # Ok::<(), lua_bridge::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Foreign<T>(pub T);

impl<T: Clone + 'static> FromLua for Foreign<T> {
    from_lua_by_slot!();

    fn accepts() -> Shape {
        Shape::Rust(TypeId::of::<T>())
    }

    #[inline]
    fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
        if let Some(copy) = peek_struct(lua, at.into()) {
            return Ok(Self(copy));
        }
        if let Some((block, meta)) =
            value_block(lua, at).filter(|(_, meta)| meta.key == TypeKey::of::<T>())
        {
            // Lets `__from_register` take the next one.
            find_offset(lua, meta, meta.key);
            // SAFETY: the userdata stands for a `T`, and cloning has no token to run Lua with.
            let mut copy = unsafe { &*address_of_block(lua, block)?.cast::<T>() }.clone();
            if needs_drop::<T>() {
                // SAFETY: the copy is private, and of the userdata's type.
                unsafe {
                    let (ty, copy) = (meta.ty()?, (&raw mut copy).cast());
                    if !meta.is_flat {
                        check_nesting(lua, ty, copy)?;
                    }
                    spend_on_copy(lua, ty, copy)?;
                }
            }
            return Ok(Self(copy));
        }
        let (meta, mut value) = (meta_of::<T>(lua)?, MaybeUninit::<T>::uninit());
        // SAFETY: the memory is for a `T`, and holds one after success.
        unsafe {
            read_compound(lua, meta, at, value.as_mut_ptr().cast())?;
            Ok(Self(value.assume_init()))
        }
    }

    const __READS_REGISTERS: bool = !needs_drop::<T>();

    #[inline(always)]
    fn __from_register(value: Register<'_>) -> Option<Self> {
        peek_struct(value.lua(), value.at()).map(Self)
    }
}

/// A shortcut to a copy of a struct that needs no drop, from a value or a view.
#[inline(always)]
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

/// Moves a struct that needs no drop into a new userdata, as the result of a leaf call.
///
/// # Safety
/// Either the result or the value is then forgotten.
#[inline(always)]
pub unsafe fn struct_to_register<'a, T: 'static>(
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

impl<T: Clone + 'static> IntoLua for Foreign<T> {
    into_lua_by_push!();

    fn produces() -> Shape {
        Self::accepts()
    }

    #[inline]
    fn push_onto(self, lua: &mut Lua) -> Result<()> {
        let meta = meta_of::<T>(lua)?;
        let ty = meta.ty()?;
        if needs_drop::<T>() {
            return push_boxed_value(lua, meta, Owned::from_rust(ty, self.0)?);
        }
        let block = push_block(lua, meta.kind, meta.layout, meta.user_values(), false)?;
        // SAFETY: the block was sized for a `T`.
        unsafe {
            block.payload::<T>().write(self.0);
            block.set_tag(Tag::Value);
        }
        Ok(())
    }

    #[inline(always)]
    unsafe fn __to_register<'a>(&self, registers: Registers<'a>) -> Option<Register<'a>> {
        // SAFETY: the caller forgets the value with its wrapper, or else the result.
        unsafe { struct_to_register(&self.0, registers) }
    }

    #[inline(always)]
    unsafe fn finish_call(self, state: State) -> Exit {
        // SAFETY: the caller's promise; Lua may raise only if `T` needs no drop.
        unsafe {
            if needs_drop::<T>() {
                return Exit::after(state, |lua| self.push_onto(lua));
            }
            let meta = guarded(state, |lua| {
                let meta = meta_of::<T>(lua)?;
                meta.ty()?;
                lua.ensure(2).map(|()| meta)
            });
            Exit(return_value(state, meta.kind, meta.user_values(), self.0))
        }
    }
}

impl<T: Clone + 'static> Reflect for Foreign<T> {
    fn __footprint(&self, lua: &Lua) -> usize {
        let meta = known_meta(lua, TypeKey::of::<T>()).filter(|_| needs_drop::<T>());
        let Some(ty) = meta.as_ref().and_then(|meta| meta.value_type.as_ref()) else { return 0 };
        // Finding a value's parts takes the right to change it.
        let mut copy = self.0.clone();
        // SAFETY: the copy is private, and of this type.
        unsafe { footprint(lua, ty, (&raw mut copy).cast()) }
    }
}

/// Converts a slot into an enum, from an entry's value or name.
pub fn enum_from_slot<T: Enum>(lua: &mut Lua, at: StackIndex) -> Result<T> {
    if let Some(found) = lua.integer_at(at).and_then(T::from_value) {
        return Ok(found);
    }
    let value = entry_at(lua, at, T::NAME, T::ENTRIES.iter().copied())?;
    T::from_value(value).ok_or_else(|| Error::unknown("entry", value.to_string().as_bytes()))
}

/// Converts the argument of a leaf call into an enum, from an entry's value.
#[inline(always)]
pub fn enum_from_register<T: Enum>(value: Register<'_>) -> Option<T> {
    value.lua().integer_at(value.at()).and_then(T::from_value)
}

/// Describes an enum. Its default is its first entry.
pub fn enum_type<T: Enum + Reflect>() -> Type {
    let first = || T::from_value(T::ENTRIES[0].1).expect("an entry's value gives that entry");
    Type::by_conversions(
        T::NAME,
        Shape::Named(T::NAME.into()),
        Some(first),
        T::from_slot,
        T::push_onto,
    )
}
