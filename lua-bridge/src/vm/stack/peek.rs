//! Shortcuts that read tables without pushing what they pass through, and prefetching.
//!
//! Each may decline with `None`, and on the portable back end each always does. So a caller that
//! tries one has a general path too, which also makes every error.

use std::cell::RefCell;

use crate::vm::debug::traceback::message_handler;
use crate::vm::{At, Lua, Peeked, Ref, backend};

impl Lua {
    /// Prefetches an instance's fields at depth 0, the tables and userdata in them at 1, and at 2
    /// the objects that those stand for.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn prefetch_through(&self, instance: At, depth: u8) {
        // SAFETY: the back end checks that the value is a table, and changes nothing.
        unsafe { backend::prefetch_through(self.state(), instance, depth) }
    }

    /// The value at a place, unless it is nil.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn peek(&self, at: At) -> Option<Peeked<'_>> {
        // SAFETY: the value is alive now, and a collection needs `&mut Lua`.
        unsafe { backend::peek(self.state(), at).map(|it| Peeked::new(it)) }
    }

    /// The value of a ref in a list that the `Env`'s state holds.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn peek_held(
        &self,
        list: &RefCell<Vec<Option<Ref>>>,
        index: usize,
    ) -> Option<Peeked<'_>> {
        // SAFETY: the closure only indexes the list.
        unsafe { read_unguarded(list, |list| self.peek(list.get(index)?.as_ref()?.at())) }
    }

    /// `table[key]`, raw, for a key that is a short string. `Some(None)` says that it is certainly
    /// nil.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn peek_entry(&self, table: At, key: At) -> Option<Option<Peeked<'_>>> {
        // SAFETY: the back end checks both types. The value lives until a collection.
        unsafe { Some(backend::peek_entry(self.state(), table, key)?.map(|it| Peeked::new(it))) }
    }

    /// `table[index]`, raw, unless it is nil.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn peek_item(&self, table: At, index: i64) -> Option<Peeked<'_>> {
        // SAFETY: the back end checks the type and the index. The value lives until a collection.
        unsafe { backend::peek_item(self.state(), table, index).map(|it| Peeked::new(it)) }
    }

    /// Like [`peek_entry`](Self::peek_entry), and then in the tables that `__index` leads to.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn peek_field(&self, table: At, key: At) -> Option<Option<Peeked<'_>>> {
        // SAFETY: the back end checks both types. The value lives until a collection.
        unsafe { Some(backend::peek_field(self.state(), table, key)?.map(|it| Peeked::new(it))) }
    }

    /// Pushes all the values that `peek` finds, or none. With `as_call`, the message handler of a
    /// call goes first. It declines if the stack would have to grow, which allocates.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn push_peeked<const N: usize>(
        &mut self,
        as_call: bool,
        peek: impl FnOnce(&Lua) -> Option<[Peeked<'_>; N]>,
    ) -> Option<()> {
        let (values, state) = (peek(self)?, self.state());
        // SAFETY: the room is checked first, and a push without growth collects nothing.
        unsafe {
            backend::has_room(state, N + usize::from(as_call)).then_some(())?;
            if as_call {
                backend::push_function(state, Some(message_handler));
            }
            values.into_iter().for_each(|value| backend::push_copy(state, value.into()));
        }
        Some(())
    }
}

/// Reads a cell without counting the borrow, which a hot path would notice.
///
/// # Safety
/// `read` does not borrow the cell mutably.
#[cfg_attr(optimized, inline(always))]
pub unsafe fn read_unguarded<T, R>(
    cell: &RefCell<T>,
    read: impl FnOnce(&T) -> Option<R>,
) -> Option<R> {
    // SAFETY: only `read` runs while the reference lives, and its result cannot keep that.
    read(unsafe { cell.try_borrow_unguarded() }.ok()?)
}

/// Asks the processor to load some addresses into its cache. They need not be valid.
#[cfg_attr(optimized, inline(always))]
pub fn prefetch(addresses: impl IntoIterator<Item = usize>) {
    for _address in addresses {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch never faults, and every x86-64 has it.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T0>(std::ptr::without_provenance(_address));
        }
    }
}
