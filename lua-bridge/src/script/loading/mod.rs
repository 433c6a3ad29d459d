//! Finding, loading and reloading modules.

mod quote;
mod reload;
mod require;
mod sources;
#[cfg(feature = "watch")]
mod watch;

use std::cell::{OnceCell, RefCell};

pub use reload::ReloadReport;
#[cfg(feature = "watch")]
pub use watch::ScriptWatcher;

use crate::error::Result;
use crate::value::Table;
use crate::vm::{Callable, Lua, StackIndex};

/// This folder's part of an `Env`.
#[derive(Default)]
pub(crate) struct LoadingState {
    /// Empty without the package library.
    package: OnceCell<require::Package>,
    sources: RefCell<sources::Sources>,
    /// Empty unless hot reload is on.
    modules: OnceCell<RefCell<reload::Modules>>,
}

/// Sets up `package.searchers`, and adds `Reload` to the `Bridge` table.
pub(crate) fn install_loading(lua: &mut Lua, bridge: &Table) -> Result<()> {
    require::install(lua)?;
    let reload = Callable::on_stack(|lua| {
        let name = <String as crate::FromLua>::from_slot(lua, StackIndex::new(1))
            .map_err(|error| error.in_argument(1))?;
        lua.reload(&name)?.push_as_table(lua)?;
        Ok(1)
    });
    let reload = lua.function_from(reload.named("Bridge.Reload"))?;
    bridge.raw_set(lua, "Reload", reload)
}

impl Lua {
    fn loading(&self) -> &LoadingState {
        &self.shared().script.loading
    }
}
