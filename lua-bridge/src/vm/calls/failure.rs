//! Turns errors and panics into Lua error values, and those back into errors.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;

use lua_sys::*;

use super::closure::label_error;
use crate::error::{Error, ErrorKind, Result, Tickets, Trace};
use crate::state::deliver_deferred;
use crate::vm::debug::traceback::add_position;
use crate::vm::interrupts::{stop_error, stop_error_with, timed};
use crate::vm::memory::reclaim::reclaim_now;
use crate::vm::stack::refs::{Ref, Registry};
use crate::vm::stack::slots::{LuaType, StackIndex};
use crate::vm::token::Lua;

pub(crate) type Panic = Box<dyn Any + Send>;

/// What is on its way between the host and a script.
#[derive(Default)]
pub(crate) struct Failures {
    /// Something waits for the current call to return: see [`Lua::attend`].
    deferred: Cell<bool>,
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
    pub fn has_deferred(&self) -> bool {
        self.deferred.get()
    }

    /// Keeps a panic until the host has control. A later one is dropped.
    pub fn keep_panic(&self, panic: Panic) {
        self.deferred.set(true);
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

/// Drops a panic's payload, whose own `Drop` may panic.
pub(crate) fn drop_panic(panic: Panic) {
    if let Err(second) = catch_unwind(AssertUnwindSafe(|| drop(panic))) {
        std::mem::forget(second);
    }
}

pub(crate) fn panic_text(panic: &Panic) -> &str {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    owned.or(panic.downcast_ref::<&str>().copied()).unwrap_or("(no message)")
}

/// Asks for `attend` to run when the current or next call returns.
pub(crate) fn deferred_flag(lua: &Lua) -> &Cell<bool> {
    &lua.vm().failures.deferred
}

/// Whether a callback's panic is on its way to the host.
pub(crate) fn has_panic(lua: &Lua) -> bool {
    lua.vm().failures.panic.borrow().is_some()
}

/// Resumes a callback's panic, and tidies up if the host is getting control back.
#[cold]
pub(crate) fn run_deferred(lua: &mut Lua) {
    if let Some(panic) = lua.vm().failures.take_panic() {
        resume_unwind(panic);
    }
    // Each call that ends during a stop has to fail.
    let is_stopping = lua.vm().interrupts.is_stopping();
    if lua.is_outermost() && deferred_flag(lua).replace(is_stopping) {
        drop(lua.vm().failures.in_flight.take());
        forget_error_values(lua);
        deliver_deferred(lua);
    }
}

/// Releases the values of errors that are gone.
pub(crate) fn forget_error_values(lua: &Lua) {
    lua.vm().failures.values.borrow_mut().forget_returned();
}

/// Pushes the non-string value that `error` was raised with, if this `Env` has it.
pub(crate) fn push_error_value(lua: &mut Lua, error: &Error) -> Result<bool> {
    let find = |ticket| lua.vm().failures.values.borrow().get(ticket).cloned();
    let Some(holder) = error.0.ticket.as_deref().and_then(find) else { return Ok(false) };
    lua.raw_get_index(holder.at(), 1)?;
    Ok(true)
}

/// Pushes the value with which to raise `error` in the running callback.
pub(super) fn push_error(lua: &mut Lua, mut error: Error) -> Result<()> {
    if error.is_open() {
        error = add_position(lua.state(), label_error(lua, error));
    }
    if !push_error_value(lua, &error)? {
        lua.push_bytes(error.message())?;
    }
    deferred_flag(lua).set(true);
    drop(lua.vm().failures.in_flight.replace(Some(error)));
    Ok(())
}

/// Pops the error value that a failed call left.
#[cold]
pub(crate) fn pop_error(lua: &mut Lua, status: c_int) -> Error {
    let slot = lua.top();
    let trace = lua.vm().failures.trace.take();
    let error = match stop_error_with(lua, trace.as_ref()) {
        Some(stop) => stop,
        None if status == LUA_ERRMEM => {
            timed(lua, false, reclaim_now);
            Error::memory()
        }
        None => {
            // The value's `__tostring` gets what is left of the failed call's time.
            let trace = trace.filter(|_| status == LUA_ERRRUN).unwrap_or_default();
            let error = timed(lua, false, |lua| error_at(lua, slot, status, trace));
            stop_error(lua).unwrap_or(error)
        }
    };
    lua.pop_from(slot);
    error
}

fn error_at(lua: &mut Lua, slot: StackIndex, status: c_int, trace: Trace) -> Error {
    let mut error = match lua.vm().failures.in_flight.take() {
        Some(ours) if is_error_at(lua, &ours, slot) => ours,
        other => {
            // An unrelated error, say in a `__close`, must not make us forget ours.
            lua.vm().failures.in_flight.replace(other);
            let kind = match status {
                LUA_ERRSYNTAX => ErrorKind::Syntax,
                _ => ErrorKind::Runtime,
            };
            match lua.bytes_at(slot) {
                Some(message) => Error::new(kind, message),
                None => error_from_value(lua, slot),
            }
        }
    };
    error.0.raised = true;
    if error.traceback().is_none() {
        error.0.trace = trace;
    }
    error
}

fn is_error_at(lua: &mut Lua, error: &Error, slot: StackIndex) -> bool {
    if error.0.ticket.is_none() {
        return lua.bytes_at(slot) == Some(error.message());
    }
    let mut lua = lua.guard();
    matches!(push_error_value(&mut lua, error), Ok(true)) && lua.raw_equal_at(slot, lua.top())
}

fn error_from_value(lua: &mut Lua, slot: StackIndex) -> Error {
    let message = describe_error_value(lua, slot)
        .unwrap_or_else(|| format!("(error value is a {})", lua.type_name_at(slot)).into_bytes());
    let mut error = Error::new(ErrorKind::Runtime, message);
    let mut lua = lua.guard();
    let holder = lua.push_table(1, 0).and_then(|holder| {
        lua.push_copy(slot)?;
        lua.raw_set_index(holder, 1)?;
        lua.make_ref(holder)
    });
    match holder {
        Ok(holder) => {
            forget_error_values(&lua);
            error.0.ticket = Some(lua.vm().failures.values.borrow_mut().issue(holder));
            error
        }
        Err(failure) => failure,
    }
}

fn describe_error_value(lua: &mut Lua, slot: StackIndex) -> Option<Vec<u8>> {
    let mut lua = lua.guard();
    let speaks = lua.type_at(slot) == LuaType::Number
        || matches!(lua.push_metafield(slot, "__tostring"), Ok(true));
    if !speaks || lua.vm().failures.describing.replace(true) {
        return None;
    }
    lua.finally(|lua| lua.push_tostring(slot), |lua| lua.vm().failures.describing.set(false))
        .ok()?;
    lua.bytes_at(lua.top()).map(<[u8]>::to_vec)
}

/// Asks for an `Env`'s deferred where there is no token, as in a `Drop`. It may outlive the `Env`.
pub(crate) struct DeferredFlag(Rc<Registry>);

impl DeferredFlag {
    pub(crate) fn new(lua: &Lua) -> Self {
        Self(lua.vm().registry.clone())
    }

    pub(crate) fn set(&self) {
        let thread = self.0.spare_thread.get();
        if !thread.is_null() {
            // SAFETY: the state is open, and this token only leads to a `Cell` of its `Env`.
            deferred_flag(unsafe { Lua::new(thread) }).set(true);
        }
    }
}
