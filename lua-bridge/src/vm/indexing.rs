//! `__index` and `__newindex` with a shortcut, which needs no native frame if it calls nothing.

use std::ffi::c_int;

use super::trampoline::{conjure, run};
use super::{At, Lua, LuaType, Peeked, StackIndex, State, backend, guarded};
use crate::error::Result;

/// A script's `target[key]`.
#[derive(Clone, Copy)]
pub(crate) struct Indexing {
    /// The metamethod's first upvalue.
    pub members: Peeked,
    pub target: Peeked,
    pub key: Peeked,
}

/// # Safety
/// Lua calls this, as a closure that `set_indexing` made with an `S` and an `F`.
unsafe extern "C-unwind" fn both<S, F>(state: State) -> c_int
where
    S: Fn(&mut Lua, Indexing) -> Option<usize> + Copy,
    F: Fn(&mut Lua) -> Result<usize> + Copy,
{
    // SAFETY: the first upvalue is a table; only the full `debug` library can change that.
    unsafe {
        let count = backend::peek_indexing(state).and_then(|[members, target, key]| {
            guarded(state, |lua| Ok(conjure::<S>()(lua, Indexing { members, target, key })))
        });
        count.map_or_else(|| run::<F>(state), |count| count as c_int)
    }
}

impl Lua {
    /// Like [`set_entry`](Self::set_entry), for a metamethod that runs `general` if `shortcut`
    /// declines. The first upvalue is a table.
    pub(crate) fn set_indexing<S, F>(
        &mut self,
        metatable: StackIndex,
        name: &str,
        (_shortcut, _general): (S, F),
        upvalues: &[At],
    ) -> Result<()>
    where
        S: Fn(&mut Lua, Indexing) -> Option<usize> + Copy + 'static,
        F: Fn(&mut Lua) -> Result<usize> + Copy + 'static,
    {
        assert!(self.type_at(upvalues[0]) == LuaType::Table);
        self.set_entry(metatable, name, both::<S, F>, upvalues)
    }
}
