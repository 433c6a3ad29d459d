//! The `Lua` token.

use std::marker::PhantomData;
use std::ptr;

use lua_sys::{lua_State, lua_getextraspace};

use super::VmState;
use super::guest::{IS_GUEST, shared_of};
use crate::state::Shared;

/// Access to a running Lua state. An [`Env`](crate::Env) derefs to it, and callbacks receive it.
///
/// Whatever can run Lua takes `&mut Lua`, and every reference into an object borrows from `Lua`.
/// So no script can run while Rust holds such a reference.
#[repr(C)]
pub struct Lua {
    on_one_thread: PhantomData<*mut ()>,
    // A guest's token lies at the address of its `Shared`, which would be slow to look up each
    // time. Without these markers, the optimiser takes that memory for the reference's own, or
    // unchanging.
    #[cfg(feature = "module")]
    aliased: (std::cell::UnsafeCell<()>, std::marker::PhantomPinned),
    // The length of this slice is the address of the `lua_State`. So the token is unsized, which
    // stops safe code from owning or swapping one, and it covers no memory, so the tokens of
    // nested callbacks cannot alias. It also travels in registers.
    address: [()],
}

impl Lua {
    /// Makes the token for a thread.
    ///
    /// # Safety
    /// `state` is a thread of a live `Env` for all of `'a`. Unless the token is only read, the thread is
    /// the running one or the idle main one, its current frame is a C function's, and no older token is
    /// used meanwhile. The token of a guest that is freed serves only to ask `has_left`.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) unsafe fn new<'a>(state: *mut lua_State) -> &'a mut Lua {
        // SAFETY: the thread is live.
        let shared = if IS_GUEST { unsafe { shared_of(state) } } else { None };
        let place = shared.map_or(ptr::dangling_mut::<()>(), |it| {
            ptr::without_provenance_mut(it.as_ptr().expose_provenance())
        });
        let token = ptr::slice_from_raw_parts_mut(place, state.expose_provenance());
        // SAFETY: the value has size 0 and alignment 1, so any non-null pointer is valid for it.
        unsafe { &mut *(token as *mut Lua) }
    }

    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn state(&self) -> *mut lua_State {
        ptr::with_exposed_provenance_mut(self.address.len())
    }

    /// The `Env`'s state. The borrow keeps any `RefCell` guard from living across a call.
    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn shared(&self) -> &Shared {
        if IS_GUEST {
            // SAFETY: `new` has put the token there, and a guest is freed only while it has none.
            return unsafe { &*ptr::with_exposed_provenance(ptr::from_ref(self).addr()) };
        }
        // SAFETY: `OwnedState::open` stores the pointer, every new thread copies it, and it is
        // freed only after `lua_close`.
        unsafe { &**lua_getextraspace(self.state()).cast::<*const Shared>() }
    }

    #[cfg_attr(optimized, inline(always))]
    pub(super) fn vm(&self) -> &VmState {
        &self.shared().vm
    }

    /// Makes the token for a state that raw C API code holds, such as a `lua_CFunction`.
    ///
    /// # Safety
    /// `state` is the running thread of a live `Env` (its main thread if none runs), and is not
    /// inside a hook. A module ends before its state's older finalizers run.
    /// While the token is in use no other token of that `Env` is, nor any
    /// reference borrowed from one. Do not raise or yield while Rust values await their drop.
    #[inline]
    pub unsafe fn from_raw<'a>(state: *mut lua_State) -> &'a mut Lua {
        // SAFETY: the caller passes the running thread, outside a hook, and uses no other token.
        unsafe { Self::new(state) }
    }

    /// The raw state of the running thread. Using it is `unsafe`: see [`Lua::with_raw`].
    pub fn as_raw(&self) -> *mut lua_State {
        self.state()
    }
}

#[cfg(feature = "module")]
impl std::panic::RefUnwindSafe for Lua {}

impl std::fmt::Debug for Lua {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Lua({:p})", self.state())
    }
}
