//! Numbers and booleans. A conversion is exact, or it fails.

#![allow(unsafe_code)]
#![allow(clippy::useless_conversion, clippy::unnecessary_fallible_conversions, reason = "macros")]

use super::convert::{
    Exit, FromLua, IntoLua, Private, from_lua_by_slot, into_lua_by_push, to_register_by,
};
use super::shape::Shape;
use crate::error::{Error, Result};
use crate::vm::{At, Lua, Register, StackIndex, State, guarded};

/// Implements both conversions. `read` and `push` work on the stack; `peek` and `register` do the
/// same for a leaf call, or decline. `read` may use the type's `NAME`. `push` pushes one value.
macro_rules! scalars {
    (
        $($ty:ident)+: $shape:ident,
        read: |$lua:ident, $at:ident| $read:expr,
        peek: $peek:expr,
        push: |$value:ident| $push:expr,
        register: |$registers:ident| $register:expr,
    ) => {$(
        impl FromLua for $ty {
            from_lua_by_slot!(Shape::$shape);

            #[cfg_attr(optimized, inline(always))]
            fn from_slot($lua: &mut Lua, $at: StackIndex) -> Result<Self> {
                const NAME: &str = stringify!($ty);
                $read
            }

            const __ROUNDS: bool = matches!(stringify!($ty).as_bytes(), b"f32");
            const __READS_REGISTERS: bool = true;

            #[cfg_attr(optimized, inline(always))]
            fn __from_register(value: Register<'_>) -> Option<Self> {
                let ($lua, $at) = (value.lua(), value.at());
                $peek
            }
        }

        impl IntoLua for $ty {
            into_lua_by_push!(Shape::$shape);
            to_register_by!(|$value, $registers| $register);

            #[cfg_attr(optimized, inline(always))]
            fn __push(self, $lua: &mut Lua, _: Private) -> Result<()> {
                let $value = self;
                $push
            }

            #[cfg_attr(optimized, inline(always))]
            unsafe fn finish_call(self, state: State) -> Exit {
                // SAFETY: neither the calling frames nor a scalar have anything to drop. `guarded`
                // returns only if `__push` has succeeded, and so has pushed one value.
                unsafe {
                    guarded(state, |lua| self.__push(lua, Private));
                    Exit::new(1)
                }
            }
        }
    )+};
}

scalars! {
    i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize: Integer,
    read: |lua, at| {
        let integer = exact_integer(lua, at, NAME)?;
        Self::try_from(integer).map_err(|_| out_of_range(integer, NAME))
    },
    peek: lua.integer_at(at)?.try_into().ok(),
    push: |n| lua.push_integer(i64::try_from(n).map_err(|_| out_of_range(n, "a Lua integer"))?),
    register: |registers| registers.integer(i64::try_from(*n).ok()?),
}

/// A float or an integer, as the float type `Self`. It is rounded only once.
macro_rules! number_at {
    ($lua:expr, $at:expr) => {
        match $lua.float_at($at) {
            Some(float) => Some(float as Self),
            None => $lua.integer_at($at).map(|integer| integer as Self),
        }
    };
}

scalars! {
    f32 f64: Number,
    read: |lua, at| number_at!(lua, at).ok_or_else(|| lua.mismatch(NAME, at)),
    peek: number_at!(lua, at),
    push: |float| lua.push_float(float.into()),
    register: |registers| registers.float((*float).into()),
}

scalars! {
    bool: Boolean,
    read: |lua, at| truth_at(lua, at.into()).ok_or_else(|| lua.mismatch(NAME, at)),
    peek: truth_at(lua, at),
    push: |truth| lua.push_boolean(truth),
    register: |registers| registers.boolean(*truth),
}

/// A boolean, or nil as false.
#[cfg_attr(optimized, inline(always))]
fn truth_at(lua: &Lua, at: At) -> Option<bool> {
    lua.boolean_at(at).or_else(|| lua.is_nil_at(at).then_some(false))
}

/// The integer in a slot, wanted as the type called `name`.
#[cfg_attr(optimized, inline(always))]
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

#[cold]
fn out_of_range(value: impl std::fmt::Debug, name: &str) -> Error {
    Error::conversion(format!("{value:?} is out of range for {name}"))
}
