//! Leads from a function that reloads have replaced to its newest version.
//!
//! A script may still hold an old version, and add or remove it as a listener. Likewise, this leads from
//! a table that a reload has merged away to the running one.

use std::cell::OnceCell;

use rustc_hash::FxHashSet;

use crate::error::Result;
use crate::vm::{Lua, Ref, StackIndex, push_lazy};

/// A table with weak keys, from each version of a function to a *holder*, `{ newest }`. The
/// versions share their holder, so an old one does not keep those in between alive.
#[derive(Default)]
pub(crate) struct Successors(OnceCell<Ref>);

/// Pushes what reloads have replaced a function by, or else the function itself.
#[inline]
pub(crate) fn push_newest_version(lua: &mut Lua, function: StackIndex) -> Result<StackIndex> {
    let newest = lua.next_slot();
    lua.push_copy(function)?;
    if lua.push_held(|lua| lua.shared().script.successors.0.get())? {
        while !push_holder(lua, newest.plus(1), newest)? && !lua.is_nil_at(lua.top()) {
            lua.raw_get_index(lua.top(), 1)?;
            lua.replace(newest);
            lua.pop(1);
        }
        lua.truncate(newest.get());
    }
    Ok(newest)
}

/// Notes what a reload has replaced. `map` is a table from old versions to new.
pub(super) fn record_successors(lua: &mut Lua, map: StackIndex) -> Result<()> {
    let mut lua = lua.guard();
    let push_new = |lua: &mut Lua| lua.push_weak_table(true);
    let successors = push_lazy(&mut lua, |lua| &lua.shared().script.successors.0, push_new)?;
    // A function that is current leads to no other, so no chain can loop.
    let mut current = FxHashSet::default();
    lua.each_pair(map, |lua, _, new| {
        current.insert(lua.address_at(new));
        if !push_holder(lua, successors, new)? {
            lua.raw_remove(successors, new)?;
        }
        Ok(())
    })?;
    lua.each_pair(map, |lua, old, new| {
        if current.contains(&lua.address_at(old)) {
            return Ok(());
        }
        if !push_holder(lua, successors, old)? {
            lua.push_table(1, 0)?;
        }
        let holder = lua.top();
        lua.push_copy(new)?;
        lua.raw_set_index(holder, 1)?;
        [old, new].into_iter().try_for_each(|version| lua.raw_put(successors, version, holder))
    })
}

/// Pushes a function's holder, or nil, and says whether the function is the newest version.
fn push_holder(lua: &mut Lua, successors: StackIndex, function: StackIndex) -> Result<bool> {
    if lua.raw_get(successors, function)?.is_nil() {
        return Ok(false);
    }
    lua.raw_get_index(lua.top(), 1)?;
    let is_newest = lua.raw_equal_at(function, lua.top());
    lua.pop(1);
    Ok(is_newest)
}
