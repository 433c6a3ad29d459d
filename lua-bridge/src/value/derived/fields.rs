//! Named fields, of a struct or a variant, as a plain table.

use crate::error::Result;
use crate::value::collections::with_table;
use crate::value::convert::{Push, Reader, Writer};
use crate::value::element::{FromElement, IntoElement};
use crate::value::key::Key;
use crate::value::nesting::{count_copy, nested};
use crate::value::null::read_optional;
use crate::vm::{Lua, StackIndex};

/// The table that fields are being read from or written to.
pub struct Fields<'a> {
    lua: &'a mut Lua,
    table: StackIndex,
}

/// A struct that `#[derive(FromLua)]` reads from a table.
pub trait FromFields: Sized {
    const __EXPECTED: &str;
    fn __from_fields(fields: Fields) -> Result<Self>;
}

/// A struct that `#[derive(IntoLua)]` writes to a table.
pub trait IntoFields {
    const __COUNT: usize;
    fn __into_fields(self, fields: Fields) -> Result<()>;
}

impl<T: FromFields> Reader<T> {
    pub const TABLE: Self =
        Self { read: |lua, at| read_fields(lua, at, T::__EXPECTED, T::__from_fields), peek: None };
}

impl<T: IntoFields> Writer<T> {
    pub const TABLE: Self = Self::pushing(|value, lua| {
        push_fields(lua, T::__COUNT, |fields| value.__into_fields(fields))
    });
}

pub(super) fn read_fields<T>(
    lua: &mut Lua,
    at: StackIndex,
    expected: &str,
    read: impl FnOnce(Fields) -> Result<T>,
) -> Result<T> {
    with_table(lua, at, expected, |lua, table| {
        count_copy(lua, size_of::<T>())?;
        read(Fields { lua, table })
    })
}

/// Stack: pushes the table that `write` fills.
pub(super) fn push_fields(
    lua: &mut Lua,
    count: usize,
    write: impl FnOnce(Fields) -> Result<()>,
) -> Result<()> {
    let table = lua.push_table(0, count)?;
    nested(lua, |lua| write(Fields { lua, table }))?;
    // `write` may have gone on after a `set` that failed and left its key behind.
    lua.pop_from(table.plus(1));
    Ok(())
}

impl Fields<'_> {
    pub fn get<T: FromElement>(&mut self, key: &Key) -> Result<T> {
        self.read(key, T::read_element)
    }

    pub fn get_or<T: FromElement>(&mut self, key: &Key, default: impl FnOnce() -> T) -> Result<T> {
        Ok(self
            .read(key, |lua, at| read_optional(lua, at, T::read_element))?
            .unwrap_or_else(default))
    }

    fn read<T>(
        &mut self,
        key: &Key,
        read: impl FnOnce(&mut Lua, StackIndex) -> Result<T>,
    ) -> Result<T> {
        let mut lua = self.lua.guard();
        key.push_onto(&mut lua)?;
        lua.raw_get_top(self.table)?;
        let value = lua.top();
        read(&mut lua, value).map_err(|error| error.in_field(key.as_str()))
    }

    pub fn set<T: IntoElement>(&mut self, key: &Key, value: T) -> Result<()> {
        key.push_onto(self.lua)?;
        value.push_element(self.lua).map_err(|error| error.in_field(key.as_str()))?;
        self.lua.raw_set(self.table)
    }
}
