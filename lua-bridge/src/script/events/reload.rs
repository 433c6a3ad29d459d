//! Keeps listeners in step with a hot reload.

use super::list::{List, Owner, Serial};
use crate::error::Result;
use crate::vm::{Lua, LuaType, StackIndex};

impl Lua {
    /// Swaps listeners for their reloaded versions. `map` is a table from old functions to new,
    /// and from the tables that were merged away to those that took their place.
    pub(crate) fn replace_listeners(&mut self, map: StackIndex) -> Result<()> {
        self.record_successors(map)?;
        for list in self.all_lists() {
            let outcome = self.retarget_listeners(&list, map);
            list.reindex().into_iter().for_each(|pair| self.merge_listeners(&list, pair));
            outcome?;
        }
        Ok(())
    }

    /// Removes a listener that repeats another, which its subscription cancels from now on.
    fn merge_listeners(&mut self, list: &List, (repeat, first): (Serial, Serial)) {
        if self.charge(size_of::<Serial>()).is_ok() {
            // A finalizer may have removed either.
            match list.get(first).and(list.get(repeat)) {
                Some(_) => list.merge(repeat, first),
                None => return self.refund(size_of::<Serial>()),
            }
        }
        self.remove(list, repeat);
    }

    fn record_successors(&mut self, map: StackIndex) -> Result<()> {
        let mut lua = self.guard();
        let successors = lua.slot(1);
        if lua.events().successors.get().is_none() {
            lua.push_weak_table(true)?;
            let table = lua.pop_ref()?;
            _ = lua.events().successors.set(table);
        }
        lua.push_held(|lua| lua.events().successors.get())?;
        // A function that is current has no successor, so no chain can loop.
        let make_current = |lua: &mut Lua, function: StackIndex| {
            lua.push_copy(function)?;
            lua.push_nil()?;
            lua.raw_set(successors)
        };
        lua.each_pair(map, |lua, old, new| {
            if lua.raw_equal_at(old, new) || lua.type_at(old) != LuaType::Function {
                return Ok(());
            }
            make_current(lua, new)?;
            lua.push_copy(old)?;
            lua.push_copy(new)?;
            lua.raw_set(successors)
        })?;
        lua.each_pair(map, |lua, _, new| make_current(lua, new))
    }

    fn retarget_listeners(&mut self, list: &List, map: StackIndex) -> Result<()> {
        let mut lua = self.guard();
        let (cells, old, mut cursor) = (lua.slot(1), lua.slot(2), list.cursor());
        if !lua.is_alive(list.object) || !lua.push_attachments(list.object, false)? {
            return Ok(());
        }
        while let Some(listener) = list.next(&mut cursor) {
            if lua.push_stored(list, cells, listener)? {
                let (mut owner, mut weak_owner) =
                    (listener.owner, listener.owner.is_weak().then(|| old.plus(1)));
                if let Owner::Table(_) = owner
                    && lua.raw_get(map, old.plus(1))? == LuaType::Table
                {
                    (owner, weak_owner) =
                        (Owner::Table(lua.address_at(lua.top())), Some(lua.top()));
                }
                let new = (lua.raw_get(map, old)? == LuaType::Function).then(|| lua.top());
                if new.is_some() || owner != listener.owner {
                    let cell = lua.fill_cell(list, owner, weak_owner, new.unwrap_or(old))?;
                    let function = new.map(|new| lua.address_at(new));
                    let unused = list.retarget(listener.serial, cell, owner, function);
                    lua.free_cell(list, unused.unwrap_or(cell));
                }
            }
            lua.pop_from(old);
        }
        Ok(())
    }

    /// Pushes what reloads have replaced a function by, or else the function itself.
    pub(super) fn push_newest_version(&mut self, function: StackIndex) -> Result<StackIndex> {
        let newest = self.next_slot();
        self.push_copy(function)?;
        if self.push_held(|lua| lua.events().successors.get())? {
            while self.raw_get(newest.plus(1), newest)? == LuaType::Function {
                self.replace(newest);
            }
            self.truncate(newest.get());
        }
        Ok(newest)
    }
}
