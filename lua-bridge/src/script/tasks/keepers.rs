//! The tasks of an owner that Lua collects: a plain table, or a Lua-owned object.
//!
//! Their coroutines usually refer to the owner, so a registry ref would keep it for ever. Instead
//! the owner keeps a *keeper*, through a table with weak keys, and that keeps the coroutines. When
//! all of them become garbage together, the keeper's finalizer closes the coroutines.

use super::coroutines::{close_task, mark_cancelled};
use super::state::{task_of, task_state};
use crate::error::Result;
use crate::object::SELF;
use crate::vm::{Lua, StackIndex, c_function, push_lazy, report_failure, set_finalizing_metatable};

/// `__gc` of a keeper.
fn finalize_keeper(lua: &mut Lua) -> Result<usize> {
    let mut tasks = Vec::new();
    let listed = lua.each_pair(SELF, |lua, _, thread| {
        let address = lua.address_at(thread);
        tasks.extend(
            task_of(lua, address).filter(|task| mark_cancelled(lua, task)).map(|it| (address, it)),
        );
        Ok(())
    });
    let serial =
        |address| task_state(lua).records.borrow().get(&address).map(|record| record.serial);
    tasks.sort_by_key(|&(address, _)| serial(address));
    let is_whole = listed.is_ok();
    let closed = lua.finally(
        |lua| {
            listed?;
            // The collector has cleared these entries.
            tasks.iter().try_for_each(|&(address, _)| index_keeper(lua, SELF, address))?;
            tasks.iter().for_each(|(_, task)| close_task(lua, task));
            Ok(())
        },
        |lua| {
            // A task that is running, or found no memory to close, needs its keeper a while longer.
            if !is_whole || tasks.iter().any(|(_, task)| !task.is_done()) {
                let outcome = arm_keeper(lua, SELF);
                report_failure(lua, outcome);
            }
        },
    );
    closed.map(|()| 0)
}

/// Asks for a keeper's finalizer, also if that has run before.
fn arm_keeper(lua: &mut Lua, keeper: StackIndex) -> Result<()> {
    push_lazy(
        lua,
        |lua| &task_state(lua).keeper_metatable,
        |lua| {
            let metatable = lua.push_table(0, 1)?;
            lua.set_function(metatable, "__gc", c_function(finalize_keeper), &[])
                .map(|()| metatable)
        },
    )?;
    set_finalizing_metatable(lua, keeper);
    Ok(())
}

fn index_keeper(lua: &mut Lua, keeper: StackIndex, address: usize) -> Result<()> {
    let mut lua = lua.guard();
    let by_address = push_lazy(
        &mut lua,
        |lua| &task_state(lua).keeper_of_coroutine,
        |lua| lua.push_weak_table(false),
    )?;
    lua.push_copy(keeper)?;
    lua.raw_set_index(by_address, address as i64)
}

/// Has the value in `owner` keep a coroutine.
pub(super) fn add_weak_coroutine(
    lua: &mut Lua,
    owner: StackIndex,
    thread: StackIndex,
) -> Result<()> {
    let mut lua = lua.guard();
    let by_owner = push_lazy(
        &mut lua,
        |lua| &task_state(lua).keeper_of_owner,
        |lua| lua.push_weak_table(true),
    )?;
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
            add_weak_coroutine(lua, heir, thread)?;
            lua.raw_remove(keeper, address)
        })
    })
}
