//! Bounds on what one conversion may take: its depth, and the memory of its copies.

use std::rc::Rc;

use crate::error::{Error, Result};
use crate::vm::{Lua, Ref, has_memory_limit, make_room, push_owner, recurse};

/// How deep conversions may nest. Each container and each user type on the way counts as one.
pub const MAX_DEPTH: usize = 200;

/// Notes bytes that a nested conversion takes on Rust's heap. One table can hold the same large
/// value many times over, so the copies must fit the memory limit, and the time limit.
#[inline]
pub(crate) fn count_copy(lua: &mut Lua, bytes: usize) -> Result<()> {
    let state = &lua.shared().value;
    if has_memory_limit(lua) {
        state.copied_ever.update(|ever| ever.wrapping_add(bytes));
        if state.depth.get() > 0 {
            let copied = state.copied.get().saturating_add(bytes);
            state.copied.set(copied);
            make_room(lua, copied)?;
        }
    }
    lua.check_time()
}

/// A count that wraps. It grows by the bytes of each copy that is made under a memory limit.
#[inline]
pub(super) fn copied_ever(lua: &Lua) -> usize {
    lua.shared().value.copied_ever.get()
}

/// Counts bytes on Rust's heap as Lua's, until the result has been dropped and Lua has collected.
/// May run finalizers.
pub(crate) fn charge_while_held(lua: &mut Lua, bytes: usize) -> Result<Option<Ref>> {
    // The coroutine or closure that comes with them takes about as much, and that is counted.
    const NEGLIGIBLE: usize = 256;
    if bytes <= NEGLIGIBLE {
        return Ok(None);
    }
    let mut lua = lua.guard();
    push_owner(&mut lua, None, Rc::new(()), bytes)?;
    lua.pop_ref().map(Some)
}

/// Runs one level of a conversion that may recurse.
pub(crate) fn nested<R>(lua: &mut Lua, body: impl FnOnce(&mut Lua) -> Result<R>) -> Result<R> {
    nested_by(lua, 1, body)
}

/// Runs a conversion whose result will lie `levels` deeper.
pub(crate) fn nested_by<R>(
    lua: &mut Lua,
    levels: usize,
    body: impl FnOnce(&mut Lua) -> Result<R>,
) -> Result<R> {
    let depth = lua.shared().value.depth.get();
    if depth + levels > MAX_DEPTH {
        let message =
            format!("nested deeper than {MAX_DEPTH} levels, or the value contains itself");
        return Err(Error::limit(message));
    }
    if depth == 0 {
        lua.shared().value.copied.set(0);
    }
    lua.shared().value.depth.set(depth + levels);
    lua.finally(|lua| recurse(lua, body), |lua| lua.shared().value.depth.set(depth))
}
