//! An `Env` as a *guest* in a state that another program owns, as in a module that `require` loads.
//!
//! With the `module` feature every `Env` is a guest, and without it none is. A guest uses Lua's
//! public API alone, and leaves the owner its allocator, its warnings and the threads' extra space.

mod closing;
mod old_lua;
mod seat;

use std::any::Any;
use std::cell::{Cell, OnceCell};
use std::ptr;

use lua_sys::*;

pub use self::closing::notice_closing;
pub(super) use self::closing::watch;
pub use self::old_lua::require_sound_coroutines;
pub use self::seat::join_state;
pub(super) use self::seat::shared_of;
use super::calls::deferred::run_deferred;
use super::memory::limit::host_memory;
use super::native_stack::enter;
use super::{Lua, Ref, State};
use crate::error::{Error, Result};

pub const IS_GUEST: bool = cfg!(feature = "module");

#[derive(Default)]
pub(super) struct Guest {
    /// How many of our callbacks and calls into Lua are on the native stack.
    depth: Cell<usize>,
    /// Has each userdata that awaits its finalizer as a weak value: see [`notice_closing`].
    watched: OnceCell<Ref>,
    /// The least that Lua's values have held on the host's heap since our last collection.
    least_held: Cell<usize>,
    /// The size of Lua's own heap after that collection.
    lua_heap: Cell<usize>,
    has_old_lua: Cell<bool>,
    /// See [`drop_last`].
    last: Cell<Option<Box<dyn Any>>>,
}

/// Drops a value once the guest has been freed.
pub fn drop_last(lua: &Lua, value: impl Any) {
    lua.vm().guest.last.set(Some(Box::new(value)));
}

/// Fails for a guest, which cannot have `what`.
pub fn require_own_vm(what: &str) -> Result<()> {
    match IS_GUEST {
        true => Err(Error::usage(format!(
            "{what} needs lua-bridge's own VM, but a module runs on the Lua of its host"
        ))),
        false => Ok(()),
    }
}

/// Runs a callback, or a call into Lua. No `longjmp` leaves either.
#[cfg_attr(optimized, inline(always))]
pub(super) fn counted<R>(lua: &mut Lua, body: impl FnOnce(&mut Lua) -> R) -> R {
    if !IS_GUEST {
        return body(lua);
    }
    lua.vm().guest.depth.update(|depth| depth + 1);
    lua.finally(body, |lua| lua.vm().guest.depth.update(|depth| depth - 1))
}

/// Whether this is a guest with none of its frames on the native stack. The owner has control then,
/// even if a script is running.
#[cfg_attr(optimized, inline(always))]
pub(super) fn is_idle(lua: &Lua) -> bool {
    IS_GUEST && lua.vm().guest.depth.get() == 0
}

/// Does, as a script calls a guest, what that has no other chance to do.
#[cfg_attr(optimized, inline(always))]
pub(super) fn catch_up(lua: &mut Lua) {
    const SLACK: usize = 1 << 20;
    if !IS_GUEST {
        return;
    }
    // SAFETY: this only asks. Inside a finalizer the answer is negative.
    let collector = |lua: &Lua| unsafe { lua_gc(lua.state(), LUA_GCISRUNNING) };
    if is_idle(lua) && lua.vm().deferred.is_due() && collector(lua) >= 0 {
        // The call that it belongs to has ended.
        if let Some(panic) = lua.vm().deferred.take_panic() {
            lua.vm().output.report_panic("the host panicked", panic);
        }
        run_deferred(lua);
    }
    // The owner's collector sees none of these bytes, and the public API cannot tell it of them.
    let (guest, held) = (&lua.vm().guest, host_memory(lua));
    guest.least_held.update(|least| least.min(held));
    let allowance = guest.least_held.get().saturating_mul(2).saturating_add(guest.lua_heap.get());
    if held.saturating_sub(SLACK) > allowance && collector(lua) > 0 {
        // SAFETY: a collection raises nothing, since finalizers run under their own protection.
        enter(lua, |lua| unsafe { lua_gc(lua.state(), LUA_GCCOLLECT) });
        let (guest, held) = (&lua.vm().guest, host_memory(lua));
        guest.least_held.set(held);
        guest.lua_heap.set(lua.used_memory() - held);
    }
}

/// Whether a token's guest is freed. Nothing else may then be done with the token.
#[cfg_attr(optimized, inline(always))]
pub(super) fn has_left(lua: &Lua) -> bool {
    IS_GUEST && ptr::from_ref(lua).cast::<()>() == ptr::dangling()
}

/// Raises the error of a function whose guest is freed.
///
/// # Safety
/// `state` is the running thread, and no frame between here and Lua needs a drop.
#[cold]
pub(super) unsafe fn raise_after_leaving(state: State) -> ! {
    // SAFETY: the message has no format, and the call does not return.
    unsafe {
        luaL_error(state, c"this function's module has been closed with its state".as_ptr());
        std::hint::unreachable_unchecked()
    }
}
