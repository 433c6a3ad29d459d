//! Shortcuts that look into tables and userdata without pushing what they pass through.
//!
//! Each may decline with `None`, and on the portable back end each always does. So a caller that
//! tries one has a general path too, which also makes every error.
//!
//! Invariant: a [`Peeked`] is used before Lua next runs or allocates.

use super::Lua;
use super::backend::{self, At, Peeked};

impl From<Peeked> for At<'_> {
    #[inline(always)]
    fn from(value: Peeked) -> Self {
        At::Peeked(value)
    }
}

impl Lua {
    /// The value at a place, unless it is nil.
    #[inline(always)]
    pub(crate) fn peek<'a>(&self, at: impl Into<At<'a>>) -> Option<Peeked> {
        // SAFETY: the token's invariants.
        unsafe { backend::peek(self.state(), at.into()) }
    }

    /// `table[key]`, raw. `Some(None)` says that it is certainly nil.
    #[inline(always)]
    pub(crate) fn peek_entry<'a>(
        &self,
        table: impl Into<At<'a>>,
        key: impl Into<At<'a>>,
    ) -> Option<Option<Peeked>> {
        // SAFETY: the token's invariants.
        unsafe { backend::peek_entry(self.state(), table.into(), key.into()) }
    }

    /// The metatable of a table. `Some(None)` says that it certainly has none.
    #[inline(always)]
    pub(crate) fn peek_metatable<'a>(&self, table: impl Into<At<'a>>) -> Option<Option<Peeked>> {
        // SAFETY: the token's invariants.
        unsafe { backend::peek_metatable(self.state(), table.into()) }
    }

    /// A user value, counted from 1, unless it is nil.
    #[inline(always)]
    pub(crate) fn peek_user_value<'a>(&self, at: impl Into<At<'a>>, n: u8) -> Option<Peeked> {
        // SAFETY: the token's invariants.
        unsafe { backend::peek_user_value(self.state(), at.into(), n) }
    }

    /// Declines unless `count` values fit without the stack growing, which allocates.
    #[inline(always)]
    pub(crate) fn peek_room(&self, count: usize) -> Option<()> {
        // SAFETY: the token's invariants.
        unsafe { backend::has_room(self.state(), count) }.then_some(())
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
