//! `Bridge.ToTable`: deep copies that hold no struct or container of the host.

use super::push::push_as_table;
use crate::error::Result;
use crate::object::objects::convert::object_at;
use crate::value::blame_key;
use crate::vm::{Lua, LuaType, StackIndex};

/// Pushes a plain copy of the struct, container or table in a slot, if that is one.
///
/// Shared tables and cycles are kept. A list of the tables that are still to fill takes the place
/// of recursion, so any depth will do.
pub(crate) fn push_plain_copy(lua: &mut Lua, at: StackIndex) -> Result<bool> {
    if !is_data_table(lua, at)? {
        return push_as_table(lua, at, true);
    }
    let (copies, unfilled) = (lua.push_table(0, 0)?, lua.push_table(1, 0)?);
    let mut work = Work { copies, unfilled, count: 0 };
    work.push_converted(lua, at)?;
    while work.count > 0 {
        let mut lua = lua.guard();
        let (table, copy) = (lua.slot(1), lua.slot(2));
        lua.raw_get_index(unfilled, work.count)?;
        lua.raw_get(copies, table)?;
        work.count -= 1;
        lua.each_pair(table, |lua, key, value| {
            work.push_converted(lua, value).map_err(|error| blame_key(lua, error, key))?;
            lua.raw_put(copy, key, lua.top())
        })?;
    }
    Ok(lua.keep_if(true, copies))
}

struct Work {
    /// From each table that has been met to its copy.
    copies: StackIndex,
    /// The tables whose copies are still empty, from 1 to `count`.
    unfilled: StackIndex,
    count: i64,
}

impl Work {
    /// Pushes what takes the place of a value.
    fn push_converted(&mut self, lua: &mut Lua, value: StackIndex) -> Result<()> {
        if !is_data_table(lua, value)? {
            return if push_as_table(lua, value, true)? { Ok(()) } else { lua.push_copy(value) };
        }
        if lua.raw_get(self.copies, value)?.is_nil() {
            lua.pop(1);
            let copy = lua.push_table(0, 0)?;
            lua.raw_put(self.copies, value, copy)?;
            lua.push_copy(value)?;
            self.count += 1;
            lua.raw_set_index(self.unfilled, self.count)?;
        }
        Ok(())
    }
}

/// Whether a slot holds a table that is no instance, and whose metatable is not protected.
pub(crate) fn is_data_table(lua: &mut Lua, at: StackIndex) -> Result<bool> {
    Ok(lua.type_at(at) == LuaType::Table && !lua.is_protected(at)? && object_at(lua, at)?.is_none())
}
