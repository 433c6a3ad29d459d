//! `Bridge.Task`, and a task as scripts see it.

use std::ptr;

use super::Task;
use super::task::Owner;
use crate::error::Result;
use crate::object::{Obj, SELF};
use crate::value::{FromLua, IntoLua, Shape, Table, from_lua_by_slot, into_lua_by_push};
use crate::vm::{Callable, KindId, Lua, LuaType, StackIndex};

/// Adds `Task` to the `Bridge` table.
pub(crate) fn install_tasks(lua: &mut Lua, bridge: &Table) -> Result<()> {
    let mut lua = lua.guard();
    lua.push_callable(Callable::on_stack(start).named("Bridge.Task"))?;
    lua.raw_set_field(bridge.0.at(), "Task")
}

/// `Bridge.Task([owner,] fn, ...)`.
fn start(lua: &mut Lua) -> Result<usize> {
    let owner = match lua.type_at(SELF) {
        LuaType::Function => Owner::Nobody,
        _ if lua.object_at(SELF)?.is_some() => {
            Owner::Object(<Obj>::from_slot(lua, SELF).map_err(|error| error.in_argument(1))?)
        }
        LuaType::Table => Owner::Table(SELF),
        _ => return Err(lua.mismatch("a function, or an object or table", SELF).in_argument(1)),
    };
    let function = if matches!(owner, Owner::Nobody) { SELF } else { SELF.plus(1) };
    if lua.type_at(function) != LuaType::Function {
        return Err(lua.mismatch("function", function).in_argument(function.get()));
    }
    lua.check_value_count()?;
    lua.launch(owner, function, None)?.push_onto(lua).map(|()| 1)
}

fn receiver(lua: &mut Lua) -> Result<Task> {
    Task::from_slot(lua, SELF).map_err(|error| error.in_argument(1))
}

impl Lua {
    fn task_kind(&mut self) -> Result<KindId> {
        if let Some(kind) = self.tasks().handle_kind.get() {
            return Ok(kind);
        }
        let cancel = Callable::on_stack(|lua| receiver(lua)?.cancel(lua).map(|()| 0));
        let is_done = Callable::on_stack(|lua| receiver(lua)?.is_done().push_onto(lua).map(|()| 1));
        let mut lua = self.guard();
        let methods = lua.push_table(0, 2)?;
        for (name, mut method) in [("Cancel", cancel), ("IsDone", is_done)] {
            method.label.is_method = true;
            lua.push_callable(method.named(format!("Task.{name}")))?;
            lua.raw_set_field(methods, name)?;
        }
        let metatable = lua.push_hidden_metatable("Task")?;
        lua.set_box_finalizer(metatable)?;
        lua.push_copy(methods)?;
        lua.raw_set_field(metatable, "__index")?;
        let kind = lua.register_kind(metatable)?;
        // A finalizer may have got here first.
        let kind = lua.tasks().handle_kind.get().unwrap_or(kind);
        lua.tasks().handle_kind.set(Some(kind));
        Ok(kind)
    }
}

impl IntoLua for Task {
    into_lua_by_push!();

    fn produces() -> Shape {
        Shape::Any
    }

    fn push_onto(self, lua: &mut Lua) -> Result<()> {
        self.check(lua)?;
        let (kind, bytes) = (lua.task_kind()?, size_of_val(&*self.0));
        lua.push_box(kind, 0, (self.0, ptr::null_mut()), bytes).map(drop)
    }
}

impl FromLua for Task {
    from_lua_by_slot!();

    fn accepts() -> Shape {
        Shape::Any
    }

    fn from_slot(lua: &mut Lua, at: StackIndex) -> Result<Self> {
        let kind = lua.tasks().handle_kind.get();
        let Some(block) = lua.block_at(at).filter(|block| Some(block.kind()) == kind) else {
            return Err(lua.mismatch("Task", at));
        };
        let progress = lua.box_owner(block).and_then(|owner| owner.downcast().ok());
        progress.map(Self).ok_or_else(|| crate::Error::released("task"))
    }
}
