//! Tasks and latent functions.
//!
//! Invariants:
//! - A coroutine that is a task, or waits for the host, has one record, a `Coroutine`, under its
//!   address. Whoever removes the record tells the host.
//! - Such a coroutine has the *sentinel* in a to-be-closed slot: a task below its body, any other
//!   in the waiting frame. Closing that removes the record, whoever closes the coroutine.
//! - No `RefCell` is borrowed while Lua or a host closure runs, or while one is dropped.
//!
//! Each file uses only those before it: `state`, `coroutines`, `keepers`, `delivery`, `task`,
//! `latent`, `completion`, `bindings`, `asynchronous`. The exception is `asynchronous/jobs.rs`,
//! whose plain data `state` holds.

#[cfg(feature = "async")]
pub(super) mod asynchronous;
pub(super) mod bindings;
pub(super) mod completion;
mod coroutines;
pub(super) mod delivery;
pub(super) mod keepers;
pub(super) mod latent;
pub(super) mod state;
pub(super) mod task;
