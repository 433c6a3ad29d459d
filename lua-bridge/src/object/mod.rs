//! The host's types and objects, as scripts see them.
//!
//! Invariant: an address into an object or a struct is used only until Lua next runs, which any
//! allocation can cause. So values are converted first, and addresses are found last.
//!
//! A function whose name starts with `peek` is a shortcut. It runs no Lua and raises no error, and
//! its `None` only means that the ordinary path must do the work.
#![allow(unsafe_code)]

/// What one `Env` knows of each type, and how scripts reach its members.
mod types {
    pub mod catalog;
    pub mod extensions;
    pub mod index;
    pub mod instance;
    pub mod members;
    pub mod meta;
    pub mod metamethods;
    pub mod metatable;
    pub mod operators;
    #[cfg(feature = "debugger")]
    pub mod outline;
    pub mod properties;
    pub mod tables;
}

/// Things with an identity and a lifetime.
mod objects {
    pub mod access;
    pub mod bequests;
    pub mod convert;
    pub mod handle;
    pub mod holders;
    pub mod holds;
    pub mod leaks;
    pub mod lifetime;
    pub mod named;
    pub mod pins;
    pub mod read_only;
    pub mod refine;
    pub mod shown;
    pub mod table;
    pub mod ties;
    pub mod userdata;
    pub mod weak_fields;
    pub mod world;
}

/// Objects that others may be using: behind a pointer or a lock, lent, or borrowed by a future.
mod guarded {
    mod clones;
    pub mod leftovers;
    pub mod loans;
    pub mod locks;
    pub mod refs;
    pub mod sources;
    pub mod table;
}

/// Structs and containers, and views of their parts.
mod values {
    pub mod containers;
    pub mod fields;
    pub mod foreign;
    #[cfg(feature = "bevy_reflect")]
    pub mod found;
    pub mod map_walk;
    pub mod parts;
    pub mod place;
    pub mod push;
    pub mod read;
    pub mod saved;
    pub mod text;
    pub mod to_table;
    pub mod typed;
    pub mod views;
}

/// Parameters that refer to objects and values, and functions that are described at run time.
mod calls {
    pub mod borrows;
    pub mod buffer;
    pub mod by_name;
    pub mod c_body;
    #[cfg(direct)]
    pub mod c_leaf;
    pub mod chained;
    pub mod dynamic;
    pub mod in_use;
    pub mod outs;
    pub mod overloads;
    pub mod reference;
    pub mod references;
    pub mod thunks;
}

/// The host's memory that scripts are responsible for.
mod memory {
    pub mod accounts;
    pub mod footprint;
}

use std::cell::{Cell, OnceCell, RefCell};
use std::sync::atomic::{AtomicU32, Ordering};

use rustc_hash::FxHashSet;

use self::calls::in_use::InUse;
use self::guarded::table::Guards;
use self::memory::accounts::Accounts;
use self::objects::holders::Holders;
use self::objects::pins::Pins;
use self::objects::refine::MergedClasses;
use self::objects::shown::Retired;
use self::objects::table::{ObjectSlot, ObjectTable};
use self::objects::ties::Ties;
use self::objects::weak_fields::WeakFields;
use self::objects::world::Worlds;
use self::types::catalog::Namespace;
use self::types::meta::Metas;
use self::types::metamethods::Relays;
use self::values::map_walk::Drains;
use crate::vm::{Lua, Ref};

