//! Structs as plain tables: what `#[derive(FromLua)]` and `#[derive(IntoLua)]` call.

#![allow(missing_docs, reason = "only the macros' output uses these")]

use std::any::TypeId;

use super::collections::with_table;
use super::convert::{FromLua, IntoLua, count_copy, nested, push_checked};
use super::key::Key;
use super::shape::Shape;
use crate::error::Result;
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

impl Fields<'_> {
    /// Makes a struct of the table in a slot.
    pub fn read<T>(
        lua: &mut Lua,
        at: StackIndex,
        expected: &str,
        make: impl FnOnce(Fields) -> Result<T>,
    ) -> Result<T> {
        with_table(lua, at, expected, |lua, table| {
            count_copy(lua, size_of::<T>())?;
            make(Fields { lua, table })
        })
    }

    /// Pushes a table with room for `count` fields, and has it filled.
    pub fn write(
        lua: &mut Lua,
        count: usize,
        fill: impl FnOnce(Fields) -> Result<()>,
    ) -> Result<()> {
        let table = lua.push_table(0, count)?;
        nested(lua, |lua| fill(Fields { lua, table }))
    }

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
        push_checked(self.lua, value).map_err(|error| error.in_field(key.as_str()))?;
        self.lua.raw_set(self.table)
    }
}
