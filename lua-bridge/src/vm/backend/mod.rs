//! The stack primitives, twice: `direct` reads the patched VM's structs, and `portable` uses the
//! public C API alone. Both have the same signatures and results.
//!
//! Every function needs a live thread whose current frame is a C function's, as a token's is. A
//! reader checks a slot against the top and an upvalue against the closure, so any [`At`] will do.
//! None raises, unless it says so. A function that pushes needs room for its results, and `SCRATCH`
//! more slots.

#[cfg(direct)]
mod direct;
pub mod limits;
#[cfg(not(direct))]
mod portable;

use std::ffi::c_void;
use std::marker::PhantomData;

use super::{Ref, StackIndex};

#[cfg(direct)]
pub(super) use direct::*;
#[cfg(direct)]
pub(crate) use direct::{LeafCall, LeafFrame};
#[cfg(not(direct))]
pub(super) use portable::*;

/// Where a Lua value is.
#[derive(Clone, Copy)]
pub(crate) enum At<'a> {
    /// A slot of the current frame. One above the top holds no value.
    Slot(StackIndex),
    /// An upvalue of the running C function, counted from 1. A missing one holds no value. Where
    /// no C function runs, asking for one fails an assertion in a debug build of Lua.
    Upvalue(u8),
    /// A registry ref of this `Env`.
    Ref(&'a Ref),
    /// A value that is on no stack.
    Peeked(Peeked<'a>),
}

/// A value that was read without being pushed. It borrows the token, which keeps scripts and the
/// collector's steps from running.
#[derive(Clone, Copy)]
pub(crate) struct Peeked<'a>(pub(super) RawValue, PhantomData<&'a ()>);

impl Peeked<'_> {
    /// # Safety
    /// The value stays alive for as long as the result is used.
    #[cfg_attr(optimized, inline(always))]
    pub(super) unsafe fn new(value: RawValue) -> Self {
        Self(value, PhantomData)
    }

    /// Lifts the borrow, to keep the value beside whatever keeps it alive.
    ///
    /// # Safety
    /// The result is used only while the value is alive.
    #[cfg_attr(optimized, inline(always))]
    pub unsafe fn anchored(self) -> Peeked<'static> {
        Peeked(self.0, PhantomData)
    }
}

impl<'a> From<Peeked<'a>> for At<'a> {
    #[cfg_attr(optimized, inline(always))]
    fn from(value: Peeked<'a>) -> Self {
        At::Peeked(value)
    }
}

impl From<StackIndex> for At<'_> {
    #[cfg_attr(optimized, inline(always))]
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
