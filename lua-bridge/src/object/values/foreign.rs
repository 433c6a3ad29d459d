//! Other crates' structs, in a wrapper that has our conversions.

use std::any::{TypeId, type_name};
use std::mem::needs_drop;

use super::typed::{
    push_struct, read_struct, return_struct, struct_from_register, struct_to_register,
};
use crate::error::Result;
use crate::reflect::{Kind, OptionAccess, Reflect, Type};
use crate::value::{Exit, FromLua, IntoLua, Private, Shape, from_lua_by_slot, into_lua_by_push};
use crate::vm::{Lua, Register, Registers, StackIndex, State};

/// Passes a struct of another crate by value, once [`Lua::define`] has described it. As a
/// field it writes through, like any struct.
///
/// A struct that is described with `#[lua(foreign = "..")]` mostly needs no wrapper.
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Foreign<T>(pub T);

impl<T: Clone + 'static> FromLua for Foreign<T> {
    from_lua_by_slot!(Shape::Rust(TypeId::of::<T>()));

    #[inline]
    fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
        read_struct(lua, at).map(Self)
    }

    const __READS_REGISTERS: bool = !needs_drop::<T>();

    #[cfg_attr(optimized, inline(always))]
    fn __from_register(value: Register<'_>) -> Option<Self> {
        struct_from_register(value).map(Self)
    }
}

impl<T: Clone + 'static> IntoLua for Foreign<T> {
    into_lua_by_push!(Self::accepts());

    #[inline]
    fn __push(self, lua: &mut Lua, _: Private) -> Result<()> {
        push_struct(self.0, lua)
    }

    #[cfg_attr(optimized, inline(always))]
    unsafe fn __to_register<'a>(&self, registers: Registers<'a>) -> Option<Register<'a>> {
        // SAFETY: the caller forgets the value with its wrapper, or else the result.
        unsafe { struct_to_register(&self.0, registers) }
    }

    #[cfg_attr(optimized, inline(always))]
    unsafe fn finish_call(self, state: State) -> Exit {
        // SAFETY: the caller has nothing to drop, and the wrapper is used up.
        unsafe { return_struct(self.0, state) }
    }
}

impl<T: Clone + 'static> Reflect for Foreign<T> {
    fn reflect() -> Type {
        // The `Env` finds the fields, the default and `==` by the Rust type.
        let inner = Type::structure::<T>(type_name::<T>(), None, None);
        // SAFETY: the access is for `Foreign<T>`, so its pointers are to that type and to `T`.
        unsafe {
            let access = OptionAccess {
                may_be_missing: false,
                is_on_heap: false,
                get: |it| Some((&raw mut (*it.cast::<Self>()).0).cast()),
                get_shared: |it| Some((&raw const (*it.cast::<Self>()).0).cast()),
                make: |it, inner| it.cast::<Self>().write(Self((*inner.cast::<T>()).clone())),
                find: None,
            };
            Type::with_kind::<Self>(
                type_name::<Self>(),
                Self::accepts(),
                Kind::Optional(inner, access),
                None,
            )
        }
    }
}
