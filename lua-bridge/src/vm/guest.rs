//! An `Env` as a *guest* in a state that another program owns, as in a module that `require` loads.
//!
//! With the `module` feature every `Env` is a guest, and without it none is. A guest uses Lua's
//! public API alone, and leaves the owner its allocator, its warnings and the threads' extra space.
//!
//! The registry holds the guest's *seat*: a userdata that points to its [`Shared`]. The key is an
//! address in this library, so that each library in a state has its own. The seat's finalizer frees
//! the guest. Older finalizers may still call its functions, which then raise an error.

use std::any::Any;
use std::cell::{Cell, OnceCell};
use std::ffi::{c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{self, NonNull};
use std::sync::Once;
use std::sync::atomic::AtomicU8;

use lua_sys::*;

use super::calls::deferred::run_deferred;
use super::debug::records::c_prefix;
use super::host::output::Output;
use super::memory::limit::host_memory;
use super::native_stack::enter;
use super::state::{finish_opening, free_shared};
use super::{Lua, Ref, StackIndex, State, backend, push_lazy};
use crate::error::{Error, Result};
use crate::state::{Shared, close_objects};

pub const IS_GUEST: bool = cfg!(feature = "module");

#[derive(Default)]
pub(super) struct Guest {
    /// How many of our callbacks and calls into Lua are on the native stack.
    depth: Cell<usize>,
    /// Has each userdata that awaits its finalizer as a weak value: see [`notice_closing`].
    watched: OnceCell<Ref>,
    is_closing: Cell<bool>,
    /// What Lua's values may hold on the host's heap, beyond `SLACK`, until the next collection.
    allowance: Cell<usize>,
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

fn seat_key() -> *const c_void {
    // Unlike a constant, this is never merged with another library's.
    static KEY: AtomicU8 = AtomicU8::new(0);
    (&raw const KEY).cast()
}

/// The seat's memory, or null if this library has none in the state. It holds null once the guest is
/// freed.
///
/// # Safety
/// `state` is a live thread.
#[inline]
unsafe fn seat(state: State) -> *mut *mut Shared {
    // SAFETY: none of these raises. Should the stack be unable to grow, Lua still has spare slots.
    unsafe {
        lua_checkstack(state, 1);
        lua_rawgetp(state, LUA_REGISTRYINDEX, seat_key());
        let seat = lua_touserdata(state, -1);
        lua_pop(state, 1);
        seat.cast()
    }
}

/// The guest that this library has in a state, unless it is freed.
///
/// # Safety
/// `state` is a live thread.
#[inline]
pub(super) unsafe fn shared_of(state: State) -> Option<NonNull<Shared>> {
    // SAFETY: only `take_seat` makes a seat, and the registry keeps it until the state is freed.
    unsafe { NonNull::new(*seat(state).as_ref()?) }
}

/// The token of this library's guest in a state, and whether `make` has just made that guest.
///
/// # Safety
/// `state` is the running thread of a Lua 5.4, or its idle main thread, and is not inside a hook.
/// While the token is in use no other is.
pub unsafe fn join_state<'a>(
    state: State,
    make: impl FnOnce() -> Shared,
) -> Result<(&'a mut Lua, bool)> {
    static PINNED: Once = Once::new();
    if !IS_GUEST {
        return Err(Error::usage("only a build with the `module` feature can join another's state"));
    }
    // SAFETY: the thread is live, and has room for `take_seat`. The seat's finalizer alone frees the
    // box, which nothing uses before `finish_opening`.
    unsafe {
        if shared_of(state).is_some() {
            return Ok((Lua::new(state), false));
        }
        // A state that is closing takes on no more finalizers, and says so only in this way.
        if !seat(state).is_null() || lua_gc(state, LUA_GCISRUNNING) < 0 {
            return Err(Error::usage("a module cannot be opened by a finalizer"));
        }
        if lua_checkstack(state, LUA_MINSTACK) == 0 {
            return Err(Error::limit("stack overflow"));
        }
        if backend::protect(state, 0, &|state| take_seat(state)) != LUA_OK {
            let is_text = lua_type(state, -1) == LUA_TSTRING;
            let text = if is_text { lua_tostring(state, -1) } else { ptr::null() };
            let error = Error::usage(c_prefix(text, 1024));
            lua_pop(state, 1);
            return Err(error);
        }
        PINNED.call_once(pin_library);
        seat(state).write(Box::into_raw(Box::new(make())));
        finish_opening(Lua::new(state)).inspect_err(|_| leave_seat(state))?;
        Ok((Lua::new(state), true))
    }
}

/// Keeps Lua from unloading this library with the state. Its statics would be lost each time, and
/// its threads and thread-local destructors would lose their code.
fn pin_library() {
    // SAFETY: `dladdr` fills in the record, whose name lasts as long as the library. With these flags
    // `dlopen` only counts one more use, which is never given back.
    #[cfg(all(unix, not(target_family = "wasm")))]
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(seat_key(), &mut found) != 0 {
            libc::dlopen(found.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        }
    }
    #[cfg(windows)]
    {
        const PIN_BY_ADDRESS: u32 = 1 | 4;
        #[link(name = "kernel32")]
        unsafe extern "system" {
            fn GetModuleHandleExW(flags: u32, address: *const c_void, found: &mut usize) -> c_int;
        }
        // SAFETY: with these flags the address is only looked up.
        unsafe { GetModuleHandleExW(PIN_BY_ADDRESS, seat_key(), &mut 0) };
    }
}

/// Raises: out of memory, or for a Lua with another version or other numbers.
unsafe fn take_seat(state: State) {
    unsafe extern "C-unwind" fn finalize(state: State) -> c_int {
        // SAFETY: Lua calls this on its running thread, and only as the state closes.
        unsafe {
            if shared_of(state).is_some() {
                let lua = Lua::new(state);
                // With our frames below, as after `os.exit(0, true)`, the guest is still in use.
                if is_idle(lua) {
                    begin_closing(lua);
                    leave_seat(state);
                } else {
                    lua.vm().registry.spare.set(ptr::null_mut());
                    seat(state).write(ptr::null_mut());
                }
            }
        }
        0
    }
    // SAFETY: the caller protects this, and has made room.
    unsafe {
        luaL_checkversion(state);
        let seat = lua_newuserdatauv(state, size_of::<*mut Shared>(), 0);
        seat.cast::<*mut Shared>().write(ptr::null_mut());
        lua_createtable(state, 0, 1);
        lua_pushcclosure(state, Some(finalize), 0);
        lua_setfield(state, -2, c"__gc".as_ptr());
        lua_pushvalue(state, -2);
        lua_rawsetp(state, LUA_REGISTRYINDEX, seat_key());
        lua_setmetatable(state, -2);
        lua_pop(state, 1);
    }
}

/// Frees the guest.
///
/// # Safety
/// `state` is a live thread that has one, and no token of it is used again.
unsafe fn leave_seat(state: State) {
    // SAFETY: the seat has the pointer of `join_state`'s box, and loses it here.
    let shared = unsafe { Box::from_raw(seat(state).replace(ptr::null_mut())) };
    shared.vm.registry.spare.set(ptr::null_mut());
    let last = shared.vm.guest.last.take();
    free_shared(shared);
    Output::default().drop_quietly(last);
}

/// Does what an `Env` does before it closes its state.
fn begin_closing(lua: &mut Lua) {
    if !lua.vm().guest.is_closing.replace(true) {
        let close = AssertUnwindSafe(|| enter(lua, close_objects));
        catch_unwind(close).unwrap_or_else(|panic| lua.vm().deferred.keep_panic(panic));
        lua.vm().registry.spare.set(ptr::null_mut());
    }
}

/// Lets [`notice_closing`] serve the userdata in a slot.
pub(super) fn watch(lua: &mut Lua, userdata: StackIndex) -> Result<()> {
    let mut lua = lua.guard();
    let watched = push_lazy(&mut lua, |lua| &lua.vm().guest.watched, |lua| lua.push_weak_table(false))?;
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
    // SAFETY: this only asks. Inside a finalizer the answer is negative.
    let collector = |lua: &Lua| unsafe { lua_gc(lua.state(), LUA_GCISRUNNING) };
    if is_idle(lua) && lua.vm().deferred.is_due() && collector(lua) >= 0 {
        run_deferred(lua);
    }
    // The owner's collector sees none of these bytes, and the public API cannot tell it of them.
    if IS_GUEST && host_memory(lua).saturating_sub(SLACK) > lua.vm().guest.allowance.get() && collector(lua) > 0 {
        // SAFETY: a collection raises nothing, since finalizers run under their own protection.
        enter(lua, |lua| unsafe { lua_gc(lua.state(), LUA_GCCOLLECT) });
        lua.vm().guest.allowance.set(host_memory(lua).saturating_add(lua.used_memory()));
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
