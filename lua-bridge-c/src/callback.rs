//! What the host's callbacks share: their `data`, and the restriction on those that get no env.

use std::cell::Cell;
use std::ffi::c_void;
use std::rc::Rc;

use lua_bridge::Result;

use crate::input::usage;

/// Frees a callback's `data`. Restricted.
pub type lb_finalizer = Option<extern "C" fn(data: *mut c_void)>;

thread_local! {
    static IS_RESTRICTED: Cell<bool> = const { Cell::new(false) };
}

/// Puts a cell's earlier value back.
struct Restore<'a, T: Copy>(&'a Cell<T>, T);

impl<T: Copy> Drop for Restore<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.set(self.1);
    }
}

#[inline(always)]
pub(crate) fn with_cell<T: Copy, R>(cell: &Cell<T>, value: T, body: impl FnOnce() -> R) -> R {
    let _restore = Restore(cell, cell.replace(value));
    body()
}

/// Runs a callback that has no token.
#[inline]
pub(crate) fn restricted<R>(callback: impl FnOnce() -> R) -> R {
    IS_RESTRICTED.with(|flag| with_cell(flag, true, callback))
}

pub(crate) fn check_unrestricted() -> Result<()> {
    if IS_RESTRICTED.get() { Err(usage("this callback may not use an env")) } else { Ok(()) }
}

/// A callback's `data`. It stays the host's until the call that took it succeeds.
pub(crate) struct UserData {
    pub pointer: *mut c_void,
    finalize: lb_finalizer,
    is_owned: Cell<bool>,
}

impl UserData {
    pub fn new(pointer: *mut c_void, finalize: lb_finalizer) -> Rc<Self> {
        Rc::new(Self { pointer, finalize, is_owned: Cell::new(false) })
    }

    pub fn take_ownership(&self) {
        self.is_owned.set(true);
    }

    /// Runs a callback that has no token.
    #[inline]
    pub fn restricted<R>(&self, callback: impl FnOnce(*mut c_void) -> R) -> R {
        restricted(|| callback(self.pointer))
    }
}

impl Drop for UserData {
    fn drop(&mut self) {
        if let Some(finalize) = self.finalize.filter(|_| self.is_owned.get()) {
            self.restricted(|data| finalize(data));
        }
    }
}
