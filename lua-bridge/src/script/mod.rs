//! Gameplay in Lua: modules, overrides, delegates, tasks, loaders and hot reload.
//!
//! Each part uses only those before it: `owner`, `loading`, `events`, `tasks`, `modules`, `reload`,
//! `saves`, `spawn`, `adopt`, `native`, `trace`, `pointers`, `scope`. Each folder gives the order
//! of its own files.
//!
//! `unsafe` is allowed only in `events/store/`, `tasks/latent.rs`, `tasks/asynchronous/host.rs`,
//! `adopt.rs`, `native.rs` and `scope.rs`.

mod adopt;
mod events;
mod loading;
mod modules;
pub mod native;
mod owner;
mod pointers;
mod reload;
mod saves;
mod scope;
mod spawn;
mod tasks;
mod trace;

use std::cell::{OnceCell, RefCell};

use self::events::member::Roles;
use self::events::proxy::Proxies;
use self::events::store::listeners::Store;
use self::events::successors::Successors;
use self::loading::package::Package;
use self::loading::running::RunningChunks;
use self::loading::sources::Sources;
use self::modules::state::Modules;
use self::reload::state::ReloadState;
use self::tasks::state::TaskState;
use crate::vm::Ref;

pub use self::events::declare::{Delegate, DelegateArgs, Multicast, Slot};
pub use self::events::handles::{DelegateRef, MulticastRef, SlotRef};

pub use self::events::store::listeners::Subscription;
pub(crate) use self::events::store::listeners::{listener_count, prune_all_listeners};
pub(crate) use self::loading::require::{install_require, note_package};
pub(crate) use self::loading::running::note_extensions;
pub(crate) use self::loading::sources::disable_package_path;
#[cfg(feature = "bevy_reflect")]
pub(crate) use self::modules::binding::end_owned;
pub use self::modules::dispatch::dispatch_with_outs;
pub(crate) use self::modules::module::create_module;
pub(crate) use self::native::end_lost_objects;
pub use self::pointers::ForeignObject;
pub(crate) use self::reload::copies::settle_copies;
pub use self::reload::report::ReloadReport;
pub(crate) use self::reload::searchers::enable_hot_reload;
#[cfg(feature = "watch")]
pub use self::reload::watch::ScriptWatcher;
pub(crate) use self::saves::restore::restore_from_script;
pub(crate) use self::saves::save::save_from_script;
pub use self::saves::save::{LeftOut, Saved, Saving};
pub use self::scope::{Lend, Scope};
pub use self::spawn::Spawn;
pub(crate) use self::spawn::{close_objects, end_with_dependents};
#[cfg(feature = "async")]
pub use self::tasks::asynchronous::call::Call;
#[cfg(feature = "async")]
pub use self::tasks::asynchronous::host::{Async, async_fn};
#[cfg(feature = "async")]
pub(crate) use self::tasks::asynchronous::supervised::{
    report_panics, run_cancellable, start_supervised,
};
pub(crate) use self::tasks::bindings::start_from_script;
pub use self::tasks::completion::Completion;
pub(crate) use self::tasks::delivery::settle_tasks;
pub use self::tasks::latent::Pending;
pub use self::tasks::state::Task;
#[cfg(any(feature = "debugger", feature = "profiler"))]
pub(crate) use self::tasks::task::is_task;
#[cfg(feature = "debugger")]
pub(crate) use self::{
    loading::quote::find_chunk, modules::state::module_at, tasks::task::known_coroutines,
};

/// This layer's part of an `Env`. Each field belongs to the file that defines its type.
#[derive(Default)]
pub(crate) struct ScriptState {
    /// Empty without the package library.
    package: OnceCell<Package>,
    sources: RefCell<Sources>,
    definitions: loading::defined::Definitions,
    running_chunks: RunningChunks,
    roles: Roles,
    successors: Successors,
    listeners: Store,
    proxies: Proxies,
    tasks: TaskState,
    lost: native::LostObjects,
    modules: RefCell<Modules>,
    /// The table of each of those, by its number.
    module_tables: RefCell<Vec<Option<Ref>>>,
    save_ids: RefCell<saves::ids::SaveIds>,
    /// Empty unless hot reload is on.
    reload: OnceCell<RefCell<ReloadState>>,
}
