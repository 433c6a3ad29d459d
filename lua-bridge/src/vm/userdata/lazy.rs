//! Tables and kinds of userdata that an `Env` makes on first use.
//!
//! Making one allocates, so a finalizer may make the same one meanwhile. The first to finish is kept.

use std::cell::OnceCell;

use super::block::{Block, KindId, block_at, push_hidden_metatable, register_kind};
use crate::error::Result;
use crate::vm::stack::refs::Ref;
use crate::vm::stack::slots::StackIndex;
use crate::vm::token::Lua;

/// Pushes the value that `cell` holds. The first time, `push_new` makes it.
#[inline]
pub(crate) fn push_lazy(
    lua: &mut Lua,
    cell: impl Fn(&Lua) -> &OnceCell<Ref>,
    push_new: impl FnOnce(&mut Lua) -> Result<StackIndex>,
) -> Result<StackIndex> {
    if cell(lua).get().is_none() {
        push_new(lua)?;
        let made = lua.pop_ref()?;
        _ = cell(lua).set(made);
    }
    lua.push_held(|lua| cell(lua).get()).map(|_| lua.top())
}

/// Registers a kind of userdata. `fill` gets the slot of its metatable.
#[cold]
pub(crate) fn new_kind(
    lua: &mut Lua,
    name: &str,
    fill: impl FnOnce(&mut Lua, StackIndex) -> Result<()>,
) -> Result<KindId> {
    let mut lua = lua.guard();
    let metatable = push_hidden_metatable(&mut lua, name)?;
    fill(&mut lua, metatable)?;
    register_kind(&mut lua, metatable)
}

/// The kind that `cell` holds. The first time, this is [`new_kind`].
pub(crate) fn lazy_kind(
    lua: &mut Lua,
    cell: impl Fn(&Lua) -> &OnceCell<KindId>,
    name: &str,
    fill: impl FnOnce(&mut Lua, StackIndex) -> Result<()>,
) -> Result<KindId> {
    match cell(lua).get() {
        Some(&kind) => Ok(kind),
        None => new_kind(lua, name, fill).map(|made| *cell(lua).get_or_init(|| made)),
    }
}

/// The userdata in a slot, if it is of a [`lazy_kind`].
pub(crate) fn block_of_kind<'a>(
    lua: &'a Lua,
    at: StackIndex,
    kind: &OnceCell<KindId>,
) -> Option<Block<'a>> {
    block_at(lua, at).filter(|block| Some(&block.kind()) == kind.get())
}
