//! `NonZero`, `Wrapping` and `Duration`, as numbers.

use std::num::{NonZero, Wrapping};
use std::time::Duration;

use crate::error::{Error, Result};
use crate::value::convert::{
    FromLua, IntoLua, Private, Push, from_lua_by_slot, into_lua_by_push, to_register_by,
};
use crate::value::scalars::exact_integer;
use crate::value::shape::Shape;
use crate::vm::{Lua, Register, StackIndex};

/// Implements both conversions for a type that wraps an integer. `wrap` refuses only zero.
macro_rules! wrapped_integers {
    ($wrapper:ident<$($integer:ty),*>, wrap: $wrap:expr, unwrap: |$this:ident| $unwrap:expr) => {$(
        impl FromLua for $wrapper<$integer> {
            from_lua_by_slot!(Shape::Integer);

            #[inline]
            fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
                $wrap(<$integer>::from_slot(lua, at)?)
                    .ok_or_else(|| Error::expected(concat!("a non-zero ", stringify!($integer)), 0))
            }

            const __READS_REGISTERS: bool = true;

            #[inline]
            fn __from_register(value: Register<'_>) -> Option<Self> {
                $wrap(<$integer>::__from_register(value)?)
            }
        }

        #[allow(clippy::useless_conversion, clippy::unnecessary_fallible_conversions, reason = "macros")]
        impl IntoLua for $wrapper<$integer> {
            into_lua_by_push!(Shape::Integer);
            to_register_by!(|$this, registers| registers.integer(i64::try_from($unwrap).ok()?));

            #[inline]
            fn __push(self, lua: &mut Lua, _: Private) -> Result<()> {
                let $this = self;
                $unwrap.push_onto(lua)
            }
        }
    )*};
}

wrapped_integers! {
    NonZero<i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize>,
    wrap: NonZero::new,
    unwrap: |it| it.get()
}

// Every value of these fits a Lua integer, so they convert like the integer inside.
wrapped_integers! {
    Wrapping<i8, i16, i32, i64, u8, u16, u32>,
    wrap: |integer| Some(Wrapping(integer)),
    unwrap: |it| it.0
}

/// Bit for bit, so a negative Lua integer is a value above `i64::MAX`.
impl FromLua for Wrapping<u64> {
    from_lua_by_slot!(Shape::Integer);

    #[inline]
    fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
        exact_integer(lua, at, "a 64-bit integer").map(|bits| Self(bits.cast_unsigned()))
    }

    const __READS_REGISTERS: bool = true;

    #[inline]
    fn __from_register(value: Register<'_>) -> Option<Self> {
        i64::__from_register(value).map(|bits| Self(bits.cast_unsigned()))
    }
}

/// Bit for bit, so a value above `i64::MAX` is a negative Lua integer.
impl IntoLua for Wrapping<u64> {
    into_lua_by_push!(Shape::Integer);
    to_register_by!(|it, registers| registers.integer(it.0.cast_signed()));

    #[inline]
    fn __push(self, lua: &mut Lua, _: Private) -> Result<()> {
        lua.push_integer(self.0.cast_signed())
    }
}

/// A number of seconds, rounded to the nearest nanosecond.
impl FromLua for Duration {
    from_lua_by_slot!(Shape::Number);

    fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
        let refuse = |why| Error::conversion(format!("a duration cannot be {why}"));
        match (lua.integer_at(at), lua.float_at(at)) {
            (Some(seconds @ 0..), _) => Ok(Self::from_secs(seconds.cast_unsigned())),
            (Some(seconds), _) => Err(refuse(format!("negative, got {seconds}"))),
            (_, Some(seconds)) if seconds.is_nan() => Err(refuse("NaN".into())),
            (_, Some(seconds)) if seconds < 0.0 => {
                Err(refuse(format!("negative, got {seconds:?}")))
            }
            (_, Some(seconds)) => Self::try_from_secs_f64(seconds).map_err(|_| {
                Error::conversion(format!("{seconds:?} seconds is too large for a duration"))
            }),
            (None, None) => Err(lua.mismatch("a number of seconds", at)),
        }
    }

    const __READS_REGISTERS: bool = true;

    #[inline]
    fn __from_register(value: Register<'_>) -> Option<Self> {
        match u64::__from_register(value) {
            Some(seconds) => Some(Self::from_secs(seconds)),
            None => Self::try_from_secs_f64(value.lua().float_at(value.at())?).ok(),
        }
    }
}

/// A float, in seconds.
impl IntoLua for Duration {
    into_lua_by_push!(Shape::Number);
    to_register_by!(|it, registers| registers.float(it.as_secs_f64()));

    #[inline]
    fn __push(self, lua: &mut Lua, _: Private) -> Result<()> {
        lua.push_float(self.as_secs_f64())
    }
}
