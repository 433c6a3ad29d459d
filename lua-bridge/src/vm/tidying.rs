//! Lets the layers above give back, once in each of the collector's cycles, memory that has become
//! free unseen: the listeners of dead tables, and what the host has taken out of its fields.
//!
//! A table that nothing refers to has a finalizer, which asks to be finalized again.

use std::cell::Cell;

use super::{Lua, StackIndex, entry};
use crate::error::Result;

/// The address of the table that is to be finalized, or 0.
#[derive(Default)]
pub(super) struct Tidying(Cell<usize>);

fn finalize(lua: &mut Lua) -> Result<usize> {
    let this = StackIndex::new(1);
    if lua.vm().tidying.0.get() == lua.address_at(this) {
        lua.vm().tidying.0.set(0);
        if lua.tidy() && lua.has_room_to_tidy() && lua.push_metatable(this)? {
            lua.set_finalizing_metatable(this);
            lua.vm().tidying.0.set(lua.address_at(this));
        }
    }
    Ok(0)
}

impl Lua {
    /// A full `Env` overdraws while any finalizer waits. This one would make it do so for ever.
    fn has_room_to_tidy(&self) -> bool {
        self.vm().memory.allows(4096)
    }

    #[inline]
    pub(super) fn is_kept_tidy(&self) -> bool {
        self.vm().tidying.0.get() != 0
    }

    /// Has [`tidy`](Self::tidy) called from now on, until that says there is no need. May run
    /// finalizers.
    #[inline]
    pub(crate) fn keep_tidy(&mut self) {
        if !self.is_kept_tidy() && self.has_room_to_tidy() {
            // Without memory for this, the next call tries again.
            _ = self.guard().start_tidying();
        }
    }

    #[cold]
    fn start_tidying(&mut self) -> Result<()> {
        let (table, metatable) = (self.push_table(0, 0)?, self.push_table(0, 1)?);
        self.set_entry(metatable, "__gc", entry(finalize), &[])?;
        self.set_finalizing_metatable(table);
        self.vm().tidying.0.set(self.address_at(table));
        Ok(())
    }

    /// Tidies at once. It also replaces a table whose finalizer Lua has had to skip.
    pub(super) fn tidy_now(&mut self) {
        if self.tidy() {
            self.vm().tidying.0.set(0);
            self.keep_tidy();
        }
    }
}
