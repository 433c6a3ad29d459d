//! Tasks and latent functions.
//!
//! Invariants:
//! - A coroutine that is a task, or waits for the host, has one [`Coroutine`], under its address.
//!   Whoever removes the record tells the host.
//! - Such a coroutine has the sentinel in a to-be-closed slot: a task under its body, any other in
//!   the waiting frame. So the record goes with the coroutine, whoever closes it.
//! - No `RefCell` is borrowed while Lua or a host closure runs, or while one is dropped.

#[cfg(feature = "async")]
pub(super) mod asynchronous;
pub(super) mod bindings;
pub(super) mod completion;
pub(super) mod coroutines;
pub(super) mod delivery;
pub(super) mod keepers;
pub(super) mod latent;
pub(super) mod state;
pub(super) mod task;
