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

#![allow(unsafe_code)]

mod backend;
mod boxes;
mod closure;
mod contained;
mod failure;
mod finalizers;
mod frames;
mod gc;
mod guard;
mod hooks;
mod inspect;
mod interrupts;
mod libraries;
mod load;
mod memory;
mod native_stack;
mod output;
mod owner;
mod peek;
mod pool;
mod protect;
mod refs;
mod registers;
mod scans;
mod shortcuts;
mod stack;
mod suspend;
mod tables;
mod thread;
mod tidying;
mod token;
mod traceback;
mod trampoline;
mod upvalues;
mod userdata;

#[cfg(direct)]
pub(crate) use backend::LeafCall;
pub(crate) use backend::{At, Peeked};
pub(crate) use closure::{Callable, Fallback, Label, Leaf};
pub(crate) use contained::{Contained, contain};
pub(crate) use failure::discard;
pub use frames::Frame;
pub(crate) use frames::Variables;
pub use gc::GcMode;
pub use guard::StackGuard;
pub use hooks::{HookEvent, HookOn};
pub use interrupts::{CancelHandle, Clock};
pub use libraries::Libraries;
pub(crate) use libraries::OptIns;
pub(crate) use memory::Memory;
pub(crate) use native_stack::WhenShort;
pub(crate) use output::Output;
pub(crate) use owner::{Owner, VmState};
pub(crate) use peek::{glance, prefetch};
pub(crate) use refs::Ref;
#[cfg(direct)]
pub use registers::Arguments;
pub use registers::{Register, Registers, Results};
pub(crate) use scans::Addresses;
pub(crate) use shortcuts::InstanceParts;
pub(crate) use stack::LuaType;
pub use stack::StackIndex;
pub(crate) use suspend::{Bell, Pause, Protected, Suspender};
pub use thread::ThreadStatus;
pub use token::Lua;
pub(crate) use trampoline::{Entry, State, entry, guarded};
pub(crate) use userdata::{Block, KindId, Seal, Tag};

/// The back end that this build uses: `"direct"` or `"portable"`.
pub const BACK_END: &str = if cfg!(direct) { "direct" } else { "portable" };
