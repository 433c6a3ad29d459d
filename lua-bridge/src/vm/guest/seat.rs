//! Where a guest sits in a state, from its opening until it is freed.
//!
//! The registry holds the guest's *seat*: a userdata that points to its [`Shared`]. The key is an
//! address in this library, so that each library in a state has its own. The seat's finalizer frees
//! the guest. Older finalizers may still call its functions, which then raise an error.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr::{self, NonNull};
use std::sync::Once;
use std::sync::atomic::AtomicU8;

use lua_sys::*;

use super::closing::begin_closing;
use super::old_lua::is_old_lua;
use super::{IS_GUEST, has_left, is_idle};
use crate::error::{Error, Result};
use crate::state::Shared;
use crate::vm::debug::records::c_prefix;
use crate::vm::host::output::Output;
use crate::vm::state::{finish_opening, free_shared};
use crate::vm::{Lua, State, backend};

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
pub(in crate::vm) unsafe fn shared_of(state: State) -> Option<NonNull<Shared>> {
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
        return Err(Error::usage(
            "only a build with the `module` feature can join another's state",
        ));
    }
    // SAFETY: the thread is live, and has room for `take_seat`. The seat's finalizer alone frees the
    // box, which nothing uses before `finish_opening`.
    unsafe {
        if shared_of(state).is_some() {
            return Ok((Lua::new(state), false));
        }
        if lua_checkstack(state, LUA_MINSTACK) == 0 {
            return Err(Error::limit("stack overflow, or no memory for a larger stack"));
        }
        let is_old = Cell::new(false);
        attempt(state, |state| {
            luaL_checkversion(state);
            is_old.set(is_old_lua(state));
        })?;
        // A state that is closing takes on no more finalizers, and says so only in this way. An old
        // Lua just says that its collector is stopped.
        match lua_gc(state, LUA_GCISRUNNING) {
            ..0 => return Err(Error::usage("a module cannot be opened by a finalizer")),
            0 if is_old.get() => {
                return Err(Error::usage(
                    "before Lua 5.4.4, a module opens only while the collector runs",
                ));
            }
            _ => {}
        }
        // An opening that has failed has left its seat.
        if seat(state).is_null() {
            attempt(state, |state| take_seat(state))?;
        }
        PINNED.call_once(pin_library);
        seat(state).write(Box::into_raw(Box::new(make())));
        Lua::new(state).vm().guest.has_old_lua.set(is_old.get());
        finish_opening(Lua::new(state)).inspect_err(|_| leave_seat(state))?;
        Ok((Lua::new(state), true))
    }
}

/// Runs calls of the C API that may raise, where there is no guest yet.
///
/// # Safety
/// `state` is the running thread, with room for what `body` pushes. That leaves no value behind.
unsafe fn attempt(state: State, body: impl FnOnce(State) + Copy) -> Result<()> {
    // SAFETY: there is room. After an error its value is on top, and is read only if it is a string.
    unsafe {
        let error = match backend::protect(state, 0, &body) {
            LUA_OK => return Ok(()),
            LUA_ERRMEM => Error::memory(),
            _ if lua_type(state, -1) == LUA_TSTRING => {
                Error::usage(c_prefix(lua_tostring(state, -1), 1024))
            }
            _ => Error::usage("the host's hook has raised an error"),
        };
        lua_pop(state, 1);
        Err(error)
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

/// Raises: out of memory.
unsafe fn take_seat(state: State) {
    unsafe extern "C-unwind" fn finalize(state: State) -> c_int {
        // SAFETY: Lua calls this on its running thread, and only as the state closes.
        unsafe {
            let lua = Lua::new(state);
            if has_left(lua) {
                return 0;
            }
            if is_idle(lua) {
                begin_closing(lua);
                leave_seat(state);
            } else {
                // With our frames below, as after `os.exit(0, true)`, the guest is still in use.
                lua.vm().registry.spare.set(ptr::null_mut());
            }
        }
        0
    }
    // SAFETY: the caller protects this, and has made room.
    unsafe {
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
