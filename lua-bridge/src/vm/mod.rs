//! The Lua state, and a checked view of its stack for the layers above.
//!
//! Invariants:
//! - Lua's `longjmp` crosses only frames of this module that have nothing to drop. Whatever can
//!   raise runs under [`protect`](Lua::protect) or [`call_slots`](Lua::call_slots), or after the
//!   trampoline has finished with the callback.
//! - A token's thread is the running one, or the idle main thread, and its current frame is a
//!   C frame. Its slots stay put while the token is only read.
//! - An operation that fails may leave values on the stack. Its public caller holds a
//!   [`StackGuard`]; a callback's frame is discarded by Lua.
//!
//! The modules here are private, so the layers above get only what `tools` and the list below name,
//! and the `pub(crate)` methods of those types. Their safe code keeps two rules that nothing
//! checks: it pops and overwrites only slots that it pushed or was given, and it never mixes the
//! values of two `Env`s.

#![allow(unsafe_code)]

mod backend;
mod guest;
mod interrupts;
mod native_stack;
mod state;
mod token;
#[cfg(any(feature = "debugger", feature = "profiler"))]
pub(crate) mod tools;

/// The current frame's values, and the tables and refs that they come from.
mod stack {
    pub mod guard;
    pub mod peek;
    pub mod refs;
    pub mod scans;
    pub mod slots;
    pub mod tables;
}

/// Calls in both directions, and the errors that cross with them.
mod calls {
    pub mod closure;
    pub mod deferred;
    pub mod failure;
    pub mod forward;
    pub mod load;
    pub mod metamethods;
    pub mod protect;
    pub mod registers;
    pub mod trampoline;
}

/// Our userdata: their layout, their payloads, and what the patched VM knows of them.
mod userdata {
    pub mod block;
    pub mod boxes;
    pub mod kinds;
    pub mod shortcuts;
    pub mod stand_ins;
}

/// Resuming and suspending.
mod coroutines {
    pub mod obstacles;
    pub mod suspend;
    pub mod thread;
}

/// The allocator, the memory limit and the collector.
mod memory {
    pub mod allocator;
    pub mod gc;
    pub mod limit;
    pub mod pool;
    pub mod reclaim;
    pub mod recording;
}

/// Looking at running scripts.
mod debug {
    pub mod frames;
    pub mod getinfo;
    pub mod heap;
    pub mod hooks;
    pub mod inspect;
    pub mod records;
    pub mod traceback;
    pub mod upvalues;
}

/// The host's output sinks and destructors.
mod host {
    pub mod contained;
    pub mod output;
}

/// Lua's standard libraries.
mod libraries {
    pub mod finalizers;
    pub mod standard;
}

