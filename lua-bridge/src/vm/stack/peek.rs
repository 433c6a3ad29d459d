//! Shortcuts that look into tables and userdata without pushing what they pass through.
//!
//! Each may decline with `None`, and on the portable back end each always does. So a caller that
//! tries one has a general path too, which also makes every error.
//!
//! Invariant: a [`Peeked`] is used before Lua next runs or allocates, or else something else is known
//! to keep its value alive.

use std::cell::RefCell;

use crate::vm::backend;
use crate::vm::backend::{At, Peeked};
use crate::vm::debug::traceback::message_handler;
use crate::vm::token::Lua;

impl From<Peeked> for At<'_> {
    #[inline(always)]
    fn from(value: Peeked) -> Self {
        At::Peeked(value)
    }
}

/// Copies something out of a cell without counting the borrow. `read` changes nothing.
#[inline(always)]
pub(crate) fn read_unguarded<T, R: Copy + 'static>(
    cell: &RefCell<T>,
    read: impl FnOnce(&T) -> Option<R>,
) -> Option<R> {
    // SAFETY: nothing borrows the cell mutably while `read` runs, and the result borrows nothing.
    read(unsafe { cell.try_borrow_unguarded() }.ok()?)
}

/// Asks the processor to load some addresses into its cache. They need not be valid.
#[inline(always)]
pub(crate) fn prefetch(addresses: impl IntoIterator<Item = usize>) {
    for _address in addresses {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch never faults, and every x86-64 has it.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T0>(std::ptr::without_provenance(_address));
        }
    }
}

impl Lua {
    /// Prefetches an instance's fields at depth 0, the tables and userdata in them at 1, and at 2
    /// the objects that those stand for.
    #[inline(always)]
    pub(crate) fn prefetch_through(&self, instance: At, depth: u8) {
        // SAFETY: the token's invariants.
        unsafe { backend::prefetch_through(self.state(), instance, depth) }
    }

    /// The value at a place, unless it is nil.
    #[inline(always)]
    pub(crate) fn peek<'a>(&self, at: impl Into<At<'a>>) -> Option<Peeked> {
        // SAFETY: the token's invariants.
        unsafe { backend::peek(self.state(), at.into()) }
    }

    /// `table[key]`, raw, for a key that is a short string. `Some(None)` says that it is certainly nil.
    #[inline(always)]
    pub(crate) fn peek_entry<'a>(
        &self,
        table: impl Into<At<'a>>,
        key: impl Into<At<'a>>,
    ) -> Option<Option<Peeked>> {
        // SAFETY: the token's invariants.
        unsafe { backend::peek_entry(self.state(), table.into(), key.into()) }
    }

    /// `table[index]`, raw, unless it is nil.
    #[inline(always)]
    pub(crate) fn peek_item<'a>(&self, table: impl Into<At<'a>>, index: i64) -> Option<Peeked> {
        // SAFETY: the token's invariants.
        unsafe { backend::peek_item(self.state(), table.into(), index) }
    }

    /// Like [`peek_entry`](Self::peek_entry), and then in the tables that `__index` leads to.
    #[inline(always)]
    pub(crate) fn peek_field(&self, table: At, key: Peeked) -> Option<Option<Peeked>> {
        // SAFETY: the token's invariants.
        unsafe { backend::peek_field(self.state(), table, key.into()) }
    }

    /// Declines unless `count` values fit without the stack growing, which allocates.
    #[inline(always)]
    fn peek_room(&self, count: usize) -> Option<()> {
        // SAFETY: the token's invariants.
        unsafe { backend::has_room(self.state(), count) }.then_some(())
    }

    /// Like [`push_peeked`](Self::push_peeked), above the handler that a call needs.
    #[inline(always)]
    pub(crate) fn push_peeked_call<const N: usize>(&mut self, values: [Peeked; N]) -> Option<()> {
        self.peek_room(N + 1)?;
        // SAFETY: there is room, and this file's invariant keeps the values alive.
        unsafe {
            backend::push_function(self.state(), Some(message_handler));
            values.into_iter().for_each(|value| backend::push_copy(self.state(), value.into()));
        }
        Some(())
    }

    /// Pushes all of the values, or none.
    #[inline(always)]
    pub(crate) fn push_peeked<const N: usize>(&mut self, values: [Peeked; N]) -> Option<()> {
        self.peek_room(N)?;
        for value in values {
            // SAFETY: there is room, and this file's invariant keeps the value alive.
            unsafe { backend::push_copy(self.state(), value.into()) };
        }
        Some(())
    }
}
