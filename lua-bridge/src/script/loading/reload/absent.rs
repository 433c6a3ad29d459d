//! Stands in for the object layer and for delegates. `Lua`'s own methods of these names win.

use crate::error::Result;
use crate::vm::{Lua, StackIndex};

pub(super) trait Absent {
    fn push_snapshot(&mut self, _: StackIndex) -> Result<bool> {
        Ok(false)
    }

    fn replace_listeners(&mut self, _: StackIndex) -> Result<()> {
        Ok(())
    }
}

impl Absent for Lua {}
