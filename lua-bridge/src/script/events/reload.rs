//! Keeps listeners in step with a hot reload.

use rustc_hash::FxHashSet;

use super::list::{List, Owner, Serial};
use crate::error::Result;
use crate::vm::{Lua, LuaType, StackIndex};

impl Lua {
    /// Swaps listeners for their reloaded versions. `map` is a table from old functions to new,
    /// and from the tables that were merged away to those that took their place.
    pub(crate) fn replace_listeners(&mut self, map: StackIndex) -> Result<()> {
        self.record_successors(map)?;
        let mut replaced = Vec::new();
        self.guard().each_pair(map, |lua, old, _| {
            replaced.push(lua.address_at(old));
            Ok(())
        })?;
        let (replaced, mut changes) = (replaced.into_iter().collect(), Vec::new());
        for list in self.events().lists.borrow().values().flatten() {
            let serials = list.listeners_at(&replaced);
            changes.extend((!serials.is_empty()).then(|| (list.clone(), serials)));
        }
        changes.into_iter().try_for_each(|(list, serials)| {
            // Each batch is left in order, so that a stop can come between two.
            serials.chunks(1024).try_for_each(|batch| {
                self.check_time()?;
                let outcome = self.retarget_listeners(&list, batch, map);
                batch.iter().for_each(|&serial| self.index_listener(&list, serial));
                outcome
            })
        })
    }

    /// Indexes a listener anew. Of two that have become the same, the earlier stays.
    fn index_listener(&mut self, list: &List, serial: Serial) {
        let Some(identity) = list.identity(serial) else { return };
        let twin = self.find_listener(list, &identity).ok().flatten().unwrap_or(serial);
        list.index(identity, twin.min(serial));
        if twin != serial {
            self.merge_listeners(list, (twin.max(serial), twin.min(serial)));
        }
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
        // A function that is current leads to no other, so no chain can loop.
        let mut current = FxHashSet::default();
        lua.each_pair(map, |lua, _, new| {
            current.insert(lua.address_at(new));
            if !lua.push_own_holder(successors, new)? {
                lua.push_copy(new)?;
                lua.push_nil()?;
                lua.raw_set(successors)?;
            }
            Ok(())
        })?;
        lua.each_pair(map, |lua, old, new| {
            if current.contains(&lua.address_at(old)) || lua.type_at(old) != LuaType::Function {
                return Ok(());
            }
            if !lua.push_own_holder(successors, old)? {
                lua.push_table(1, 0)?;
            }
            let holder = lua.top();
            lua.push_copy(new)?;
            lua.raw_set_index(holder, 1)?;
            [old, new].into_iter().try_for_each(|version| {
                lua.push_copy(version)?;
                lua.push_copy(holder)?;
                lua.raw_set(successors)
            })
        })
    }

    /// Pushes a function's entry among the successors, and says whether that names it as the newest.
    fn push_own_holder(&mut self, successors: StackIndex, function: StackIndex) -> Result<bool> {
        if self.raw_get(successors, function)?.is_nil() {
            return Ok(false);
        }
        self.raw_get_index(self.top(), 1)?;
        let is_newest = self.raw_equal_at(function, self.top());
        self.pop(1);
        Ok(is_newest)
    }

    fn retarget_listeners(
        &mut self,
        list: &List,
        serials: &[Serial],
        map: StackIndex,
    ) -> Result<()> {
        let mut lua = self.guard();
        let (cells, old) = (lua.slot(1), lua.slot(2));
        if !lua.is_alive(list.object) || !lua.push_attachments(list.object, false)? {
            return Ok(());
        }
        for listener in serials.iter().filter_map(|&serial| list.get(serial)) {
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
            while !self.push_own_holder(newest.plus(1), newest)? && !self.is_nil_at(self.top()) {
                self.raw_get_index(self.top(), 1)?;
                self.replace(newest);
                self.pop(1);
            }
            self.truncate(newest.get());
        }
        Ok(newest)
    }
}
