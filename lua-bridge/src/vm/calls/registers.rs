//! The arguments and results of a leaf call, in which the VM runs a host function on the caller's
//! registers, with no frame.
//!
//! Invariant: while a [`Registers`] lives, no script runs and nothing is collected. These types are
//! opaque and tied to that one call, so a user's conversion can do no harm with them.

use std::alloc::Layout;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

use crate::vm::userdata::block::{Block, Tag};
use crate::vm::userdata::kinds::{KindId, MetatableId};
use crate::vm::{At, Lua, Peeked, backend};

/// Makes the results of a leaf call.
#[derive(Clone, Copy, Debug)]
pub struct Registers<'a> {
    lua: &'a Lua,
    invariant: PhantomData<*mut &'a ()>,
}

/// Defines a method that makes a result which needs no allocation.
macro_rules! results {
    ($($method:ident($($arg:ident: $ty:ty)?) => $primitive:ident;)*) => {$(
        #[cfg_attr(optimized, inline(always))]
        pub(crate) fn $method(self $(, $arg: $ty)?) -> Option<Register<'a>> {
            // SAFETY: these values are not collected.
            backend::$primitive($($arg)?).map(|value| self.hold(unsafe { Peeked::new(value) }))
        }
    )*};
}

impl<'a> Registers<'a> {
    /// A token for reading the `Env`'s state. Its slots are the calling script's, and mean nothing here.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn lua(self) -> &'a Lua {
        self.lua
    }

    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn hold(self, value: Peeked<'a>) -> Register<'a> {
        Register { registers: self, value }
    }

    results! {
        nil() => peeked_nil;
        boolean(value: bool) => peeked_boolean;
        integer(value: i64) => peeked_integer;
        float(value: f64) => peeked_float;
    }

    /// A string, if Lua has interned it already.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn string(self, bytes: &[u8]) -> Option<Register<'a>> {
        // SAFETY: the thread is running, and only the string table is read.
        unsafe {
            backend::peek_interned(self.lua.state(), bytes).map(|it| self.hold(Peeked::new(it)))
        }
    }

    /// A new userdata that holds a bitwise copy of a value, unless the collector is due.
    ///
    /// # Safety
    /// `T` needs no drop, and is what `kind` stores in place. `metatable` is that kind's. The value
    /// has moved if the result is used, so only one of the two may be.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) unsafe fn value<T>(
        self,
        (kind, metatable): (KindId, MetatableId),
        has_user_value: bool,
        value: &T,
    ) -> Option<Register<'a>> {
        let source = (std::ptr::from_ref(value).cast(), Layout::new::<T>());
        // SAFETY: the bytes are those of a `T`.
        unsafe { self.raw_value((kind, metatable), has_user_value, source) }
    }

    /// Like [`value`](Self::value), for a type that is known at run time.
    ///
    /// # Safety
    /// The same, for the value that has this address and layout.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) unsafe fn raw_value(
        self,
        (kind, metatable): (KindId, MetatableId),
        has_user_value: bool,
        (value, layout): (*const u8, Layout),
    ) -> Option<Register<'a>> {
        // SAFETY: a kind that needs no drop has no `__gc`, and the block is sized for the value.
        unsafe {
            let (size, state) = (Block::size(layout), self.lua.state());
            let (made, start) =
                backend::new_userdata(state, size, has_user_value, metatable.address())?;
            let block = Block::describe(start, kind, layout.align(), Tag::Value);
            block.payload::<u8>().copy_from_nonoverlapping(value, layout.size());
            Some(self.hold(Peeked::new(made)))
        }
    }
}

/// An argument or result of a leaf call.
#[derive(Clone, Copy)]
pub struct Register<'a> {
    registers: Registers<'a>,
    value: Peeked<'a>,
}

impl std::fmt::Debug for Register<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Register({})", self.lua().type_at(self.at()).name())
    }
}

impl<'a> Register<'a> {
    /// A token for reading the `Env`'s state. Its slots are the calling script's, and mean nothing here.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn lua(self) -> &'a Lua {
        self.registers.lua
    }

    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn at(self) -> At<'a> {
        At::Peeked(self.value)
    }
}

/// The arguments of a leaf call.
#[cfg(direct)]
#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    call: backend::LeafCall,
    count: usize,
    registers: Registers<'a>,
}

#[cfg(direct)]
impl<'a> Arguments<'a> {
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn get(self, position: usize) -> Register<'a> {
        assert!((1..=self.count).contains(&position));
        // SAFETY: `read` has padded the arguments up to that count.
        self.registers.hold(unsafe { Peeked::new(self.call.argument(position)) })
    }
}

/// A function with more results returns them through a frame.
const MAX_RESULTS: usize = 8;

/// The results of a leaf call so far.
pub struct Results<'a> {
    registers: Registers<'a>,
    values: [MaybeUninit<backend::RawValue>; MAX_RESULTS],
    count: usize,
}

impl std::fmt::Debug for Results<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Results({})", self.count)
    }
}

impl<'a> Results<'a> {
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn registers(&self) -> Registers<'a> {
        self.registers
    }

    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn add(&mut self, result: Register<'a>) -> Option<()> {
        self.values.get_mut(self.count)?.write(result.value.0);
        self.count += 1;
        Some(())
    }
}

#[cfg(direct)]
impl backend::LeafCall {
    #[cfg_attr(optimized, inline(always))]
    fn registers<'a>(self) -> Registers<'a> {
        // SAFETY: the thread is running, every older token is suspended, and `Register::lua` says
        // what this one may not do.
        Registers { lua: unsafe { Lua::new(self.state()) }, invariant: PhantomData }
    }

    /// Gives `read` the first `count` arguments by position; a missing one is nil.
    #[cfg_attr(optimized, inline(always))]
    pub fn read<R>(self, count: usize, read: impl for<'a> FnOnce(Arguments<'a>) -> R) -> R {
        self.pad_arguments(count);
        read(Arguments { call: self, count, registers: self.registers() })
    }

    /// Ends the call with the results that `make` adds, unless it declines.
    ///
    /// # Safety
    /// If this gives `Some`, the leaf returns that, and the call is not used again.
    #[cfg_attr(optimized, inline(always))]
    pub unsafe fn try_finish(
        self,
        make: impl for<'a> FnOnce(&mut Results<'a>) -> Option<()>,
    ) -> Option<std::ffi::c_int> {
        let values = [MaybeUninit::uninit(); MAX_RESULTS];
        let mut results = Results { registers: self.registers(), values, count: 0 };
        make(&mut results)?;
        let start = results.values.as_ptr().cast();
        // SAFETY: `add` has set that many, and nothing has been collected since.
        Some(unsafe { self.finish(std::slice::from_raw_parts(start, results.count)) })
    }
}

#[cfg(direct)]
impl backend::LeafFrame {
    /// Like [`LeafCall::try_finish`](backend::LeafCall::try_finish), for the current frame.
    ///
    /// # Safety
    /// The frame is current. If this gives `Some`, the leaf returns that, and the frame is not used
    /// again.
    #[cfg_attr(optimized, inline(always))]
    pub unsafe fn try_finish(
        self,
        make: impl for<'a> FnOnce(&mut Results<'a>) -> Option<()>,
    ) -> Option<std::ffi::c_int> {
        // SAFETY: making results reads no argument and runs no script.
        unsafe {
            self.leave(
                #[cfg_attr(optimized, inline(always))]
                |call| call.try_finish(make),
            )
        }
    }
}
