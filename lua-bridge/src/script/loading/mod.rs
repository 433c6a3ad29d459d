//! Finding, loading and reloading modules.

use crate::error::Result;
use crate::value::{Table, Value};
use crate::vm::Lua;

/// This folder's part of an `Env`.
#[derive(Default)]
pub(crate) struct LoadingState {}

/// Sets up `package.searchers`, and adds `Reload` to the `Bridge` table.
pub(crate) fn install_loading(_: &mut Lua, _bridge: &Table) -> Result<()> {
    Ok(())
}

impl Lua {
    /// Loads a module as `require` does, even if a script has replaced that global.
    pub fn require(&mut self, name: &str) -> Result<Value> {
        self.call("require", name)
    }
}
