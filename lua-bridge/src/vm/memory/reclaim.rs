//! Calls `reclaim` once in each of the collector's cycles. There the layers above give back memory
//! that the collector cannot see is free: the listeners of dead tables, and what the host has taken
//! out of its fields.
//!
//! The call comes from the finalizer of a table that nothing refers to, which then asks to be
//! finalized again.

use std::cell::Cell;

use crate::error::Result;
use crate::state::reclaim;
use crate::vm::calls::trampoline::c_function;
use crate::vm::libraries::finalizers::set_finalizing_metatable;
use crate::vm::{Lua, StackIndex};

/// The address of the table that is to be finalized, or 0.
#[derive(Default)]
pub(crate) struct Reclaimer(Cell<usize>);

/// Has `reclaim` called from now on, until it says that there is no need. May run finalizers.
#[inline]
pub fn keep_reclaiming(lua: &mut Lua) {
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

/// Reclaims at once. It also replaces the table, in case Lua has had to skip its finalizer.
pub fn reclaim_now(lua: &mut Lua) {
    if reclaim(lua) {
        lua.vm().reclaimer.0.set(0);
        keep_reclaiming(lua);
    }
}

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

/// A full `Env` may exceed its limit while a finalizer waits, and this one always does wait.
fn has_room_to_reclaim(lua: &Lua) -> bool {
    lua.vm().memory.allows(4096)
}

#[inline]
pub(super) fn is_reclaiming(lua: &Lua) -> bool {
    lua.vm().reclaimer.0.get() != 0
}
