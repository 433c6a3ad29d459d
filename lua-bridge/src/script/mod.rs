//! Gameplay in Lua: modules, overrides, delegates, tasks, loaders and hot reload.

mod binding;
pub(crate) mod dispatch;
pub(crate) mod events;
mod instance;
pub(crate) mod loading;
mod spawn;
pub(crate) mod tasks;
mod validate;

pub use spawn::Spawn;

/// This layer's part of an `Env`.
#[derive(Default)]
pub(crate) struct ScriptState {
    modules: std::cell::RefCell<binding::Modules>,
    pub loading: loading::LoadingState,
    pub events: events::EventState,
    pub tasks: tasks::TaskState,
}
