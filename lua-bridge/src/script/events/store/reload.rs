//! Keeps listeners in step with a hot reload.

use std::rc::Rc;

use super::cells::{Candidate, fill_cell, free_cell, push_cells};
use super::list::{List, Serial};
use super::listeners::{find_listener, lists_where, push_stored, remove_listener};
use crate::error::Result;
use crate::script::events::successors::record_successors;
use crate::script::owner::Owner;
use crate::vm::{Lua, LuaType, StackIndex, charge, refund};

/// Swaps listeners for their reloaded versions. `map` is a table from old functions to new,
/// and from the tables that were merged away to those that took their place.
pub(crate) fn replace_listeners(lua: &mut Lua, map: StackIndex) -> Result<()> {
    record_successors(lua, map)?;
    let mut replaced = Vec::new();
    lua.guard().each_pair(map, |lua, old, _| {
        replaced.push(lua.address_at(old));
        Ok(())
    })?;
    let replaced = replaced.into_iter().collect();
    let affected = |list: Rc<List>| (list.listeners_at(&replaced), list);
    let changes: Vec<_> = lists_where(lua, |_| true).into_iter().map(affected).collect();
    for (serials, list) in changes {
        // The list is whole again after each batch, so the time limit can stop this between two.
        for batch in serials.chunks(1024) {
            lua.check_time()?;
            let outcome = retarget_listeners(lua, &list, batch, map);
            batch.iter().for_each(|&serial| index_listener(lua, &list, serial));
            outcome?;
        }
    }
    Ok(())
}

/// Gives each listener whose function or owning table is in `map` a cell with the new one.
fn retarget_listeners(lua: &mut Lua, list: &List, batch: &[Serial], map: StackIndex) -> Result<()> {
    let mut lua = lua.guard();
    let (cells, callee, old_owner) = (lua.slot(1), lua.slot(2), lua.slot(3));
    if !lua.is_alive(list.object) || !push_cells(&mut lua, list, false)? {
        return Ok(());
    }
    for listener in batch.iter().filter_map(|&serial| list.get(serial)) {
        if push_stored(&mut lua, list, cells, listener)? {
            let (owner, weak_owner) = match listener.owner {
                Owner::Table(_) if lua.raw_get(map, old_owner)? == LuaType::Table => {
                    (Owner::Table(lua.address_at(lua.top())), Some(lua.top()))
                }
                owner => (owner, owner.is_weak().then_some(old_owner)),
            };
            let new = (lua.raw_get(map, callee)? == LuaType::Function).then(|| lua.top());
            if new.is_some() || owner != listener.owner {
                let candidate = Candidate { owner, weak_owner, callee: new.unwrap_or(callee) };
                let cell = fill_cell(&mut lua, list, candidate)?;
                let function = new.map(|new| lua.address_at(new));
                let unused = list.retarget(listener.serial, cell, owner, function);
                free_cell(&mut lua, list, unused.unwrap_or(cell));
            }
        }
        lua.pop_from(callee);
    }
    Ok(())
}

/// Indexes a listener anew. Of two that have become the same, the earlier stays, and the
/// subscriptions of both cancel it.
fn index_listener(lua: &mut Lua, list: &List, serial: Serial) {
    let Some(key) = list.key_of(serial) else { return };
    let twin = find_listener(lua, list, &key).ok().flatten().unwrap_or(serial);
    let (first, repeat) = (twin.min(serial), twin.max(serial));
    list.index(key, first);
    if first == repeat {
        return;
    }
    if charge(lua, size_of::<Serial>()).is_ok() {
        // A finalizer may have removed either.
        match list.get(first).and(list.get(repeat)) {
            Some(_) => list.merge(repeat, first),
            None => return refund(lua, size_of::<Serial>()),
        }
    }
    remove_listener(lua, list, repeat);
}
