//! Reads an enum with data: finds the variant, and hands its content to the derive's code.

use std::any::TypeId;

use super::fields::{Fields, read_fields};
use super::tagging::{OrNull, Tagging, Variants};
use super::untagged::{push_without_tag, read_untagged};
use crate::error::{Error, ErrorKind, Result};
use crate::value::convert::Reader;
use crate::value::element::FromElement;
use crate::value::nesting::{count_copy, nested};
use crate::value::null::is_nothing_at;
use crate::vm::{Lua, LuaType, StackIndex};

/// An enum that `#[derive(FromLua)]` reads.
pub trait FromVariant: Sized + 'static {
    const __VARIANTS: Variants;
    /// `index` counts in `__VARIANTS.names`.
    fn __from_variant(index: usize, content: VariantContent) -> Result<Self>;
}

impl<T: FromVariant> Reader<T> {
    pub const VARIANT: Self =
        Self { read: |lua, at| nested(&mut lua.guard(), |lua| read_enum(lua, at)), peek: None };
}

/// Leaves values on the stack.
fn read_enum<T: FromVariant>(lua: &mut Lua, at: StackIndex) -> Result<T> {
    let variants = &T::__VARIANTS;
    let tagging = variants.tagging;
    let read =
        |lua: &mut Lua, index, at| T::__from_variant(index, VariantContent { lua, at, tagging });
    count_copy(lua, size_of::<T>())?;
    match tagging {
        Tagging::External => {
            let name = variants.push_name_and_content(lua, at)?;
            let index = variants.find(lua, name)?;
            read(lua, index, name.plus(1)).map_err(|error| error.in_field(variants.names[index]))
        }
        Tagging::Internal { tag } => {
            let index = variants.find_by_tag(lua, at, tag)?;
            read(lua, index, at)
        }
        Tagging::Adjacent { tag, content } => {
            let index = variants.find_by_tag(lua, at, tag)?;
            lua.raw_get_field(at, content)?;
            let at = lua.top();
            read(lua, index, at).map_err(|error| error.in_field(content))
        }
        Tagging::Untagged => {
            read_untagged(lua, at, TypeId::of::<T>(), variants, |lua, index| read(lua, index, at))
        }
    }
}

/// Takes `"Name"` or `{ Name = content }` apart, and gives the name's slot. `wanted` names the
/// variants, for errors.
///
/// Stack: pushes the name, and the content or nil.
pub(crate) fn split_variant(
    lua: &mut Lua,
    at: StackIndex,
    wanted: impl Fn() -> String,
) -> Result<StackIndex> {
    let (name, expected) = (lua.next_slot(), || spelled(wanted()));
    match lua.type_at(at) {
        LuaType::String => lua.push_copy(at).and_then(|()| lua.push_nil())?,
        LuaType::Table => {
            lua.push_nil()?;
            if !lua.next_pair(at)? {
                return Err(Error::expected(expected(), "an empty table"));
            }
            lua.push_copy(name)?;
            if lua.next_pair(at)? {
                return Err(Error::expected(expected(), "a table with several keys"));
            }
        }
        _ => return Err(lua.mismatch(expected(), at)),
    }
    Ok(name)
}

fn spelled(wanted: String) -> String {
    format!("{wanted}, as \"Name\" or {{ Name = value }}")
}

impl Variants {
    /// Like [`split_variant`], and refuses a name that is no string.
    fn push_name_and_content(&self, lua: &mut Lua, at: StackIndex) -> Result<StackIndex> {
        let name = split_variant(lua, at, || self.any_variant())?;
        if lua.type_at(name) != LuaType::String {
            return Err(Error::expected(
                spelled(self.any_variant()),
                "a table whose key is no string",
            ));
        }
        Ok(name)
    }

    /// The index of the variant that a table names under `tag`.
    ///
    /// Stack: pushes 1.
    fn find_by_tag(&self, lua: &mut Lua, at: StackIndex, tag: &str) -> Result<usize> {
        if lua.type_at(at) != LuaType::Table {
            return Err(
                lua.mismatch(format_args!("a table whose '{tag}' is {}", self.any_variant()), at)
            );
        }
        lua.raw_get_field(at, tag)?;
        let name = lua.top();
        self.find(lua, name).map_err(|error| error.in_field(tag))
    }

    /// The index of the variant whose name is in a slot.
    fn find(&self, lua: &mut Lua, at: StackIndex) -> Result<usize> {
        let Some(name) = lua.bytes_at(at) else { return Err(lua.mismatch(self.any_variant(), at)) };
        self.names.iter().position(|it| it.as_bytes() == name).ok_or_else(|| self.unknown(name))
    }

    #[cold]
    fn unknown(&self, name: &[u8]) -> Error {
        let shown = String::from_utf8_lossy(&name[..name.len().min(80)]);
        let cut = if name.len() > 80 { "..." } else { "" };
        let message = format!("unknown variant '{shown}{cut}'; expected {}", self.any_variant());
        Error::new(ErrorKind::Unknown, message)
    }

    #[cold]
    fn any_variant(&self) -> String {
        format!("a variant of {} ({})", self.owner, self.names.join(", "))
    }
}

/// The slot that holds a variant's content. With an internal tag, that is the tagged table itself.
pub struct VariantContent<'a> {
    lua: &'a mut Lua,
    at: StackIndex,
    tagging: Tagging,
}

impl VariantContent<'_> {
    pub fn unit(self) -> Result<()> {
        match self.tagging {
            Tagging::Internal { .. } => Ok(()),
            _ if is_nothing_at(self.lua, self.at) => Ok(()),
            _ => Err(self.lua.mismatch("nil or null", self.at)),
        }
    }

    pub fn value<T: FromElement>(self) -> Result<T> {
        match self.tagging {
            // A map would take the tag for one of its entries.
            Tagging::Internal { tag } => {
                let rest = push_without_tag(self.lua, self.at, tag)?;
                T::read_element(self.lua, rest)
            }
            Tagging::Adjacent { .. } => T::read_element(self.lua, self.at),
            _ => OrNull::read_element(self.lua, self.at).map(|OrNull(value)| value),
        }
    }

    pub fn fields<T>(self, expected: &str, read: impl FnOnce(Fields) -> Result<T>) -> Result<T> {
        read_fields(self.lua, self.at, expected, read)
    }
}
