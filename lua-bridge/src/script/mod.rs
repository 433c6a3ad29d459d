//! Gameplay in Lua: modules, overrides, delegates, tasks, loaders and hot reload.

mod adopt;
mod events;
mod loading;
mod owner;
mod reload;
mod spawn;
mod tasks;

/// Modules, and the objects that are bound to them.
mod modules {
    pub mod binding;
    pub mod dispatch;
    pub mod module;
    pub mod validate;
}

use std::cell::{OnceCell, RefCell};

use self::events::state::EventState;
use self::loading::LoadingState;
use self::modules::binding::Modules;
use self::reload::records::ReloadState;
use self::tasks::state::TaskState;

pub use self::events::declare::{Delegate, DelegateArgs, Multicast, Slot};
pub use self::events::handles::{DelegateRef, MulticastRef};
pub use self::events::slot::SlotRef;
pub use self::events::store::listeners::Subscription;
pub(crate) use self::events::store::listeners::{listener_count, prune_all_listeners};
pub(crate) use self::loading::require::install_require;
pub(crate) use self::loading::sources::disable_package_path;
pub use self::modules::dispatch::dispatch_with_outs;
pub(crate) use self::modules::module::create_module;
pub use self::reload::report::ReloadReport;
pub(crate) use self::reload::searchers::enable_hot_reload;
#[cfg(feature = "watch")]
pub use self::reload::watch::ScriptWatcher;
pub use self::spawn::Spawn;
pub(crate) use self::spawn::{close_objects, end_object};
#[cfg(feature = "async")]
pub use self::tasks::asynchronous::call::Call;
#[cfg(feature = "async")]
pub use self::tasks::asynchronous::host::Async;
pub(crate) use self::tasks::bindings::start_from_script;
pub use self::tasks::completion::Completion;
pub(crate) use self::tasks::delivery::settle_tasks;
pub use self::tasks::latent::Pending;
pub use self::tasks::state::Task;

/// This layer's part of an `Env`.
#[derive(Default)]
pub(crate) struct ScriptState {
    modules: RefCell<Modules>,
    pub loading: LoadingState,
    pub events: EventState,
    pub tasks: TaskState,
    /// Empty unless hot reload is on.
    reload: OnceCell<RefCell<ReloadState>>,
}
