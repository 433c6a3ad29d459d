//! Turns errors and panics into Lua error values, and those back into errors.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use lua_sys::*;

use super::{Lua, LuaType, Ref, StackIndex, traceback};
use crate::error::{Error, ErrorKind, Result, Tickets, Trace};

pub(super) type Panic = Box<dyn Any + Send>;

/// What is on its way between the host and a script.
#[derive(Default)]
pub(super) struct Failures {
    /// Something waits for the current call to return: see [`Lua::attend`].
    attention: Cell<bool>,
    panic: RefCell<Option<Panic>>,
    /// The last error raised into a script, to recognise when it comes out again.
    pub in_flight: RefCell<Option<Error>>,
    /// What the message handler saw of the error being unwound.
    pub trace: RefCell<Option<Trace>>,
    /// The non-string values of live errors, each in a table of its own.
    values: RefCell<Tickets<Ref>>,
    /// An error value's `__tostring` is running; its own error gets no such treatment.
    describing: Cell<bool>,
}

impl Failures {
    #[inline(always)]
    pub fn need_attention(&self) -> bool {
        self.attention.get()
    }

    /// Keeps a panic until the host has control. A later one is dropped.
    pub fn keep_panic(&self, panic: Panic) {
        self.attention.set(true);
        if self.panic.borrow().is_none() {
            self.panic.replace(Some(panic));
        } else {
            discard(panic);
        }
    }

    pub fn take_panic(&self) -> Option<Panic> {
        self.panic.take()
    }
}

/// Drops a panic's payload, whose own `Drop` may panic.
pub(crate) fn discard(panic: Panic) {
    if let Err(second) = catch_unwind(AssertUnwindSafe(|| drop(panic))) {
        std::mem::forget(second);
    }
}

pub(super) fn panic_text(panic: &Panic) -> &str {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    owned.or(panic.downcast_ref::<&str>().copied()).unwrap_or("(no message)")
}

impl Lua {
    /// Asks for [`attend`](Self::attend) to run when the current or next call returns.
    pub(crate) fn attention_flag(&self) -> &Cell<bool> {
        &self.vm().failures.attention
    }

    /// Whether a callback's panic is on its way to the host.
    pub(crate) fn has_panic(&self) -> bool {
        self.vm().failures.panic.borrow().is_some()
    }

    /// Resumes a callback's panic, and tidies up if the host is getting control back.
    #[cold]
    pub(crate) fn attend(&mut self) {
        if let Some(panic) = self.vm().failures.take_panic() {
            resume_unwind(panic);
        }
        // Each call that ends during a stop has to fail.
        let is_stopping = self.vm().interrupts.is_stopping();
        if self.is_outermost() && self.attention_flag().replace(is_stopping) {
            drop(self.vm().failures.in_flight.take());
            self.forget_error_values();
            self.settle();
        }
    }

    /// Releases the values of errors that are gone.
    pub(crate) fn forget_error_values(&self) {
        self.vm().failures.values.borrow_mut().forget_returned();
    }

    /// Pushes the non-string value that `error` was raised with, if this `Env` has it.
    pub(crate) fn push_error_value(&mut self, error: &Error) -> Result<bool> {
        let find = |ticket| self.vm().failures.values.borrow().get(ticket).cloned();
        let Some(holder) = error.0.ticket.as_deref().and_then(find) else { return Ok(false) };
        self.raw_get_index(holder.at(), 1)?;
        Ok(true)
    }

    /// Pushes the value with which to raise `error` in the running callback.
    pub(super) fn push_error(&mut self, mut error: Error) -> Result<()> {
        if error.is_open() {
            error = traceback::add_position(self.state(), self.label_error(error));
        }
        if !self.push_error_value(&error)? {
            self.push_bytes(error.message())?;
        }
        self.attention_flag().set(true);
        drop(self.vm().failures.in_flight.replace(Some(error)));
        Ok(())
    }

    /// Pops the error value that a failed call left.
    #[cold]
    pub(super) fn pop_error(&mut self, status: c_int) -> Error {
        let slot = self.top();
        let trace = self.vm().failures.trace.take();
        let error = match self.stop_error_with(trace.as_ref()) {
            Some(stop) => stop,
            None if status == LUA_ERRMEM => {
                self.timed(false, Lua::tidy_now);
                Error::memory()
            }
            None => {
                // The value's `__tostring` gets what is left of the failed call's time.
                let trace = trace.filter(|_| status == LUA_ERRRUN).unwrap_or_default();
                let error = self.timed(false, |lua| lua.error_at(slot, status, trace));
                self.stop_error().unwrap_or(error)
            }
        };
        self.pop_from(slot);
        error
    }

    fn error_at(&mut self, slot: StackIndex, status: c_int, trace: Trace) -> Error {
        let mut error = match self.vm().failures.in_flight.take() {
            Some(ours) if self.is_error_at(&ours, slot) => ours,
            other => {
                // An unrelated error, say in a `__close`, must not make us forget ours.
                self.vm().failures.in_flight.replace(other);
                let kind = match status {
                    LUA_ERRSYNTAX => ErrorKind::Syntax,
                    _ => ErrorKind::Runtime,
                };
                match self.bytes_at(slot) {
                    Some(message) => Error::new(kind, message),
                    None => self.error_from_value(slot),
                }
            }
        };
        error.0.raised = true;
        if error.traceback().is_none() {
            error.0.trace = trace;
        }
        error
    }

    fn is_error_at(&mut self, error: &Error, slot: StackIndex) -> bool {
        if error.0.ticket.is_none() {
            return self.bytes_at(slot) == Some(error.message());
        }
        let mut lua = self.guard();
        matches!(lua.push_error_value(error), Ok(true)) && lua.raw_equal_at(slot, lua.top())
    }

    fn error_from_value(&mut self, slot: StackIndex) -> Error {
        let message = self.describe_error_value(slot).unwrap_or_else(|| {
            format!("(error value is a {})", self.type_name_at(slot)).into_bytes()
        });
        let mut error = Error::new(ErrorKind::Runtime, message);
        let mut lua = self.guard();
        let holder = lua.push_table(1, 0).and_then(|holder| {
            lua.push_copy(slot)?;
            lua.raw_set_index(holder, 1)?;
            lua.make_ref(holder)
        });
        match holder {
            Ok(holder) => {
                lua.forget_error_values();
                error.0.ticket = Some(lua.vm().failures.values.borrow_mut().issue(holder));
                error
            }
            Err(failure) => failure,
        }
    }

    fn describe_error_value(&mut self, slot: StackIndex) -> Option<Vec<u8>> {
        let mut lua = self.guard();
        let speaks = lua.type_at(slot) == LuaType::Number
            || matches!(lua.push_metafield(slot, "__tostring"), Ok(true));
        if !speaks || lua.vm().failures.describing.replace(true) {
            return None;
        }
        lua.finally(|lua| lua.push_tostring(slot), |lua| lua.vm().failures.describing.set(false))
            .ok()?;
        lua.bytes_at(lua.top()).map(<[u8]>::to_vec)
    }
}
