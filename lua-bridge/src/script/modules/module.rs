//! Modules: making one, finding its functions, and pairing it with a class.

use super::binding::load_parent;
use super::validate::{check_module, module_fingerprint};
use crate::error::{Error, Result};
use crate::object::{INDEX, Meta, create_instance_metatable, push_module_field};
use crate::value::{Key, Push, Table, Value};
use crate::vm::{Lua, Peeked, StackIndex};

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

/// A shortcut to a module's function. `Some(None)` says that it certainly has none.
#[inline(always)]
pub(super) fn peek_module_function<'a>(
    lua: &'a Lua,
    module: u32,
    name: &Key,
) -> Option<Option<Peeked<'a>>> {
    let table = lua.peek_held(&lua.shared().script.modules, module as usize, |it, n| {
        Some(&it.all.get(n)?.0)
    })?;
    lua.peek_field(table.into(), name.peek(lua)?.into())
}

#[inline(always)]
pub(super) fn push_module(lua: &mut Lua, module: u32) -> Result<StackIndex> {
    lua.push_held_in(|lua| &lua.shared().script.modules, |it| Some(&it.all[module as usize].0))?;
    Ok(lua.top())
}

/// Pushes a module's function and returns true, if it or a parent has that name.
pub(super) fn push_module_function(lua: &mut Lua, module: u32, name: &Key) -> Result<bool> {
    let mut has_none = false;
    let pushed = lua.push_peeked(false, |lua| {
        let function = peek_module_function(lua, module, name)?;
        has_none = function.is_none();
        Some([function?])
    });
    if has_none || pushed.is_some() {
        return Ok(!has_none);
    }
    let table = push_module(lua, module)?;
    name.push_onto(lua)?;
    let found = push_module_field(lua, table.into(), table.plus(1))?;
    Ok(lua.keep_if(found, table))
}

/// Pushes the metatable of the instances of a module and a class, once those are checked.
pub(super) fn push_instance_metatable(lua: &mut Lua, module: u32, class: &Meta) -> Result<()> {
    let table = push_module(lua, module)?;
    let name = |lua: &Lua| lua.shared().script.modules.borrow().all[module as usize].1.clone();
    let (pairing, mut fingerprint) = ((module, class.kind), 0);
    // What is recorded must stand for exactly the fields that were checked.
    for fresh in [false, true] {
        fingerprint = (module_fingerprint(lua, table, fresh))
            .map_err(|error| error.context(format_args!("module '{}'", name(lua))))?;
        let is_checked = lua.push_held_in(
            |lua| &lua.shared().script.modules,
            |it| it.pairings.get(&pairing).filter(|it| it.1 == fingerprint).map(|it| &it.0),
        )?;
        if is_checked {
            lua.replace(table);
            return Ok(());
        }
    }
    let known = lua.shared().script.modules.borrow().pairings.get(&pairing).cloned();
    check_module(lua, table, &name(lua), class)?;
    let metatable =
        known.map_or_else(|| create_instance_metatable(lua, table, class), |it| Ok(it.0))?;
    let checked = (metatable.clone(), fingerprint);
    lua.shared().script.modules.borrow_mut().pairings.insert(pairing, checked);
    lua.pop_from(table);
    lua.push_copy(metatable.at())
}
