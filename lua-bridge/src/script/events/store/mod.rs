//! Keeps the listeners of every delegate.
//!
//! A `List` in Rust has a delegate's order and index. Each listener's Lua value is in a *cell*: an
//! integer key of the object's attachments. So it dies with the object, and the collector sees
//! cycles through it.
//!
//! Invariants:
//! - A list remembers a function without holding it, and relies on its cell for that. So a cell
//!   serves one listener, and is emptied or reused only after the list has forgotten the function.
//!   No list, cell or table of cells leaves this folder.
//! - Any allocation can run a finalizer that comes back here. So no borrow is held across one, and
//!   a listener joins its list in one step, after its last allocation.
//!
//! Each file uses only those before it: `list`, `cells`, `listeners`, `calls`, `reload`, `saved`.
//! The exception is `journal`, which `listeners` writes to.

#![allow(unsafe_code)]

pub(super) mod calls;
pub(super) mod cells;
pub(crate) mod journal;
mod list;
pub(crate) mod listeners;
pub(crate) mod reload;
pub(crate) mod saved;
