//! Parameters that carry a value back to the script.

use std::ops::{Deref, DerefMut};

use crate::error::Result;
use crate::object::types::meta::value_block;
use crate::object::values::parts::check_nesting;
use crate::object::values::place::{check_writable, view_of, writable_address};
use crate::reflect::{Reflect, Type, TypeKey, ValuePtr};
use crate::value::{Detached, Mode, Param, Push, Shape, nested_by};
use crate::vm::{Block, Lua, LuaType, StackIndex};

pub enum ByResult {}

impl Detached for ByResult {}

/// The value of an out parameter, and its type if the caller gave a userdata to write it into.
pub struct Outgoing<T>(T, Option<Type>);

macro_rules! outs {
    ($($(#[$doc:meta])* $name:ident [$($bound:ident)?], |$lua:ident, $at:ident| $initial:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Debug)]
        pub struct $name<'a, T>(pub &'a mut T);

        impl<T> Deref for $name<'_, T> {
            type Target = T;

            fn deref(&self) -> &T {
                self.0
            }
        }

        impl<T> DerefMut for $name<'_, T> {
            fn deref_mut(&mut self) -> &mut T {
                self.0
            }
        }

        // SAFETY: the item borrows `Held` alone.
        #[diagnostic::do_not_recommend]
        unsafe impl<T: Reflect $(+ $bound)?> Param<ByResult> for $name<'_, T> {
            type Held = Outgoing<T>;
            type Item<'s, 'o> = $name<'o, T>;
            const MODE: Mode = Mode::$name;

            fn shape() -> Shape {
                T::produces()
            }

            fn fetch($lua: &mut Lua, $at: StackIndex) -> Result<Outgoing<T>> {
                let ty = match value_block($lua, $at) {
                    Some((_, meta)) if meta.key == TypeKey::of::<T>() => meta.value_type.clone(),
                    _ => ($lua.type_at($at) == LuaType::Userdata).then(Type::of::<T>),
                };
                ty.iter().try_for_each(|ty| check_out_argument($lua, $at, ty))?;
                Ok(Outgoing($initial, ty))
            }

            unsafe fn item<'s, 'o>(held: &'o mut Outgoing<T>) -> Self::Item<'s, 'o> {
                $name(&mut held.0)
            }

            fn commit(Outgoing(value, ty): &mut Outgoing<T>, lua: &mut Lua, at: StackIndex) -> Result<()> {
                // SAFETY: `fetch` took a type for `T`, and the value is borrowed mutably.
                let value = ty.as_ref().map(|ty| unsafe { ValuePtr::new(ty, std::ptr::from_mut(value).cast()) });
                if !value.map_or(Ok(false), |value| overwrite_argument(lua, at, value))? {
                    *ty = None;
                }
                Ok(())
            }

            fn push_out(Outgoing(value, ty): Outgoing<T>, lua: &mut Lua, at: StackIndex) -> Result<()> {
                if ty.is_some() { lua.push_copy(at) } else { value.push_onto(lua) }
            }
        }
    )*};
}

outs! {
    /// A parameter that starts as its default, and is returned after the result. A struct or
    /// view passed in its position is overwritten, and returned itself.
    ///
    /// ```
    /// use lua_bridge::{Env, Out};
    ///
    /// let mut env = Env::new()?;
    /// env.register("halve", |n: i32, mut rest: Out<i32>| {
    ///     *rest = n % 2;
    ///     n / 2
    /// })?;
    /// assert_eq!(env.eval::<(i32, i32)>("return halve(7)")?, (3, 1));
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    Out [Default], |lua, at| T::default();

    /// Like [`Out`], but it starts as the argument.
    InOut [], |lua, at| T::from_slot(lua, at)?;
}

/// Refuses, before the call, a userdata that could not take the result after it.
pub(super) fn check_out_argument(lua: &mut Lua, at: StackIndex, ty: &Type) -> Result<()> {
    // SAFETY: the slot holds the userdata, and nothing here pops it.
    match out_target(lua, at, ty).map(|block| unsafe { block.anchored() }) {
        Some(block) => check_writable(lua, block),
        None if lua.type_at(at) == LuaType::Userdata && ty.is_compound() => {
            Err(lua.mismatch(ty.name(), at))
        }
        None => Ok(()),
    }
}

/// Swaps a result into the struct, container or view in a slot, if that is one of its type.
pub(crate) fn overwrite_argument(lua: &mut Lua, at: StackIndex, value: ValuePtr) -> Result<bool> {
    let storage = value.ty().storage();
    let Some(block) = out_target(lua, at, value.ty()) else { return Ok(false) };
    // SAFETY: the slot holds the userdata, and nothing here pops it.
    let block = unsafe { block.anchored() };
    if let Some(view) = view_of(block).filter(|_| storage.needs_destroy()) {
        nested_by(lua, view.depth.into(), |lua| check_nesting(lua, value))?;
    }
    // SAFETY: `out_target` has checked that the userdata stands for a value of the same type.
    unsafe { writable_address(lua, block)?.value(value.ty()).assign(value.address()) }
        .map(|()| true)
}

/// The struct, container or view that a caller gave for a result to be written into.
fn out_target<'a>(lua: &'a Lua, at: StackIndex, ty: &Type) -> Option<Block<'a>> {
    value_block(lua, at).filter(|(_, meta)| meta.key == ty.key()).map(|(block, _)| block)
}
