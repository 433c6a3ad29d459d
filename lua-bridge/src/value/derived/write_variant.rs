//! Writes an enum with data: pushes the variant's content, and puts its name where it belongs.

use super::fields::{Fields, push_fields};
use super::tagging::{OrNull, Tagging, push_copy_without};
use crate::error::{Error, Result};
use crate::value::convert::{Push, Writer};
use crate::value::element::IntoElement;
use crate::value::nesting::nested;
use crate::vm::{Lua, LuaType, StackIndex};

/// An enum that `#[derive(IntoLua)]` writes.
pub trait IntoVariant {
    const __TAGGING: Tagging;
    fn __into_variant(self, output: VariantOutput) -> Result<()>;
}

impl<T: IntoVariant> Writer<T> {
    pub const VARIANT: Self = Self::pushing(|value, lua| {
        let slot = lua.next_slot();
        nested(lua, |lua| value.__into_variant(VariantOutput { lua, tagging: T::__TAGGING }))?;
        let is_one = lua.next_slot() == slot.plus(1);
        is_one.then_some(()).ok_or_else(|| Error::usage("a conversion must push exactly one value"))
    });
}

/// Pushes one variant.
pub struct VariantOutput<'a> {
    lua: &'a mut Lua,
    tagging: Tagging,
}

impl VariantOutput<'_> {
    pub fn unit(self, name: &str) -> Result<()> {
        match self.tagging {
            Tagging::External => name.push_onto(self.lua),
            Tagging::Internal { tag } | Tagging::Adjacent { tag, .. } => {
                let table = self.lua.push_table(0, 1)?;
                set_tag(self.lua, table, tag, name)
            }
            Tagging::Untagged => self.lua.push_nil(),
        }
    }

    pub fn value<T: IntoElement>(self, name: &str, value: T) -> Result<()> {
        let tagging = self.tagging;
        self.with_content(name, |lua| match tagging {
            Tagging::External => OrNull(value).push_element(lua),
            Tagging::Internal { tag } => {
                value.push_alone(lua)?;
                copy_for_tag(lua, tag)
                    .map_err(|error| error.context(format_args!("variant {name}")))
            }
            Tagging::Adjacent { .. } => value.push_element(lua),
            Tagging::Untagged => value.push_alone(lua),
        })
    }

    pub fn fields(
        self,
        name: &str,
        count: usize,
        write: impl FnOnce(Fields) -> Result<()>,
    ) -> Result<()> {
        let count = count + usize::from(matches!(self.tagging, Tagging::Internal { .. }));
        self.with_content(name, |lua| push_fields(lua, count, write))
    }

    /// With an internal tag, `push` pushes a new table.
    fn with_content(self, name: &str, push: impl FnOnce(&mut Lua) -> Result<()>) -> Result<()> {
        let Self { lua, tagging } = self;
        let table = lua.next_slot();
        let key = match tagging {
            Tagging::Untagged => return push(lua),
            Tagging::Internal { tag } => {
                return push(lua).and_then(|()| set_tag(lua, table, tag, name));
            }
            Tagging::External => lua.push_table(0, 1).map(|_| name)?,
            Tagging::Adjacent { tag, content } => {
                lua.push_table(0, 2)?;
                set_tag(lua, table, tag, name)?;
                content
            }
        };
        push(lua).map_err(|error| error.in_field(key))?;
        lua.raw_set_field(table, key)
    }
}

fn set_tag(lua: &mut Lua, table: StackIndex, tag: &str, name: &str) -> Result<()> {
    name.push_onto(lua)?;
    lua.raw_set_field(table, tag)
}

/// Replaces the table on top by a copy that can take the tag. Scripts may hold the original.
fn copy_for_tag(lua: &mut Lua, tag: &str) -> Result<()> {
    let content = lua.top();
    let expected = || format!("a plain table to put '{tag}' in");
    if lua.type_at(content) != LuaType::Table {
        return Err(lua.mismatch(expected(), content));
    }
    if lua.push_metatable(content)? {
        return Err(Error::expected(expected(), "a table with a metatable"));
    }
    if !lua.raw_get_field(content, tag)?.is_nil() {
        return Err(Error::expected(expected(), "a table that has that key already"));
    }
    push_copy_without(lua, content, tag)?;
    lua.keep_top_at(content);
    Ok(())
}
