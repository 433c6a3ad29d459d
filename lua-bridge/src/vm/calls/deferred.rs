//! Work that waits for the current call into Lua to return, such as resuming a callback's panic.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;

use super::failure::forget_error_values;
use crate::state::deliver_deferred;
use crate::vm::Lua;
use crate::vm::stack::refs::Registry;

pub(crate) type Panic = Box<dyn Any + Send>;

#[derive(Default)]
pub(crate) struct Deferred {
    is_due: Cell<bool>,
    panic: RefCell<Option<Panic>>,
}

impl Deferred {
    #[cfg_attr(optimized, inline(always))]
    pub fn is_due(&self) -> bool {
        self.is_due.get()
    }

    /// Has [`run_deferred`] called when the current or next call returns.
    pub fn request(&self) {
        self.is_due.set(true);
    }

    /// Keeps a panic until the host has control. A later one is dropped.
    pub fn keep_panic(&self, panic: Panic) {
        self.request();
        if self.panic.borrow().is_none() {
            self.panic.replace(Some(panic));
        } else {
            drop_panic(panic);
        }
    }

    pub fn take_panic(&self) -> Option<Panic> {
        self.panic.take()
    }
}

/// Resumes a callback's panic. If the host is getting control back, also does the deferred work.
#[cold]
pub fn run_deferred(lua: &mut Lua) {
    if let Some(panic) = lua.vm().deferred.take_panic() {
        resume_unwind(panic);
    }
    // The flag stays set during a stop, because each call that ends meanwhile has to fail.
    let is_stopping = lua.vm().interrupts.is_stopping();
    if lua.is_outermost() && lua.vm().deferred.is_due.replace(is_stopping) {
        drop(lua.vm().failures.in_flight.take());
        forget_error_values(lua);
        deliver_deferred(lua);
    }
}

/// Asks for deferred work where there is no token, as in a `Drop`. It may outlive its `Env`.
pub(crate) struct DeferredFlag(Rc<Registry>);

impl DeferredFlag {
    pub(crate) fn new(lua: &Lua) -> Self {
        Self(lua.vm().registry.clone())
    }

    pub(crate) fn set(&self) {
        // SAFETY: this only sets a `Cell`.
        unsafe { self.with_token(|lua| lua.vm().deferred.request()) };
    }

    /// Runs `body` with a token that leads to the `Env`'s state, unless that is closing.
    ///
    /// # Safety
    /// Another token may be in use. So `body` leaves Lua alone, and frees nothing that such a
    /// token can have borrowed.
    pub(crate) unsafe fn with_token<R>(&self, body: impl FnOnce(&Lua) -> R) -> Option<R> {
        // SAFETY: the state is open, and a token is no memory that could be aliased.
        self.0.spare_thread().map(|thread| body(unsafe { Lua::new(thread) }))
    }
}

/// Whether a callback's panic is on its way to the host.
pub fn has_panic(lua: &Lua) -> bool {
    lua.vm().deferred.panic.borrow().is_some()
}

/// Turns a panic of `body` into an error.
#[cfg(any(feature = "async", feature = "debugger"))]
pub fn catch_panic<R>(body: impl FnOnce() -> R) -> crate::Result<R> {
    catch_unwind(AssertUnwindSafe(body)).map_err(|panic| {
        let message = format!("the host panicked: {}", panic_text(&panic));
        drop_panic(panic);
        crate::Error::new(crate::ErrorKind::Host, message)
    })
}

/// Drops a panic's payload, whose own `Drop` may panic.
pub fn drop_panic(panic: Panic) {
    if let Err(second) = catch_unwind(AssertUnwindSafe(|| drop(panic))) {
        std::mem::forget(second);
    }
}

pub fn panic_text(panic: &Panic) -> &str {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    owned.or(panic.downcast_ref::<&str>().copied()).unwrap_or("(no message)")
}
