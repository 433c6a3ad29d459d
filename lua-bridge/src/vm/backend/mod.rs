//! The stack primitives, twice: `direct` reads the patched VM's structs, and `portable` uses the
//! public C API alone. Both have the same signatures and results.
//!
//! Every function needs a state that meets the invariants of `vm`. None raises. A function that
//! pushes needs `SCRATCH` free slots beyond its results.

#[cfg(direct)]
mod direct;
#[cfg(not(direct))]
mod portable;

use std::ffi::c_void;

use super::stack::refs::Ref;
use super::stack::slots::StackIndex;

#[cfg(direct)]
pub(super) use direct::*;
#[cfg(direct)]
pub(crate) use direct::{LeafCall, Peeked};
#[cfg(not(direct))]
pub(crate) use portable::Peeked;
#[cfg(not(direct))]
pub(super) use portable::*;

/// Where a Lua value is.
#[derive(Clone, Copy)]
pub(crate) enum At<'a> {
    /// A slot of the current frame. One above the top holds no value.
    Slot(StackIndex),
    /// An upvalue of the running C closure, counted from 1. A missing one holds no value.
    Upvalue(u8),
    /// A registry ref of this `Env`.
    Ref(&'a Ref),
    /// A value that has just been peeked at.
    Peeked(Peeked),
}

impl From<StackIndex> for At<'_> {
    #[inline(always)]
    fn from(index: StackIndex) -> Self {
        At::Slot(index)
    }
}

/// A full userdata, of ours or of another library.
#[derive(Clone, Copy)]
pub(super) struct RawUserdata {
    pub block: *mut u8,
    pub len: usize,
    pub metatable: *const c_void,
}

/// What a ref remembers of its value. Lua's collector never moves an object.
#[derive(Clone, Copy)]
pub(super) struct Identity {
    pub address: *mut c_void,
    /// The type in the low four bits; `direct` keeps the whole tag.
    pub tag: u8,
}