pub(crate) use self::calls::buffer::{fill_buffer, push_inputs, read_outputs, return_buffer};
pub(crate) use self::calls::by_name::call_by_name;
pub use self::calls::c_body::CBody;
pub use self::calls::chained::{Chained, Copier, Receiver};
pub(crate) use self::calls::dynamic::Invoker;
pub(crate) use self::calls::in_use::free_waiting;
pub use self::calls::outs::{InOut, Out};
pub use self::calls::reference::{Reference, reference_type};
pub(crate) use self::guarded::leftovers::{Leftovers, sweep_leftovers};
pub(crate) use self::guarded::loans::{Lending, lend};
pub use self::guarded::refs::{ObjMut, ObjRef, Waiting};
pub(crate) use self::guarded::sources::{OwnBox, Source, for_each_pointer};
pub(crate) use self::guarded::table::{
    disown_pointer, insert_guarded, note_lua_state, object_of_pointer, pointer_at,
    root_while_shared, unroot_unshared,
};
pub(crate) use self::memory::accounts::{open_account, recount};
pub(crate) use self::objects::access::{
    class_name, class_record, is_destroyed, is_known_dead, last_class, peek_instance,
    prefetch_objects,
};
pub(crate) use self::objects::bequests::{
    bequeath, end_bequest, end_lingering, free_bequests, inherit, kept_by_all, outliving_env,
};
pub(crate) use self::objects::convert::{OBJECT, is_read_only_at, is_valid_at, object_at};
pub(crate) use self::objects::handle::Packed;
pub use self::objects::handle::{AnyClass, Obj, Root};
pub use self::objects::holders::SmartPointer;
pub(crate) use self::objects::holders::{
    has_shared_pointers, holder_of, note_shared_pointer, root_held, update_held_roots,
};
pub(crate) use self::objects::holds::{end_hold, pinned_objects};
pub use self::objects::leaks::{ClassUsage, LeakReport, PinSite};
pub(crate) use self::objects::lifetime::{
    begin_closing, insert_boxed, insert_known, live_objects, release_object,
};
pub(crate) use self::objects::pins::{pin_at, pin_count, unpin_at};
pub use self::objects::read_only::read_only;
pub(crate) use self::objects::refine::{Fit, refine};
pub use self::objects::shown::{Disposal, Retirement, find};
pub(crate) use self::objects::shown::{
    check_unused, forget_if_collected, insert_shown, is_freed_by_lua, set_memory,
};
pub use self::objects::table::Ownership;
pub(crate) use self::objects::table::{Binding, Home};
pub use self::objects::ties::{Keep, PointerField, parent_of};
pub(crate) use self::objects::ties::{
    Memory, Reach, add_part, check_keepable, clear_fields, dependents_first, has_ties, keep_object,
    lose_object, note_result, remove_part, set_leaving, tie_of, with_parents,
};
pub(crate) use self::objects::userdata::{
    attachment_names, binding_of, has_attachments, hosted_state, instance_count,
    object_of_userdata, push_listener_cells, push_object, push_released, push_userdata,
    read_attachment, set_binding, update_binding, write_attachment,
};
pub use self::types::catalog::HostType;
pub(crate) use self::types::catalog::{
    Filter, find_function, has_type_resolver, is_visible, namespace_of, registered_type,
    set_visibility, type_of_shape, visible_names,
};
pub(crate) use self::types::extensions::extend_type;
pub(crate) use self::types::instance::{
    INDEX, create_instance_metatable, push_module_field, push_parent,
};
pub(crate) use self::types::meta::Meta;
pub(crate) use self::types::metamethods::{push_declared_function, update_metamethods};
#[cfg(feature = "debugger")]
pub(crate) use self::types::outline::{Outline, outline_at};
pub(crate) use self::types::tables::{create_host_table, type_name_of_table};
pub use self::values::foreign::Foreign;
pub(crate) use self::values::parts::values_equal;
pub(crate) use self::values::push::{push_as_table, push_value_copy};
pub(crate) use self::values::saved::{check_savable_type, push_restored_struct, push_saved_form};
pub(crate) use self::values::to_table::{is_data_table, push_plain_copy};
pub use self::values::typed::enum_type;
#[cfg(feature = "bevy_reflect")]
pub(crate) use self::{
    calls::outs::overwrite_argument,
    objects::read_only::make_top_read_only,
    types::catalog::name_rust_types,
    values::found::{IndirectArgument, push_found_view, push_indirect},
    values::push::{push_part, push_value},
    values::read::read_owned,
};
pub(crate) use crate::vm::{KEY, SELF, VALUE};

/// This layer's part of an `Env`.
#[derive(Default)]
pub(crate) struct ObjectState {
    id: EnvId,
    metas: Metas,
    namespace: RefCell<Namespace>,
    table: RefCell<ObjectTable>,
    /// Where the slots of `table` start, for the patched VM.
    slots: Cell<*const ObjectSlot>,
    /// The userdata of each object, by slot, held weakly.
    userdata: OnceCell<Ref>,
    guards: Guards,
    ties: Ties,
    bequests: objects::bequests::Bequests,
    holders: Holders,
    merged: MergedClasses,
    retired: Retired,
    in_use: InUse,
    pins: Pins,
    weak_fields: WeakFields,
    accounts: Accounts,
    drains: Drains,
    worlds: Worlds,
    /// The address of the `__index` of each stand-in for instances.
    stand_in_indexes: RefCell<FxHashSet<usize>>,
    relays: Relays,
    closing: Cell<bool>,
}

/// Tells one `Env`'s handles from another's. Never 0.
struct EnvId(u32);

impl Default for EnvId {
    fn default() -> Self {
        static ENVS: AtomicU32 = AtomicU32::new(0);
        Self(ENVS.fetch_add(1, Ordering::Relaxed) % u32::MAX + 1)
    }
}

#[cfg_attr(optimized, inline(always))]
fn object_state(lua: &Lua) -> &ObjectState {
    &lua.shared().object
}

#[cfg_attr(optimized, inline(always))]
fn env_id(lua: &Lua) -> u32 {
    object_state(lua).id.0
}

#[cfg_attr(optimized, inline(always))]
fn object_table(lua: &Lua) -> &RefCell<ObjectTable> {
    &object_state(lua).table
}

/// Runs a function as its destructor.
struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}
