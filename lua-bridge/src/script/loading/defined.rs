//! Remembers the tables and functions that each module had when it finished loading.
//!
//! A save may refer to those by name, since the next process will have them too. It must not do
//! so with a table that a script has put into a module during play.

use std::cell::OnceCell;

use super::package::push_loaded;
use crate::error::Result;
use crate::object::SELF;
use crate::vm::{Lua, LuaType, Ref, StackIndex, push_lazy, read_pairs};

/// A table with weak keys, from each module to a copy of those fields, which has weak values.
#[derive(Default)]
pub(crate) struct Definitions(OnceCell<Ref>);

/// Runs after `require` has loaded a module, which is the argument.
pub(super) fn note_loaded(lua: &mut Lua) -> Result<usize> {
    if lua.type_at(SELF) == LuaType::Table {
        note_fields(lua, SELF, SELF, None)?;
    }
    Ok(0)
}

/// Notes what a reload has defined. `versions` leads from that load's tables to the running ones.
pub(crate) fn note_reloaded(lua: &mut Lua, name: &str, versions: StackIndex) -> Result<()> {
    let lua = &mut *lua.guard();
    let module = lua.next_slot();
    if !push_loaded(lua, name)? || lua.type_at(module) != LuaType::Table {
        return Ok(());
    }
    lua.each_pair(versions, |lua, loaded, running| match lua.raw_equal_at(running, module) {
        true => note_fields(lua, module, loaded, Some(versions)),
        false => Ok(()),
    })
}

fn note_fields(
    lua: &mut Lua,
    module: StackIndex,
    from: StackIndex,
    versions: Option<StackIndex>,
) -> Result<()> {
    let lua = &mut *lua.guard();
    let all =
        push_lazy(lua, |lua| &lua.shared().script.definitions.0, |lua| lua.push_weak_table(true))?;
    let fields = lua.push_weak_table(false)?;
    read_pairs(lua, from, |lua, key, mut value| {
        let kind = lua.type_at(value);
        if let Some(versions) = versions.filter(|_| kind == LuaType::Table)
            && !lua.raw_get(versions, value)?.is_nil()
        {
            value = lua.top();
        }
        let is_name = matches!(lua.type_at(key), LuaType::String | LuaType::Number);
        match kind {
            LuaType::Table | LuaType::Function if is_name => lua.raw_put(fields, key, value),
            _ => Ok(()),
        }
    })?;
    lua.raw_put(all, module, fields)
}

/// Pushes a table of the fields that a module was defined with. One that `require` has not loaded,
/// or that another program's Lua has, stands for itself.
pub(crate) fn push_definitions(lua: &mut Lua, module: StackIndex) -> Result<StackIndex> {
    let slot = lua.next_slot();
    if !lua.push_held(|lua| lua.shared().script.definitions.0.get())?
        || lua.raw_get(slot, module)?.is_nil()
    {
        lua.push_copy(module)?;
    }
    lua.keep_top_at(slot);
    Ok(slot)
}
