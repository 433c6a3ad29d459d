//! The ways to spell an enum with data, which are serde's, and what reading and writing share.

use crate::error::Result;
use crate::value::element::{FromElement, IntoElement, read_nothing};
use crate::value::null::is_null_at;
use crate::value::shape::Shape;
use crate::vm::{Lua, StackIndex};

/// Where the name of the variant goes.
#[derive(Clone, Copy, Debug)]
pub enum Tagging {
    /// `"Halt"`, or `{ Move = { x = 1 } }`.
    External,
    /// `{ tag = "Move", x = 1 }`.
    Internal { tag: &'static str },
    /// `{ tag = "Move", content = { x = 1 } }`.
    Adjacent { tag: &'static str, content: &'static str },
    /// `{ x = 1 }`.
    Untagged,
}

/// What reading needs to know of an enum.
pub struct Variants {
    pub owner: &'static str,
    pub tagging: Tagging,
    pub names: &'static [&'static str],
    /// The index of the first variant that has no fields.
    pub unit: Option<usize>,
}

/// An unnamed field. It is null in place of nil, which would take it out of its table.
pub struct OrNull<T>(pub T);

impl<T: FromElement> FromElement for OrNull<T> {
    fn accepted() -> Shape {
        T::accepted()
    }

    fn read_element(lua: &mut Lua, at: StackIndex) -> Result<Self> {
        if is_null_at(lua, at)
            && let Some(nothing) = read_nothing(lua)?
        {
            return Ok(Self(nothing));
        }
        T::read_element(lua, at).map(Self)
    }
}

impl<T: IntoElement> IntoElement for OrNull<T> {
    const NEEDS_NULL: bool = true;

    fn produced() -> Shape {
        T::produced()
    }

    fn push_alone(self, lua: &mut Lua) -> Result<()> {
        self.0.push_alone(lua)
    }
}

/// Stack: pushes a table with the entries of `table`, but for that of the key `tag`.
pub(super) fn push_copy_without(lua: &mut Lua, table: StackIndex, tag: &str) -> Result<StackIndex> {
    let copy = lua.push_table(0, 0)?;
    lua.each_pair(table, |lua, key, value| {
        if lua.bytes_at(key) == Some(tag.as_bytes()) {
            return Ok(());
        }
        lua.push_copy(key)?;
        lua.push_copy(value)?;
        lua.raw_set(copy)
    })?;
    Ok(copy)
}