pub(crate) use self::backend::{At, Peeked};
#[cfg(direct)]
pub(crate) use self::backend::{LeafCall, LeafFrame};
pub(crate) use self::calls::closure::{
    Callable, Label, Leaf, Opaque, PushDefault, closure_data, push_callable, push_closure,
    push_revocable,
};
#[cfg(any(feature = "async", feature = "debugger"))]
pub(crate) use self::calls::deferred::catch_panic;
pub(crate) use self::calls::deferred::{DeferredFlag, drop_panic, has_panic, panic_text};
pub(crate) use self::calls::failure::{forget_error_values, push_error_value};
pub(crate) use self::calls::forward::{Next, PEEKED_ARGUMENTS, call_top, forwarding_function};
pub(crate) use self::calls::load::{dump_function, push_chunk};
pub(crate) use self::calls::metamethods::{Event, KEY, SELF, VALUE, next_checked};
#[cfg(direct)]
pub use self::calls::registers::Arguments;
pub use self::calls::registers::{Register, Registers, Results};
pub(crate) use self::calls::trampoline::{
    CFunction, RawFunction, State, c_function, guarded, guarded_entry, return_or_raise,
};
pub(crate) use self::coroutines::obstacles::{is_loop_generator, obstacle_to_yield};
pub(crate) use self::coroutines::suspend::{Pause, Protected, Suspender};
pub use self::coroutines::thread::ThreadStatus;
pub(crate) use self::coroutines::thread::{
    can_yield, close_thread_at, continue_at, has_yielded_at, push_running_thread, resume_at,
    running_thread, thread_status_at, wrap_in_thread,
};
pub use self::debug::frames::Frame;
pub(crate) use self::debug::frames::{Variables, frames_at, push_variables};
pub(crate) use self::debug::getinfo::set_getinfo;
pub(crate) use self::debug::heap::{HeapWalk, RefSlot};
pub use self::debug::hooks::{HookEvent, HookOn};
pub(crate) use self::debug::inspect::show_value;
pub(crate) use self::debug::upvalues::{
    function_place, function_source, is_lua_function_at, join_upvalue, local_holding, push_callers,
    push_upvalue, set_upvalue, source_address,
};
pub(crate) use self::guest::{IS_GUEST, join_state, notice_closing, require_sound_coroutines};
pub use self::guest::{drop_last, require_own_vm};
pub(crate) use self::host::contained::{Contained, contain};
pub(crate) use self::host::output::{Output, drop_quietly, report_failure, report_quietly};
pub use self::interrupts::clock::Clock;
pub use self::interrupts::signals::CancelHandle;
#[cfg(feature = "async")]
pub(crate) use self::interrupts::{
    CancelCheck,
    cancel_check::{is_cancel_requested, with_cancel_check},
};
pub(crate) use self::interrupts::{
    cancel_count, despite_stop, enable_interrupts, is_out_of_time, timed,
};
pub(crate) use self::libraries::finalizers::{
    refuse_script_finalizers, set_finalizing_metatable, set_metatable_at,
};
pub use self::libraries::standard::Libraries;
pub(crate) use self::libraries::standard::{
    OptIn, OptIns, after_require, has_opted_in, open_libraries,
};
pub(crate) use self::memory::allocator::Memory;
pub use self::memory::gc::GcMode;
pub(crate) use self::memory::limit::{
    charge, collection_count, count_host_memory, despite_limit, has_memory_limit, make_room,
    refund, without_collector,
};
pub(crate) use self::memory::reclaim::keep_reclaiming;
pub(crate) use self::memory::recording::{is_recorded, record_allocations};
pub(crate) use self::native_stack::{enter, recurse, stay_on_stack};
pub use self::stack::guard::StackGuard;
pub(crate) use self::stack::peek::{prefetch, read_unguarded};
pub(crate) use self::stack::refs::{Handle, Ref, push_lazy};
pub(crate) use self::stack::scans::{
    AddressSet, add_entries, each_value_address, key_digest, push_pairs_where, read_pairs,
    replace_entries, swap_entries,
};
pub(crate) use self::stack::slots::LuaType;
pub use self::stack::slots::StackIndex;
pub(crate) use self::state::{OwnedState, VmState};
pub use self::token::Lua;
pub(crate) use self::userdata::block::{
    Block, MAX_ALIGN, Tag, UserValue, block_at, block_with_metatable, change_kind, push_block,
    push_closable, push_lazy_user_value, push_plain_user_values, push_user_value, return_value,
    set_plain_user_values, set_user_value,
};
pub(crate) use self::userdata::boxes::{
    box_owner, change_box_charge, hold_box, push_anchor, push_box, push_owner, recount_boxes,
    revoke, set_box_finalizer,
};
pub(crate) use self::userdata::kinds::{
    KindId, MetatableId, block_of_kind, lazy_kind, metatable_id, push_hidden_metatable,
    push_kind_metatable, register_kind,
};
pub(crate) use self::userdata::shortcuts::{
    InstanceParts, keeping_mark, mark_metatable, peek_instance_id, set_metamethod,
};
pub(crate) use self::userdata::stand_ins::{Copies, update_stand_in};

/// The back end that this build uses: `"direct"` or `"portable"`.
pub const BACK_END: &str = if cfg!(direct) { "direct" } else { "portable" };

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use super::*;
    use crate::{Env, Result};

    #[test]
    fn arguments_that_would_corrupt_memory_panic() {
        let mistakes: [fn(&mut Lua) -> Result<()>; 4] = [
            |lua| push_closure(lua, c_function(|_| Ok(0)), &[At::Slot(StackIndex::new(1)); 256]),
            // A C function claims a result that it has not pushed.
            |lua| {
                lua.push_handler()?;
                lua.push_function(c_function(|_| Ok(1)))?;
                lua.call_slots(StackIndex::new(1))
            },
            |lua| lua.push_registry_table(c"_IO_output").map(drop),
            // This would wrap the wrappers, which need their own upvalues.
            |lua| open_libraries(lua, Libraries::ALL),
        ];
        for (number, mistake) in mistakes.into_iter().enumerate() {
            let mut env = Env::new().unwrap();
            assert!(catch_unwind(AssertUnwindSafe(|| mistake(&mut env))).is_err(), "{number}");
        }
    }
}
