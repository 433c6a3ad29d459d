//! Keeps listeners in step with a hot reload.

use rustc_hash::FxHashSet;

use super::list::{List, Serial};
use super::listeners::{
    fill_cell, find_listener, free_cell, push_cells, push_stored, remove_listener,
};
use crate::error::Result;
use crate::script::events::state::event_state;
use crate::script::owner::Owner;
use crate::vm::{Lua, LuaType, StackIndex, charge, push_lazy, refund};

/// Swaps listeners for their reloaded versions. `map` is a table from old functions to new,
/// and from the tables that were merged away to those that took their place.
pub(crate) fn replace_listeners(lua: &mut Lua, map: StackIndex) -> Result<()> {
    record_successors(lua, map)?;
    let mut replaced = Vec::new();
    lua.guard().each_pair(map, |lua, old, _| {
        replaced.push(lua.address_at(old));
        Ok(())
    })?;
    let (replaced, mut changes) = (replaced.into_iter().collect(), Vec::new());
    for list in event_state(lua).lists.borrow().values().flatten() {
        let serials = list.listeners_at(&replaced);
        changes.extend((!serials.is_empty()).then(|| (list.clone(), serials)));
    }
    changes.into_iter().try_for_each(|(list, serials)| {
        // Each batch is left in order, so that a stop can come between two.
        serials.chunks(1024).try_for_each(|batch| {
            lua.check_time()?;
            let outcome = retarget_listeners(lua, &list, batch, map);
            batch.iter().for_each(|&serial| index_listener(lua, &list, serial));
            outcome
        })
    })
}

/// Indexes a listener anew. Of two that have become the same, the earlier stays.
fn index_listener(lua: &mut Lua, list: &List, serial: Serial) {
    let Some(identity) = list.identity(serial) else { return };
    let twin = find_listener(lua, list, &identity).ok().flatten().unwrap_or(serial);
    list.index(identity, twin.min(serial));
    if twin != serial {
        merge_listeners(lua, list, (twin.max(serial), twin.min(serial)));
    }
}

/// Removes a listener that repeats another, which its subscription cancels from now on.
fn merge_listeners(lua: &mut Lua, list: &List, (repeat, first): (Serial, Serial)) {
    if charge(lua, size_of::<Serial>()).is_ok() {
        // A finalizer may have removed either.
        match list.get(first).and(list.get(repeat)) {
            Some(_) => list.merge(repeat, first),
            None => return refund(lua, size_of::<Serial>()),
        }
    }
    remove_listener(lua, list, repeat);
}

fn record_successors(lua: &mut Lua, map: StackIndex) -> Result<()> {
    let mut lua = lua.guard();
    let successors =
        push_lazy(&mut lua, |lua| &event_state(lua).successors, |lua| lua.push_weak_table(true))?;
    // A function that is current leads to no other, so no chain can loop.
    let mut current = FxHashSet::default();
    lua.each_pair(map, |lua, _, new| {
        current.insert(lua.address_at(new));
        if !push_own_holder(lua, successors, new)? {
            lua.raw_remove(successors, new)?;
        }
        Ok(())
    })?;
    lua.each_pair(map, |lua, old, new| {
        if current.contains(&lua.address_at(old)) || lua.type_at(old) != LuaType::Function {
            return Ok(());
        }
        if !push_own_holder(lua, successors, old)? {
            lua.push_table(1, 0)?;
        }
        let holder = lua.top();
        lua.push_copy(new)?;
        lua.raw_set_index(holder, 1)?;
        [old, new].into_iter().try_for_each(|version| lua.raw_put(successors, version, holder))
    })
}

/// Pushes a function's entry among the successors, and says whether that names it as the newest.
fn push_own_holder(lua: &mut Lua, successors: StackIndex, function: StackIndex) -> Result<bool> {
    if lua.raw_get(successors, function)?.is_nil() {
        return Ok(false);
    }
    lua.raw_get_index(lua.top(), 1)?;
    let is_newest = lua.raw_equal_at(function, lua.top());
    lua.pop(1);
    Ok(is_newest)
}

fn retarget_listeners(
    lua: &mut Lua,
    list: &List,
    serials: &[Serial],
    map: StackIndex,
) -> Result<()> {
    let mut lua = lua.guard();
    let (cells, old) = (lua.slot(1), lua.slot(2));
    if !lua.is_alive(list.object) || !push_cells(&mut lua, list, false)? {
        return Ok(());
    }
    for listener in serials.iter().filter_map(|&serial| list.get(serial)) {
        if push_stored(&mut lua, list, cells, listener)? {
            let (mut owner, mut weak_owner) =
                (listener.owner, listener.owner.is_weak().then(|| old.plus(1)));
            if let Owner::Table(_) = owner
                && lua.raw_get(map, old.plus(1))? == LuaType::Table
            {
                (owner, weak_owner) = (Owner::Table(lua.address_at(lua.top())), Some(lua.top()));
            }
            let new = (lua.raw_get(map, old)? == LuaType::Function).then(|| lua.top());
            if new.is_some() || owner != listener.owner {
                let cell = fill_cell(&mut lua, list, owner, weak_owner, new.unwrap_or(old))?;
                let function = new.map(|new| lua.address_at(new));
                let unused = list.retarget(listener.serial, cell, owner, function);
                free_cell(&mut lua, list, unused.unwrap_or(cell));
            }
        }
        lua.pop_from(old);
    }
    Ok(())
}

/// Pushes what reloads have replaced a function by, or else the function itself.
pub(super) fn push_newest_version(lua: &mut Lua, function: StackIndex) -> Result<StackIndex> {
    let newest = lua.next_slot();
    lua.push_copy(function)?;
    if lua.push_held(|lua| event_state(lua).successors.get())? {
        while !push_own_holder(lua, newest.plus(1), newest)? && !lua.is_nil_at(lua.top()) {
            lua.raw_get_index(lua.top(), 1)?;
            lua.replace(newest);
            lua.pop(1);
        }
        lua.truncate(newest.get());
    }
    Ok(newest)
}
