//! Delegates and slots.
//!
//! Rust keeps each delegate's order and index (`store/list.rs`). The Lua values are in the object's
//! attachments (`store/listeners.rs`), so they die with it, and the collector sees cycles through them.
//!
//! Invariant: any allocation can run a finalizer that comes back here. So no borrow is held across
//! one, and a listener joins its list in one step, after its last allocation.

pub(super) mod declare;
pub(super) mod handles;
pub(super) mod proxy;
pub(super) mod role;
pub(super) mod slot;
pub(super) mod state;

/// Keeps the listeners. A list points to their functions without holding them, so memory safety
/// depends on this folder.
#[allow(unsafe_code)]
pub(super) mod store {
    pub mod calls;
    pub mod list;
    pub mod listeners;
    pub mod reload;
}
