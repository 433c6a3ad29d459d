//! The `Bridge` table.

use crate::error::Result;
use crate::object::{Obj, SELF};
use crate::reflect::FunctionDef;
use crate::script::{loading, tasks};
use crate::value::{IntoLua, Table, Value};
use crate::vm::{Callable, Lua, LuaType};

fn stats(lua: &mut Lua) -> Result<Table> {
    lua.forget_error_values();
    // Counting listeners and tasks prunes the dead ones, so the refs come last.
    let (listeners, tasks) = (lua.listener_count()?, lua.task_count());
    let (instances, pins, refs) = (lua.instance_count(), lua.pin_count(), lua.ref_count());
    lua.create_map([
        ("refs", refs),
        ("instances", instances),
        ("listeners", listeners),
        ("tasks", tasks),
        ("pins", pins),
    ])
}

fn to_table(lua: &mut Lua) -> Result<usize> {
    if lua.type_at(SELF) == LuaType::Userdata && lua.push_as_table(SELF, true)? {
        return Ok(1);
    }
    Err(lua.mismatch("a struct or container", SELF).in_argument(1))
}

/// Sets the globals `Bridge` and `Class`.
pub(super) fn install(lua: &mut Lua) -> Result<()> {
    let on_stack = |body: fn(&mut Lua) -> Result<usize>| Callable::on_stack(body);
    let typed = |def: FunctionDef| def.callable(String::new(), false);
    let bind =
        |lua: &mut Lua, object: Obj, module: &str, init: Value| lua.bind(object, module, init);
    let functions = [
        ("Class", typed(FunctionDef::new("", Lua::create_module))),
        ("Bind", typed(FunctionDef::new("", bind).param_names(["object", "module", "init"]))),
        (
            "Unbind",
            typed(FunctionDef::new("", |lua: &mut Lua, object: Obj| lua.unbind(object).map(drop))),
        ),
        ("Stats", typed(FunctionDef::new("", stats))),
        ("Call", crate::object::call_by_name()),
        ("IsValid", on_stack(|lua| lua.is_valid_at(SELF)?.push_onto(lua).map(|()| 1))),
        ("Ref", on_stack(|lua| lua.pin_at(SELF).map(|()| 1).map_err(|error| error.in_argument(1)))),
        (
            "Unref",
            on_stack(|lua| lua.unpin_at(SELF).map(|()| 0).map_err(|error| error.in_argument(1))),
        ),
        ("ToTable", on_stack(to_table)),
    ];
    let mut lua = lua.guard();
    let table = lua.push_table(0, functions.len() + 2)?;
    for (name, callable) in functions {
        lua.push_callable(callable.named(format!("Bridge.{name}")))?;
        lua.raw_set_field(table, name)?;
    }
    let globals = lua.push_globals()?;
    lua.raw_get_field(table, "Class")?;
    lua.raw_set_field(globals, "Class")?;
    let bridge = Table(lua.make_ref(table)?);
    loading::install_loading(&mut lua, &bridge)?;
    tasks::install_tasks(&mut lua, &bridge)?;
    lua.set_global("Bridge", bridge)
}
