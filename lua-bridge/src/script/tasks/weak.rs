//! The tasks of an owner that Lua collects: a plain table, or a Lua-owned object.
//!
//! Their coroutines usually refer to the owner, so a registry ref would keep it for ever. Instead
//! the owner keeps a *keeper*, through a table with weak keys, and that keeps the coroutines. When
//! all of them become garbage together, the keeper's finalizer closes the coroutines.

use crate::error::Result;
use crate::object::SELF;
use crate::vm::{Lua, LuaType, Ref, StackIndex, entry};

pub(super) struct Tables {
    /// Each owner's keeper, with weak keys. A keeper maps addresses to coroutines.
    by_owner: Ref,
    /// The keeper for each coroutine's address, with weak values.
    by_address: Ref,
    metatable: Ref,
}

/// `__gc` of a keeper.
fn finalize(lua: &mut Lua) -> Result<usize> {
    let mut tasks = Vec::new();
    let listed = lua.each_pair(SELF, |lua, _, thread| {
        let address = lua.address_at(thread);
        tasks.extend(lua.task_of(address).filter(|task| lua.doom(task)).map(|it| (address, it)));
        Ok(())
    });
    let serial = |address| lua.tasks().records.borrow().get(&address).map(|record| record.serial);
    tasks.sort_by_key(|&(address, _)| serial(address));
    let is_whole = listed.is_ok();
    let closed = lua.finally(
        |lua| {
            listed?;
            // The collector has cleared these entries.
            tasks.iter().try_for_each(|&(address, _)| lua.index_keeper(SELF, address))?;
            tasks.iter().for_each(|(_, task)| lua.close_task(task));
            Ok(())
        },
        |lua| {
            // A task that is running, or found no memory to close, needs its keeper a while longer.
            if !is_whole || tasks.iter().any(|(_, task)| !task.is_done()) {
                let outcome = lua.arm_keeper(SELF);
                lua.report_failure(outcome);
            }
        },
    );
    closed.map(|()| 0)
}

impl Lua {
    fn push_weak_part(&mut self, part: fn(&Tables) -> &Ref) -> Result<StackIndex> {
        if self.tasks().weak.get().is_none() {
            let mut make = |weak_keys| self.push_weak_table(weak_keys).and_then(|_| self.pop_ref());
            let (by_owner, by_address) = (make(true)?, make(false)?);
            let metatable = self.push_table(0, 1)?;
            self.set_entry(metatable, "__gc", entry(finalize), &[])?;
            let metatable = self.pop_ref()?;
            _ = self.tasks().weak.set(Tables { by_owner, by_address, metatable });
        }
        self.push_held(|lua| lua.tasks().weak.get().map(part))?;
        Ok(self.top())
    }

    /// Asks for a keeper's finalizer, also if that has run before.
    fn arm_keeper(&mut self, keeper: StackIndex) -> Result<()> {
        self.push_weak_part(|it| &it.metatable)?;
        self.set_finalizing_metatable(keeper);
        Ok(())
    }

    fn index_keeper(&mut self, keeper: StackIndex, address: usize) -> Result<()> {
        let mut lua = self.guard();
        let by_address = lua.push_weak_part(|it| &it.by_address)?;
        lua.push_copy(keeper)?;
        lua.raw_set_index(by_address, address as i64)
    }

    /// Has the value in `owner` keep a coroutine.
    pub(super) fn add_weak_coroutine(
        &mut self,
        owner: StackIndex,
        thread: StackIndex,
    ) -> Result<()> {
        let mut lua = self.guard();
        let (by_owner, keeper) = (lua.push_weak_part(|it| &it.by_owner)?, lua.slot(2));
        if lua.raw_get(by_owner, owner)?.is_nil() {
            lua.push_table(0, 1)?;
            lua.replace(keeper);
            // A finalizer may have given it one during that allocation.
            if lua.raw_get(by_owner, owner)?.is_nil() {
                lua.push_copy(owner)?;
                lua.push_copy(keeper)?;
                lua.raw_set(by_owner)?;
            } else {
                lua.replace(keeper);
            }
        }
        lua.arm_keeper(keeper)?;
        let address = lua.address_at(thread);
        lua.index_keeper(keeper, address)?;
        lua.push_copy(thread)?;
        lua.raw_set_index(keeper, address as i64)
    }

    /// Gives the tasks of each table that is a key of `heirs` to the table that is its value.
    pub(crate) fn hand_over_tasks(&mut self, heirs: StackIndex) -> Result<()> {
        if self.tasks().weak.get().is_none() {
            return Ok(());
        }
        let mut lua = self.guard();
        let by_owner = lua.push_weak_part(|it| &it.by_owner)?;
        lua.each_pair(heirs, |lua, owner, heir| {
            let keeper = lua.next_slot();
            if lua.raw_get(by_owner, owner)?.is_nil() {
                return Ok(());
            }
            lua.each_pair(keeper, |lua, address, thread| {
                lua.add_weak_coroutine(heir, thread)?;
                lua.push_copy(address)?;
                lua.push_nil()?;
                lua.raw_set(keeper)
            })
        })
    }

    /// Pushes the keeper of a coroutine above the table that has it, if there is one.
    fn push_keeper(&mut self, address: usize) -> Result<bool> {
        let by_address = self.push_weak_part(|it| &it.by_address)?;
        Ok(self.raw_get_index(by_address, address as i64)? == LuaType::Table)
    }

    /// Pushes a coroutine that an owner keeps, unless the collector has found that dead.
    pub(super) fn push_weak_coroutine(&mut self, address: usize) -> Result<bool> {
        let slot = self.next_slot();
        let found = self.tasks().weak.get().is_some()
            && self.push_keeper(address)?
            && self.raw_get_index(slot.plus(1), address as i64)? == LuaType::Thread;
        if found {
            self.keep_top_at(slot)
        } else {
            self.pop_from(slot)
        }
        Ok(found)
    }

    pub(super) fn drop_weak_coroutine(&mut self, address: usize) -> Result<()> {
        let mut lua = self.guard();
        if lua.push_keeper(address)? {
            for table in [lua.slot(2), lua.slot(1)] {
                lua.push_nil()?;
                lua.raw_set_index(table, address as i64)?;
            }
        }
        Ok(())
    }
}
