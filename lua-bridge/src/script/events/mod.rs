//! Delegates and slots.

use crate::error::Result;
use crate::object::Obj;
use crate::vm::{Lua, StackIndex};

/// This folder's part of an `Env`.
#[derive(Default)]
pub(crate) struct EventState {}

impl Lua {
    /// Frees the listeners of an object that has just died, and those that it owned.
    pub(crate) fn forget_listeners(&mut self, _: Obj) {}

    /// Counts the live listeners of every delegate.
    pub(crate) fn listener_count(&mut self) -> Result<usize> {
        Ok(0)
    }

    /// Swaps listeners for their reloaded versions. `map` is a table from old functions to new.
    pub(crate) fn replace_listeners(&mut self, _map: StackIndex) -> Result<()> {
        Ok(())
    }
}
