//! The functions of the `Bridge` table. `stubs/bridge.meta.lua` documents them.

use crate::error::{Error, Result};
use crate::object::{
    KEY, Obj, SELF, call_by_name, extend_type, instance_count, is_valid_at, pin_at, pin_count,
    push_plain_copy, unpin_at,
};
use crate::reflect::FunctionDef;
use crate::script::{
    create_module, listener_count, note_extensions, restore_from_script, save_from_script,
    start_from_script,
};
use crate::value::{FromLua, Push, Table, Value};
use crate::vm::{Callable, Lua, forget_error_values, push_callable};

/// Makes that table.
pub(super) fn create(lua: &mut Lua) -> Result<Table> {
    let on_stack = |body: fn(&mut Lua) -> Result<usize>| Callable::on_stack(body);
    let typed = |def: FunctionDef| def.callable(String::new(), false);
    let bind =
        |lua: &mut Lua, object: Obj, module: &str, init: Value| lua.bind(object, module, init);
    let unbind = |lua: &mut Lua, object: Obj| lua.unbind(object).map(drop);
    let functions = [
        ("Class", typed(FunctionDef::new("", create_module))),
        ("Bind", typed(FunctionDef::new("", bind).param_names(["object", "module", "init"]))),
        ("Unbind", typed(FunctionDef::new("", unbind))),
        ("Stats", typed(FunctionDef::new("", stats))),
        ("Call", call_by_name()),
        ("IsValid", on_stack(|lua| is_valid_at(lua, SELF)?.push_onto(lua).map(|()| 1))),
        ("Ref", on_stack(|lua| pin_at(lua, SELF).map(|()| 1).map_err(in_first_argument))),
        ("Unref", on_stack(|lua| unpin_at(lua, SELF).map(|()| 0).map_err(in_first_argument))),
        ("ToTable", on_stack(to_table)),
        ("Extend", on_stack(extend)),
        ("Task", on_stack(start_from_script)),
        ("Reload", on_stack(reload)),
        ("Save", on_stack(save_from_script)),
        ("Restore", on_stack(restore_from_script)),
    ];
    let mut lua = lua.guard();
    let table = lua.push_table(0, functions.len())?;
    for (name, callable) in functions {
        push_callable(&mut lua, callable.named(format!("Bridge.{name}")))?;
        lua.raw_set_field(table, name)?;
    }
    lua.pop_handle().map(Table)
}

fn stats(lua: &mut Lua) -> Result<Table> {
    forget_error_values(lua);
    // Counting listeners and tasks prunes the dead ones, so the refs come last.
    let (listeners, tasks) = (listener_count(lua)?, lua.task_count());
    let (instances, pins, refs) = (instance_count(lua), pin_count(lua), lua.ref_count());
    lua.create_map([
        ("refs", refs),
        ("instances", instances),
        ("listeners", listeners),
        ("tasks", tasks),
        ("pins", pins),
    ])
}

fn to_table(lua: &mut Lua) -> Result<usize> {
    lua.pad_to(SELF)?;
    if push_plain_copy(lua, SELF)? {
        return Ok(1);
    }
    Err(lua.mismatch("a struct or container, or a plain table", SELF).in_argument(1))
}

fn extend(lua: &mut Lua) -> Result<usize> {
    let name = extend_type(lua)?;
    note_extensions(lua, &name, KEY).map(|()| 0)
}

fn reload(lua: &mut Lua) -> Result<usize> {
    let name = String::from_slot(lua, SELF).map_err(in_first_argument)?;
    lua.reload(&name)?.push_as_table(lua).map(|()| 1)
}

fn in_first_argument(error: Error) -> Error {
    error.in_argument(1)
}
