//! What a table can hold: any type that converts, and also tuples, which are arrays there.
//!
//! A tuple cannot be `FromLua` or `IntoLua`, because as an argument or a result it is several
//! values. No other crate can name the traits here, so none can implement them.

use super::collections::{array_len, with_table, wrong_length};
use super::convert::{FromLua, IntoLua, Push};
use super::multi::for_each_arity;
use super::nesting::nested;
use super::null::{nil_to_null, read_optional};
use super::shape::Shape;
use crate::error::Result;
use crate::vm::{Lua, Register, StackIndex};

/// A [`FromLua`] type, or a tuple of such.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be read from a table",
    note = "derive `FromLua`, `Struct` or `Enum`, take a class as `Obj<T>`, or implement `FromLua`",
    note = "here, another crate's struct goes in `Foreign<..>`, even if it is described"
)]
pub trait FromElement: Sized {
    /// Whether `peek_element` ever succeeds.
    const PEEKS: bool = false;
    /// Like `FromLua::__ROUNDS`.
    const ROUNDS: bool = false;

    fn accepted() -> Shape;

    /// Like `FromLua::from_slot`.
    fn read_element(lua: &mut Lua, at: StackIndex) -> Result<Self>;

    /// Like `FromLua::__from_register`.
    fn peek_element(_: Register<'_>) -> Option<Self> {
        None
    }
}

/// An [`IntoLua`] type, or a tuple of such.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be written to a table",
    note = "derive `IntoLua`, `Struct`, `Class` or `Enum`, or implement `IntoLua`",
    note = "here, another crate's struct goes in `Foreign(..)`, even if it is described"
)]
pub trait IntoElement: Sized {
    /// Like `IntoLua::__NEEDS_NULL`.
    const NEEDS_NULL: bool = false;

    fn produced() -> Shape;

    /// Pushes the value as it is outside any table.
    fn push_alone(self, lua: &mut Lua) -> Result<()>;

    /// Pushes the value as a table should hold it.
    #[cfg_attr(optimized, inline(always))]
    fn push_element(self, lua: &mut Lua) -> Result<()> {
        self.push_alone(lua)?;
        if Self::NEEDS_NULL { nil_to_null(lua) } else { Ok(()) }
    }

    /// Like `IntoLua::is_gone`.
    fn is_dead_handle(&self, _: &Lua) -> bool {
        false
    }
}

impl<T: FromLua> FromElement for T {
    const PEEKS: bool = T::__READS_REGISTERS;
    const ROUNDS: bool = T::__ROUNDS;

    fn accepted() -> Shape {
        T::accepts()
    }

    #[cfg_attr(optimized, inline(always))]
    fn read_element(lua: &mut Lua, at: StackIndex) -> Result<Self> {
        T::from_slot(lua, at)
    }

    #[cfg_attr(optimized, inline(always))]
    fn peek_element(value: Register<'_>) -> Option<Self> {
        T::__from_register(value)
    }
}

impl<T: IntoLua> IntoElement for T {
    const NEEDS_NULL: bool = T::__NEEDS_NULL;

    fn produced() -> Shape {
        T::produces()
    }

    #[cfg_attr(optimized, inline(always))]
    fn push_alone(self, lua: &mut Lua) -> Result<()> {
        self.push_onto(lua)
    }

    fn is_dead_handle(&self, lua: &Lua) -> bool {
        self.is_gone(lua)
    }
}

