//! Gameplay in Lua: modules, overrides, delegates, tasks, loaders and hot reload.

pub(crate) mod loading;

pub use loading::*;

/// This layer's part of an `Env`.
#[derive(Default)]
pub(crate) struct ScriptState {
    pub loading: loading::LoadingState,
}
