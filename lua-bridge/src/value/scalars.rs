//! Numbers and booleans. A conversion is exact, or it fails.

use super::convert::finish_with_one;
use super::{FromLua, IntoLua, Shape, from_lua_by_slot, into_lua_by_push};
use crate::error::{Error, Result};
use crate::vm::{Lua, StackIndex};

/// A shortcut to [`FromLua`] that makes no error. It may decline what that would convert.
pub(crate) trait PeekScalar: Sized {
    fn peek(lua: &Lua, at: StackIndex) -> Option<Self>;
}

#[cold]
fn out_of_range(value: impl std::fmt::Debug, name: &str) -> Error {
    Error::conversion(format!("{value:?} is out of range for {name}"))
}

impl Lua {
    /// The integer in a slot, wanted as the type called `name`.
    #[inline(always)]
    pub(crate) fn exact_integer(&mut self, at: StackIndex, name: &str) -> Result<i64> {
        match self.integer_at(at) {
            Some(integer) => Ok(integer),
            None => self.integer_from_float(at, name),
        }
    }

    #[cold]
    fn integer_from_float(&mut self, at: StackIndex, name: &str) -> Result<i64> {
        // `i64::MAX as f64` rounds up to this, which is already too large.
        const LIMIT: f64 = (1u64 << 63) as f64;
        let Some(float) = self.float_at(at) else { return Err(self.mismatch(name, at)) };
        if !(-LIMIT..LIMIT).contains(&float) {
            Err(out_of_range(float, name))
        } else if float.fract() != 0.0 {
            Err(Error::conversion(format!("expected {name}, but {float:?} has a fraction")))
        } else {
            Ok(float as i64)
        }
    }
}

macro_rules! integers {
    ($($ty:ident)*) => {$(
        impl PeekScalar for $ty {
            #[inline(always)]
            fn peek(lua: &Lua, at: StackIndex) -> Option<Self> {
                lua.integer_at(at)?.try_into().ok()
            }
        }

        impl FromLua for $ty {
            from_lua_by_slot!();

            fn accepts() -> Shape {
                Shape::Integer
            }

            #[inline(always)]
            fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
                let integer = lua.exact_integer(at, stringify!($ty))?;
                Self::try_from(integer).map_err(|_| out_of_range(integer, stringify!($ty)))
            }
        }

        impl IntoLua for $ty {
            into_lua_by_push!();
            finish_with_one!();

            fn produces() -> Shape {
                Shape::Integer
            }

            #[inline(always)]
            fn push_onto(self, lua: &mut Lua) -> Result<()> {
                lua.push_integer(i64::try_from(self).map_err(|_| out_of_range(self, "a Lua integer"))?)
            }
        }
    )*};
}

integers!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);

macro_rules! floats {
    ($($ty:ident)*) => {$(
        impl PeekScalar for $ty {
            #[inline(always)]
            fn peek(lua: &Lua, at: StackIndex) -> Option<Self> {
                match lua.float_at(at) {
                    Some(float) => Some(float as Self),
                    None => lua.integer_at(at).map(|integer| integer as Self),
                }
            }
        }

        impl FromLua for $ty {
            from_lua_by_slot!();

            fn accepts() -> Shape {
                Shape::Number
            }

            #[inline(always)]
            fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
                Self::peek(lua, at).ok_or_else(|| lua.mismatch(stringify!($ty), at))
            }
        }

        impl IntoLua for $ty {
            into_lua_by_push!();
            finish_with_one!();

            fn produces() -> Shape {
                Shape::Number
            }

            #[inline(always)]
            fn push_onto(self, lua: &mut Lua) -> Result<()> {
                lua.push_float(self.into())
            }
        }
    )*};
}

floats!(f32 f64);

impl PeekScalar for bool {
    #[inline(always)]
    fn peek(lua: &Lua, at: StackIndex) -> Option<Self> {
        lua.boolean_at(at).or_else(|| lua.is_nil_at(at).then_some(false))
    }
}

impl FromLua for bool {
    from_lua_by_slot!();

    fn accepts() -> Shape {
        Shape::Boolean
    }

    #[inline(always)]
    fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
        Self::peek(lua, at).ok_or_else(|| lua.mismatch("bool", at))
    }
}

impl IntoLua for bool {
    into_lua_by_push!();
    finish_with_one!();

    fn produces() -> Shape {
        Shape::Boolean
    }

    #[inline(always)]
    fn push_onto(self, lua: &mut Lua) -> Result<()> {
        lua.push_boolean(self)
    }
}
