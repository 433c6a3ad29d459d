//! Ends a guest's objects as its state closes, while all that they use is still whole.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

use super::IS_GUEST;
use crate::error::Result;
use crate::state::close_objects;
use crate::vm::{Lua, StackIndex, enter, push_lazy};

/// Does what an `Env` does before it closes its state, unless that is done.
pub(super) fn begin_closing(lua: &mut Lua) {
    if lua.vm().registry.spare_thread().is_some() {
        let close = AssertUnwindSafe(|| enter(lua, close_objects));
        catch_unwind(close).unwrap_or_else(|panic| lua.vm().deferred.keep_panic(panic));
        lua.vm().registry.spare.set(ptr::null_mut());
    }
}

/// Lets [`notice_closing`] serve the userdata in a slot.
pub(in crate::vm) fn watch(lua: &mut Lua, userdata: StackIndex) -> Result<()> {
    let mut lua = lua.guard();
    let watched =
        push_lazy(&mut lua, |lua| &lua.vm().guest.watched, |lua| lua.push_weak_table(false))?;
    let address = lua.address_at(userdata);
    lua.push_copy(userdata)?;
    lua.raw_set_index(watched, address as i64)
}

/// Ends the guest's objects if the running finalizer runs because the state is closing.
///
/// Lua finalizes the newest values first, and so the seat last, when `Deinitialize` would find its
/// object's functions and fields gone. But a collection clears weak values before it finalizes
/// them, and closing does not.
#[inline]
pub fn notice_closing(lua: &mut Lua) {
    // Without room on the stack to ask, the next finalizer does.
    if IS_GUEST && lua.vm().guest.depth.get() == 1 && is_watched(lua).unwrap_or(false) {
        begin_closing(lua);
    }
}

/// Whether the weak table still has the running function's first argument.
fn is_watched(lua: &mut Lua) -> Result<bool> {
    let (this, mut lua) = (StackIndex::new(1), lua.guard());
    let (watched, address) = (lua.next_slot(), lua.address_at(this));
    if !lua.push_held(|lua| lua.vm().guest.watched.get())? {
        return Ok(false);
    }
    lua.raw_get_index(watched, address as i64)?;
    Ok(lua.raw_equal_at(this, lua.top()))
}
