//! Structs as plain tables: what `#[derive(FromLua)]` and `#[derive(IntoLua)]` call.

#![allow(missing_docs, reason = "only the macros' output uses these")]

use std::any::TypeId;

use crate::error::Result;
use crate::value::collections::with_table;
use crate::value::convert::{FromLua, IntoLua, Push, Reader, Writer};
use crate::value::key::Key;
use crate::value::nesting::{count_copy, nested};
use crate::value::shape::Shape;
use crate::vm::{Lua, StackIndex};

/// How a struct converts in one direction, for stubs.
#[derive(Debug)]
pub struct TableShape {
    pub id: fn() -> TypeId,
    pub name: &'static str,
    pub doc: &'static str,
    /// Whether this is what `FromLua` accepts, rather than what `IntoLua` produces.
    pub is_input: bool,
    pub fields: &'static [FieldShape],
}

#[derive(Debug)]
pub struct FieldShape {
    pub name: &'static str,
    pub doc: &'static str,
    pub shape: fn() -> Shape,
    pub has_default: bool,
}

inventory::collect!(TableShape);

/// The table that a struct is being read from or written to.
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
    pub const TABLE: Self = Self {
        read: |lua, at| {
            with_table(lua, at, T::__EXPECTED, |lua, table| {
                count_copy(lua, size_of::<T>())?;
                T::__from_fields(Fields { lua, table })
            })
        },
        peek: None,
    };
}

impl<T: IntoFields> Writer<T> {
    pub const TABLE: Self = Self::pushing(|value, lua| {
        let table = lua.push_table(0, T::__COUNT)?;
        nested(lua, |lua| value.__into_fields(Fields { lua, table }))?;
        // Any crate can implement `IntoFields`, and go on after a `set` that left its key behind.
        lua.pop_from(table.plus(1));
        Ok(())
    });
}

impl Fields<'_> {
    pub fn get<T: FromLua>(&mut self, key: &Key) -> Result<T> {
        let mut lua = self.lua.guard();
        key.push_onto(&mut lua)?;
        lua.raw_get_top(self.table)?;
        let value = lua.top();
        T::from_slot(&mut lua, value).map_err(|error| error.in_field(key.as_str()))
    }

    pub fn get_or<T: FromLua>(&mut self, key: &Key, default: impl FnOnce() -> T) -> Result<T> {
        Ok(self.get::<Option<T>>(key)?.unwrap_or_else(default))
    }

    pub fn set<T: IntoLua>(&mut self, key: &Key, value: T) -> Result<()> {
        key.push_onto(self.lua)?;
        value.push_onto(self.lua).map_err(|error| error.in_field(key.as_str()))?;
        self.lua.raw_set(self.table)
    }
}
