//! The tasks of an owner that Lua collects: a plain table, or a Lua-owned object.
//!
//! Their coroutines usually refer to the owner, so a registry ref would keep it for ever. Instead
//! the owner keeps a *keeper*, through a table with weak keys, and that keeps the coroutines. When
//! all of them become garbage together, the keeper's finalizer closes the coroutines.

use super::coroutines::close_task;
use super::state::{Task, task_of, task_state};
use crate::error::Result;
use crate::object::SELF;
use crate::vm::{Lua, StackIndex, c_function, push_lazy, report_failure, set_finalizing_metatable};

/// Has the weak owner in a slot keep a coroutine.
pub(super) fn keep_coroutine(lua: &mut Lua, owner: StackIndex, thread: StackIndex) -> Result<()> {
    let mut lua = lua.guard();
    let push_new = |lua: &mut Lua| lua.push_weak_table(true);
    let by_owner = push_lazy(&mut lua, |lua| &task_state(lua).keeper_of_owner, push_new)?;
    let keeper = lua.slot(2);
    if lua.raw_get(by_owner, owner)?.is_nil() {
        lua.push_table(0, 1)?;
        lua.replace(keeper);
        // A finalizer may have given it one during that allocation.
        if lua.raw_get(by_owner, owner)?.is_nil() {
            lua.raw_put(by_owner, owner, keeper)?;
        } else {
            lua.replace(keeper);
        }
    }
    arm_keeper(&mut lua, keeper)?;
    let address = lua.address_at(thread);
    index_keeper(&mut lua, keeper, address)?;
    lua.push_copy(thread)?;
    lua.raw_set_index(keeper, address as i64)
}

/// Gives the tasks of each table that is a key of `heirs` to the table that is its value.
pub(crate) fn hand_over_tasks(lua: &mut Lua, heirs: StackIndex) -> Result<()> {
    let mut lua = lua.guard();
    let by_owner = lua.slot(1);
    if !lua.push_held(|lua| task_state(lua).keeper_of_owner.get())? {
        return Ok(());
    }
    lua.each_pair(heirs, |lua, owner, heir| {
        let keeper = lua.next_slot();
        if lua.raw_get(by_owner, owner)?.is_nil() {
            return Ok(());
        }
        lua.each_pair(keeper, |lua, address, thread| {
            keep_coroutine(lua, heir, thread)?;
            lua.raw_remove(keeper, address)
        })
    })
}

/// Notes which keeper has the coroutine at an address.
fn index_keeper(lua: &mut Lua, keeper: StackIndex, address: usize) -> Result<()> {
    let mut lua = lua.guard();
    let push_new = |lua: &mut Lua| lua.push_weak_table(false);
    let by_address = push_lazy(&mut lua, |lua| &task_state(lua).keeper_of_coroutine, push_new)?;
    lua.push_copy(keeper)?;
    lua.raw_set_index(by_address, address as i64)
}

/// Asks for a keeper's finalizer, also if that has run before.
fn arm_keeper(lua: &mut Lua, keeper: StackIndex) -> Result<()> {
    let push_new = |lua: &mut Lua| {
        let metatable = lua.push_table(0, 1)?;
        lua.set_function(metatable, "__gc", c_function(finalize_keeper), &[]).map(|()| metatable)
    };
    push_lazy(lua, |lua| &task_state(lua).keeper_metatable, push_new)?;
    set_finalizing_metatable(lua, keeper);
    Ok(())
}

/// `__gc` of a keeper: closes its tasks, oldest first.
fn finalize_keeper(lua: &mut Lua) -> Result<usize> {
    let mut tasks = Vec::new();
    let listed = lua.each_pair(SELF, |lua, _, thread| {
        tasks.extend(task_of(lua, lua.address_at(thread)).filter(|task| task.mark_cancelled(lua)));
        Ok(())
    });
    tasks.sort_by_key(|task| task.0.key.1);
    let has_all = listed.is_ok();
    let close_all = |lua: &mut Lua| {
        listed?;
        // The collector has cleared these entries.
        tasks.iter().try_for_each(|task| index_keeper(lua, SELF, task.0.thread))?;
        tasks.iter().for_each(|task| close_task(lua, task));
        Ok(0)
    };
    lua.finally(close_all, |lua| {
        // A task that is running, or found no memory to close, needs its keeper a while longer.
        if !has_all || !tasks.iter().all(Task::is_done) {
            let outcome = arm_keeper(lua, SELF);
            report_failure(lua, outcome);
        }
    })
}