/// The value that a type has for "nothing", if it has one, as an `Option` does. A `bool` takes nil
/// as false, but false is never written as nothing, so it has none.
#[cold]
pub(super) fn read_nothing<T: FromElement>(lua: &mut Lua) -> Result<Option<T>> {
    if T::accepted() == Shape::Boolean {
        return Ok(None);
    }
    let mut lua = lua.guard();
    lua.push_nil()?;
    let nil = lua.top();
    match T::read_element(&mut lua, nil) {
        Err(error) if error.is_refusal() => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Reads the parts of a tuple from an array, in order.
struct Parts<'a> {
    lua: &'a mut Lua,
    table: StackIndex,
    /// How many parts the tuple has.
    wanted: usize,
    /// How many elements the array has.
    len: usize,
    done: usize,
}

impl Parts<'_> {
    fn read<R>(
        lua: &mut Lua,
        at: StackIndex,
        wanted: usize,
        build: impl FnOnce(Parts) -> Result<R>,
    ) -> Result<R> {
        with_table(lua, at, "array", |lua, table| match array_len(lua, table)? as usize {
            len if len > wanted => Err(wrong_length(wanted, len)),
            len => build(Parts { lua, table, wanted, len, done: 0 }),
        })
    }

    fn next<T: FromElement>(&mut self) -> Result<T> {
        self.done += 1;
        if self.done > self.len {
            // A `None` at the end is nil, which makes the array shorter.
            return read_nothing(self.lua)?.ok_or_else(|| wrong_length(self.wanted, self.len));
        }
        let mut lua = self.lua.guard();
        lua.raw_get_index(self.table, self.done as i64)?;
        let at = lua.top();
        T::read_element(&mut lua, at).map_err(|error| error.in_element(self.done))
    }
}

fn set_part(lua: &mut Lua, table: StackIndex, index: i64, part: impl IntoElement) -> Result<()> {
    part.push_element(lua).map_err(|error| error.in_element(index))?;
    lua.raw_set_index(table, index)
}

macro_rules! tuple {
    () => {};
    ($(($part:ident $marker:ident))+) => {
        tuple!(@ ($($part,)+), [$(stringify!($part)),+].len(), $($part)+);
    };
    (@ $tuple:ty, $len:expr, $($part:ident)+) => {
        impl<$($part: FromElement),+> FromElement for $tuple {
            fn accepted() -> Shape {
                Shape::Tuple(vec![$($part::accepted()),+])
            }

            fn read_element(lua: &mut Lua, at: StackIndex) -> Result<Self> {
                Parts::read(lua, at, $len, |mut parts| Ok(($(parts.next::<$part>()?,)+)))
            }
        }

        #[allow(non_snake_case, reason = "types name their values")]
        impl<$($part: IntoElement),+> IntoElement for $tuple {
            fn produced() -> Shape {
                Shape::Tuple(vec![$($part::produced()),+])
            }

            fn push_alone(self, lua: &mut Lua) -> Result<()> {
                let (($($part,)+), table, mut index) = (self, lua.push_table($len, 0)?, 0);
                nested(lua, |lua| {
                    $(
                        index += 1;
                        set_part(lua, table, index, $part)?;
                    )+
                    Ok(())
                })
            }
        }

        // These two are elements only. As a result, `Some((a, b))` would look like two values.
        impl<$($part: FromElement),+> FromElement for Option<$tuple> {
            fn accepted() -> Shape {
                Shape::Optional(<$tuple>::accepted().into())
            }

            fn read_element(lua: &mut Lua, at: StackIndex) -> Result<Self> {
                read_optional(lua, at, <$tuple>::read_element)
            }
        }

        impl<$($part: IntoElement),+> IntoElement for Option<$tuple> {
            fn produced() -> Shape {
                Shape::Optional(<$tuple>::produced().into())
            }

            fn push_alone(self, lua: &mut Lua) -> Result<()> {
                match self {
                    Some(tuple) => tuple.push_alone(lua),
                    None => lua.push_nil(),
                }
            }
        }

        impl<$($part: FromElement),+> FromElement for Box<$tuple> {
            fn accepted() -> Shape {
                <$tuple>::accepted()
            }

            fn read_element(lua: &mut Lua, at: StackIndex) -> Result<Self> {
                <$tuple>::read_element(lua, at).map(Box::new)
            }
        }

        impl<$($part: IntoElement),+> IntoElement for Box<$tuple> {
            fn produced() -> Shape {
                <$tuple>::produced()
            }

            fn push_alone(self, lua: &mut Lua) -> Result<()> {
                (*self).push_alone(lua)
            }
        }
    };
}

for_each_arity!(tuple);
