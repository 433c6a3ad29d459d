//! The state of an `Env`: the one place that names every layer.

use crate::error::Result;
use crate::object::{
    Leftovers, Obj, ObjectState, Reach, end_lingering, free_waiting, push_as_table, recount,
    sweep_leftovers, unroot_unshared, update_held_roots,
};
pub(crate) use crate::script::close_objects;
use crate::script::{
    ScriptState, end_lost_objects, end_with_dependents, prune_all_listeners, settle_copies,
    settle_tasks,
};
#[cfg(feature = "debugger")]
pub(crate) use crate::tools::debugger::{note_chunk, notice_cue, serve_cue};
#[cfg(feature = "profiler")]
pub(crate) use crate::tools::profiler::take_sample;
use crate::value::ValueState;
use crate::vm::{Lua, StackIndex, VmState};

/// What all tokens of an `Env` share.
pub(crate) struct Shared {
    pub vm: VmState,
    pub value: ValueState,
    pub object: ObjectState,
    pub script: ScriptState,
    #[cfg(feature = "debugger")]
    pub debugger: crate::tools::debugger::DebuggerState,
    #[cfg(feature = "profiler")]
    pub profiler: crate::tools::profiler::ProfilerState,
    /// It is dropped last, since any of the others may hold the head of a chain.
    pub leftovers: Leftovers,
}

impl Shared {
    pub fn new(vm: VmState) -> Self {
        Self {
            vm,
            value: Default::default(),
            object: Default::default(),
            script: Default::default(),
            #[cfg(feature = "debugger")]
            debugger: Default::default(),
            #[cfg(feature = "profiler")]
            profiler: Default::default(),
            leftovers: Default::default(),
        }
    }
}

// With those that are re-exported above, these are the only calls that go from an earlier layer to
// a later one.

/// Does the deferred work of the later layers, just before the host gets control back.
pub(crate) fn deliver_deferred(lua: &mut Lua) {
    end_lost_objects(lua);
    free_waiting(lua);
    settle_tasks(lua);
    settle_copies(lua);
}

/// Gives back memory that has become free unseen, and returns whether more could. Runs no script.
pub(crate) fn reclaim(lua: &mut Lua) -> bool {
    sweep_leftovers(lua);
    prune_all_listeners(lua)
        | recount(lua)
        | unroot_unshared(lua)
        | update_held_roots(lua)
        | end_lingering(lua, false)
}

/// Pushes a table with the contents of the host container in a slot, if that is one.
pub(crate) fn push_container_as_table(lua: &mut Lua, at: StackIndex) -> Result<bool> {
    push_as_table(lua, at, false)
}

/// Lua has collected an object that it owns.
pub(crate) fn finalize_object(lua: &mut Lua, object: Obj) {
    end_with_dependents(lua, object, Reach::Garbage);
}
