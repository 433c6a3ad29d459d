//! Finds and loads modules.

pub(super) mod quote;
pub(super) mod require;
pub(super) mod running;
pub(super) mod sources;

use std::cell::{OnceCell, RefCell};

use self::require::Package;
use self::running::Listeners;
use self::sources::Sources;
use crate::vm::Lua;

/// This folder's part of an `Env`.
#[derive(Default)]
pub(crate) struct LoadingState {
    /// Empty without the package library.
    package: OnceCell<Package>,
    pub(super) sources: RefCell<Sources>,
    /// The address of each loader that is running under hot reload, with the listeners that it has added.
    pub(super) running: RefCell<Vec<(usize, Listeners)>>,
}

pub(super) fn loading_state(lua: &Lua) -> &LoadingState {
    &lua.shared().script.loading
}
