//! Tells arrays from maps, for types that take whichever they are given.
//!
//! An empty table could be either, and so could one with the keys 1 to n, so a weak table remembers
//! which were made as what. A metatable would do too, but scripts could reach and change it, or
//! else could not set their own.

use crate::error::Result;
use crate::vm::{Lua, StackIndex};

/// The slot of the weak table. It maps a table to `true` for an array, or `false` for a map.
#[derive(Clone, Copy)]
pub(super) struct Marks(StackIndex);

impl Marks {
    /// Stack: pushes that table.
    pub fn push(lua: &mut Lua) -> Result<Self> {
        let holder = lua.push_registry_table(c"lua-bridge.serde")?;
        if lua.raw_get_index(holder, 1)?.is_nil() {
            let set = lua.push_weak_table(true)?;
            lua.push_copy(set)?;
            lua.raw_set_index(holder, 1)?;
        }
        lua.keep_top_at(holder);
        Ok(Self(holder))
    }

    pub fn add(self, lua: &mut Lua, table: StackIndex, is_array: bool) -> Result<()> {
        lua.push_copy(table)?;
        lua.push_boolean(is_array)?;
        lua.raw_set(self.0)
    }
}

/// Whether to read a table as an array. Its keys must all be positive integers. Then its mark
/// decides; with no mark, it must have the keys 1 to n, and at least one.
pub(super) fn is_array(lua: &mut Lua, table: StackIndex) -> Result<bool> {
    let mut lua = lua.guard();
    let (key, mut count, mut last) = (lua.next_slot(), 0, 0);
    lua.push_nil()?;
    while lua.next_pair(table)? {
        let Some(index @ 1..) = lua.integer_at(key) else { return Ok(false) };
        (count, last) = (count + 1, last.max(index));
        lua.pop(1);
    }
    let marks = Marks::push(&mut lua)?;
    lua.raw_get(marks.0, table)?;
    Ok(lua.boolean_at(lua.top()).unwrap_or(count > 0 && count == last))
}
