//! The host's types and objects, as scripts see them.
//!
//! Invariant: an address into an object or a struct is used only until Lua next runs, which any
//! allocation can cause. So values are converted first, and places are resolved last.

mod by_name;
mod catalog;
mod containers;
mod dynamic;
mod entries;
mod footprint;
mod handle;
mod inspect;
mod lifetime;
mod map_walk;
mod marshal;
mod members;
mod meta;
mod metatable;
mod named;
mod params;
mod place;
mod quick;
mod quota;
mod referencer;
mod type_table;
pub(crate) mod typed;
mod views;
mod world;

use std::cell::{Cell, OnceCell, RefCell};
use std::sync::atomic::{AtomicU32, Ordering};

pub(crate) use by_name::call_by_name;
pub(crate) use catalog::Filter;
pub use catalog::HostType;
pub(crate) use dynamic::Invoker;
pub use entries::Ownership;
pub(crate) use entries::{Binding, Home};
pub use handle::{AnyClass, Obj, Root};
pub(crate) use handle::{OBJECT, Packed};
pub(crate) use members::Lookup;
pub(crate) use meta::MetaRef;
pub(crate) use metatable::operator_key;
pub use params::{InOut, Out};
pub use referencer::{ClassUsage, LeakReport, PinSite};
pub use typed::Foreign;

use crate::vm::{Lua, Ref, StackIndex};

/// The slots of a metamethod's arguments.
pub(crate) const SELF: StackIndex = StackIndex::new(1);
pub(crate) const KEY: StackIndex = StackIndex::new(2);
pub(crate) const VALUE: StackIndex = StackIndex::new(3);

/// This layer's part of an `Env`.
pub(crate) struct ObjectState {
    /// Tells this `Env`'s handles from others'. Never 0.
    tag: u32,
    metas: meta::Metas,
    catalog: RefCell<catalog::Catalog>,
    entries: RefCell<entries::Entries>,
    /// Where the slots of `entries` start, for the patched VM.
    slots: Cell<*const entries::Slot>,
    /// The userdata of each object, by slot, held weakly.
    userdata: OnceCell<Ref>,
    pins: referencer::Pins,
    accounts: quota::Accounts,
    drains: map_walk::Drains,
    worlds: world::Worlds,
    closing: Cell<bool>,
}

impl Default for ObjectState {
    fn default() -> Self {
        static ENVS: AtomicU32 = AtomicU32::new(0);
        Self {
            tag: ENVS.fetch_add(1, Ordering::Relaxed) % u32::MAX + 1,
            metas: Default::default(),
            catalog: Default::default(),
            entries: Default::default(),
            slots: Default::default(),
            userdata: Default::default(),
            pins: Default::default(),
            accounts: Default::default(),
            drains: Default::default(),
            worlds: Default::default(),
            closing: Default::default(),
        }
    }
}

impl Lua {
    #[inline(always)]
    fn objects(&self) -> &ObjectState {
        &self.shared().object
    }
}
