//! Makes modules, and loads them by name.

use super::state::{module_number, modules};
use crate::error::{Error, Result};
use crate::object::INDEX;
use crate::script::loading::package::push_loaded;
use crate::script::loading::require::push_required;
use crate::value::{Table, Value};
use crate::vm::{Lua, LuaType, StackIndex};

/// `Bridge.Class`: makes a module, with a parent that is given by name or as a table.
pub(crate) fn create_module(lua: &mut Lua, parent: Value) -> Result<Table> {
    let parent = match parent {
        Value::Nil => return lua.create_table(),
        Value::String(name) => {
            let name = name.to_str(lua)?.to_owned();
            load_parent(lua, &name)?
        }
        Value::Table(table) => table,
        other => {
            return Err(Error::expected("the name of a module", other.type_name()).in_argument(1));
        }
    };
    let module = lua.create_map([("Super", &parent)])?;
    let metatable = lua.create_map([(&INDEX, &parent)])?;
    module.set_metatable(lua, Some(&metatable)).map(|()| module)
}

/// Loads the parent that `Bridge.Class` names. Refuses one whose own loading has led here.
fn load_parent(lua: &mut Lua, name: &str) -> Result<Table> {
    let mut lua = lua.guard();
    if !push_loaded(&mut lua, name)? {
        let parents = &modules(&lua).borrow().parents;
        if let Some(first) = parents.iter().position(|parent| parent == name) {
            let chain = parents[first..].join(" > ");
            return Err(Error::usage(format!(
                "a module derives from itself ({chain} > {name}); Class takes the parent's name"
            )));
        }
    }
    modules(&lua).borrow_mut().parents.push(name.into());
    lua.finally(
        |lua| push_module_named(lua, name),
        |lua| _ = modules(lua).borrow_mut().parents.pop(),
    )?;
    lua.pop_handle().map(Table)
}

/// Requires a module, and returns its number.
pub(crate) fn load_module(lua: &mut Lua, name: &str) -> Result<u32> {
    let mut lua = lua.guard();
    let table = push_module_named(&mut lua, name)?;
    module_number(&mut lua, table, name)
}

/// Requires a module, and pushes its table.
fn push_module_named(lua: &mut Lua, name: &str) -> Result<StackIndex> {
    let slot = push_required(lua, name)?;
    let error = match lua.type_at(slot) {
        LuaType::Table => return Ok(slot),
        // What `require` makes of no result.
        _ if lua.boolean_at(slot) == Some(true) => {
            Error::expected("it to return a table", "nothing (is `return M` missing?)")
        }
        _ => lua.mismatch("it to return a table", slot),
    };
    Err(error.context(format_args!("module '{name}'")))
}
