//! Numbers and booleans. A conversion is exact, or it fails.

use super::convert::{
    FromLua, IntoLua, Private, finish_with_one, from_lua_by_slot, into_lua_by_push, to_register_by,
};
use super::shape::Shape;
use crate::error::{Error, Result};
use crate::vm::{At, Lua, Register, StackIndex};

#[cold]
fn out_of_range(value: impl std::fmt::Debug, name: &str) -> Error {
    Error::conversion(format!("{value:?} is out of range for {name}"))
}

/// The integer in a slot, wanted as the type called `name`.
#[inline(always)]
pub(crate) fn exact_integer(lua: &mut Lua, at: StackIndex, name: &str) -> Result<i64> {
    match lua.integer_at(at) {
        Some(integer) => Ok(integer),
        None => integer_from_float(lua, at, name),
    }
}

#[cold]
fn integer_from_float(lua: &mut Lua, at: StackIndex, name: &str) -> Result<i64> {
    // `i64::MAX as f64` rounds up to this, which is already too large.
    const LIMIT: f64 = (1u64 << 63) as f64;
    let Some(float) = lua.float_at(at) else { return Err(lua.mismatch(name, at)) };
    if !(-LIMIT..LIMIT).contains(&float) {
        Err(out_of_range(float, name))
    } else if float.fract() != 0.0 {
        Err(Error::conversion(format!("expected {name}, but {float:?} has a fraction")))
    } else {
        Ok(float as i64)
    }
}

macro_rules! integers {
    ($($ty:ident)*) => {$(
        impl FromLua for $ty {
            from_lua_by_slot!(Shape::Integer);

            #[inline(always)]
            fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
                let integer = exact_integer(lua, at, stringify!($ty))?;
                Self::try_from(integer).map_err(|_| out_of_range(integer, stringify!($ty)))
            }

            const __READS_REGISTERS: bool = true;

            #[inline(always)]
            fn __from_register(value: Register<'_>) -> Option<Self> {
                value.lua().integer_at(value.at())?.try_into().ok()
            }
        }

        impl IntoLua for $ty {
            into_lua_by_push!(Shape::Integer);
            finish_with_one!();

            #[inline(always)]
            fn __push(self, lua: &mut Lua, _: Private) -> Result<()> {
                lua.push_integer(i64::try_from(self).map_err(|_| out_of_range(self, "a Lua integer"))?)
            }

            to_register_by!(|this, registers| registers.integer(i64::try_from(*this).ok()?));
        }
    )*};
}

integers!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);

/// The number at a place, as a float type.
macro_rules! number_at {
    ($lua:expr, $at:expr, $ty:ty) => {
        match $lua.float_at($at) {
            Some(float) => Some(float as $ty),
            None => $lua.integer_at($at).map(|integer| integer as $ty),
        }
    };
}

macro_rules! floats {
    ($($ty:ident)*) => {$(
        impl FromLua for $ty {
            from_lua_by_slot!(Shape::Number);

            #[inline(always)]
            fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
                number_at!(lua, at, $ty).ok_or_else(|| lua.mismatch(stringify!($ty), at))
            }

            const __READS_REGISTERS: bool = true;

            #[inline(always)]
            fn __from_register(value: Register<'_>) -> Option<Self> {
                number_at!(value.lua(), value.at(), $ty)
            }
        }

        impl IntoLua for $ty {
            into_lua_by_push!(Shape::Number);
            finish_with_one!();

            #[inline(always)]
            fn __push(self, lua: &mut Lua, _: Private) -> Result<()> {
                lua.push_float(self.into())
            }

            to_register_by!(|this, registers| registers.float((*this).into()));
        }
    )*};
}

floats!(f32 f64);

#[inline(always)]
fn truth_at(lua: &Lua, at: At) -> Option<bool> {
    lua.boolean_at(at).or_else(|| lua.is_nil_at(at).then_some(false))
}

impl FromLua for bool {
    from_lua_by_slot!(Shape::Boolean);

    #[inline(always)]
    fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
        truth_at(lua, at.into()).ok_or_else(|| lua.mismatch("bool", at))
    }

    const __READS_REGISTERS: bool = true;

    #[inline(always)]
    fn __from_register(value: Register<'_>) -> Option<Self> {
        truth_at(value.lua(), value.at())
    }
}

impl IntoLua for bool {
    into_lua_by_push!(Shape::Boolean);
    finish_with_one!();

    #[inline(always)]
    fn __push(self, lua: &mut Lua, _: Private) -> Result<()> {
        lua.push_boolean(self)
    }

    to_register_by!(|this, registers| registers.boolean(*this));
}
