//! `Bridge.Task`, and a task as scripts see it.

use super::state::{Task, task_state};
use super::task::launch_task;
use crate::error::{Error, Result};
use crate::object::SELF;
use crate::script::owner::Owner;
use crate::value::{FromLua, IntoLua, Private, Push, Shape, from_lua_by_slot, into_lua_by_push};
use crate::vm::{
    Callable, Lua, LuaType, StackIndex, block_of_kind, box_owner, lazy_kind, push_callable,
    push_owner, set_box_finalizer,
};

/// `Bridge.Task([owner,] fn, ...)`.
pub(crate) fn start_from_script(lua: &mut Lua) -> Result<usize> {
    let owner = match Owner::at(lua, SELF)? {
        None if lua.type_at(SELF) == LuaType::Function => Owner::Nobody,
        None => return Err(lua.mismatch("a function, or an object or table", SELF).in_argument(1)),
        Some(owner) => owner,
    };
    owner.check_alive(lua).map_err(|error| error.in_argument(1))?;
    let function = if matches!(owner, Owner::Nobody) { SELF } else { SELF.plus(1) };
    if lua.type_at(function) != LuaType::Function {
        return Err(lua.mismatch("function", function).in_argument(function.get()));
    }
    lua.check_value_count()?;
    launch_task(lua, owner, function, None)?.push_onto(lua).map(|()| 1)
}

pub(crate) fn is_task_at(lua: &Lua, at: StackIndex) -> bool {
    block_of_kind(lua, at, &task_state(lua).handle_kind).is_some()
}

fn this_task(lua: &mut Lua) -> Result<Task> {
    Task::from_slot(lua, SELF).map_err(|error| error.in_argument(1))
}

fn fill_task_metatable(lua: &mut Lua, metatable: StackIndex) -> Result<()> {
    let cancel = Callable::on_stack(|lua| this_task(lua)?.cancel(lua).map(|()| 0));
    let is_done = Callable::on_stack(|lua| this_task(lua)?.is_done().push_onto(lua).map(|()| 1));
    let methods = lua.push_table(0, 2)?;
    for (name, mut method) in [("Cancel", cancel), ("IsDone", is_done)] {
        method.label.is_method = true;
        push_callable(lua, method.named(format!("Task.{name}")))?;
        lua.raw_set_field(methods, name)?;
    }
    lua.raw_set_field(metatable, "__index")?;
    set_box_finalizer(lua, metatable)
}

impl IntoLua for Task {
    into_lua_by_push!(Shape::Any);

    fn __push(self, lua: &mut Lua, _: Private) -> Result<()> {
        self.0.inbox.check(lua, "task")?;
        let kind = lazy_kind(lua, |lua| &task_state(lua).handle_kind, "Task", fill_task_metatable)?;
        let bytes = size_of_val(&*self.0);
        push_owner(lua, Some(kind), self.0, bytes)
    }
}

impl FromLua for Task {
    from_lua_by_slot!(Shape::Any);

    fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
        let Some(block) = block_of_kind(lua, at, &task_state(lua).handle_kind) else {
            return Err(lua.mismatch("Task", at));
        };
        box_owner(lua, block).map(Self).ok_or_else(|| Error::released("task"))
    }
}
