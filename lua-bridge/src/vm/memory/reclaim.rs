//! Lets the layers above give back, once in each of the collector's cycles, memory that has become
//! free unseen: the listeners of dead tables, and what the host has taken out of its fields.
//!
//! A table that nothing refers to has a finalizer, which asks to be finalized again.

use std::cell::Cell;

use crate::error::Result;
use crate::state::reclaim;
use crate::vm::calls::trampoline::c_function;
use crate::vm::libraries::finalizers::set_finalizing_metatable;
use crate::vm::stack::slots::StackIndex;
use crate::vm::token::Lua;

/// The address of the table that is to be finalized, or 0.
#[derive(Default)]
pub(crate) struct Reclaimer(Cell<usize>);

fn finalize(lua: &mut Lua) -> Result<usize> {
    let this = StackIndex::new(1);
    if lua.vm().reclaimer.0.get() == lua.address_at(this) {
        lua.vm().reclaimer.0.set(0);
        if reclaim(lua) && has_room_to_reclaim(lua) && lua.push_metatable(this)? {
            set_finalizing_metatable(lua, this);
            lua.vm().reclaimer.0.set(lua.address_at(this));
        }
    }
    Ok(0)
}

/// A full `Env` overdraws while any finalizer waits. This one would make it do so for ever.
fn has_room_to_reclaim(lua: &Lua) -> bool {
    lua.vm().memory.allows(4096)
}

#[inline]
pub(super) fn is_reclaiming(lua: &Lua) -> bool {
    lua.vm().reclaimer.0.get() != 0
}

/// Has `tidy` called from now on, until that says there is no need. May run
/// finalizers.
#[inline]
pub(crate) fn keep_reclaiming(lua: &mut Lua) {
    if !is_reclaiming(lua) && has_room_to_reclaim(lua) {
        // Without memory for this, the next call tries again.
        _ = start_reclaiming(&mut lua.guard());
    }
}

#[cold]
fn start_reclaiming(lua: &mut Lua) -> Result<()> {
    let (table, metatable) = (lua.push_table(0, 0)?, lua.push_table(0, 1)?);
    lua.set_function(metatable, "__gc", c_function(finalize), &[])?;
    set_finalizing_metatable(lua, table);
    lua.vm().reclaimer.0.set(lua.address_at(table));
    Ok(())
}

/// Tidies at once. It also replaces a table whose finalizer Lua has had to skip.
pub(crate) fn reclaim_now(lua: &mut Lua) {
    if reclaim(lua) {
        lua.vm().reclaimer.0.set(0);
        keep_reclaiming(lua);
    }
}
