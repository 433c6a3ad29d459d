//! Tells arrays from maps, for types that take whichever they are given.
//!
//! An empty table could be either, so arrays are remembered in a weak set. A metatable would do
//! too, but scripts could reach and change it, or else could not set their own.

use crate::error::Result;
use crate::vm::{Lua, StackIndex};

/// The slot of the set of tables that are known to be arrays.
#[derive(Clone, Copy)]
pub(super) struct Marks(StackIndex);

impl Marks {
    /// Stack: pushes the set.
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

    pub fn add(self, lua: &mut Lua, table: StackIndex) -> Result<()> {
        lua.push_copy(table)?;
        lua.push_boolean(true)?;
        lua.raw_set(self.0)
    }
}

/// Whether a table's keys are 1 to n. Only a marked one may be empty, or have gaps.
pub(super) fn is_array(lua: &mut Lua, table: StackIndex) -> Result<bool> {
    let mut lua = lua.guard();
    let (key, mut count, mut last) = (lua.next_slot(), 0, 0);
    lua.push_nil()?;
    while lua.next_pair(table)? {
        let Some(index @ 1..) = lua.integer_at(key) else { return Ok(false) };
        (count, last) = (count + 1, last.max(index));
        lua.pop(1);
    }
    if count > 0 && count == last {
        return Ok(true);
    }
    let marks = Marks::push(&mut lua)?;
    Ok(!lua.raw_get(marks.0, table)?.is_nil())
}
