//! Turns errors into Lua error values, and those back into errors.

use std::cell::{Cell, RefCell};
use std::ffi::c_int;

use lua_sys::*;

use super::closure::label_error;
use crate::error::{Error, ErrorKind, Result, Tickets, Trace};
use crate::vm::debug::traceback::add_position;
use crate::vm::interrupts::{stop_error, stop_error_with, timed};
use crate::vm::memory::reclaim::reclaim_now;
use crate::vm::{Lua, LuaType, Ref, StackIndex};

/// The errors that are on their way between the host and a script.
#[derive(Default)]
pub(crate) struct Failures {
    /// The last error raised into a script, to recognise when it comes out again.
    pub in_flight: RefCell<Option<Error>>,
    /// What the message handler saw of the error being unwound.
    pub trace: RefCell<Option<Trace>>,
    /// The non-string values of live errors, each in a table of its own.
    values: RefCell<Tickets<Ref>>,
    /// An error value's `__tostring` is running. If that fails too, its error's is not called.
    describing: Cell<bool>,
}

/// Pushes the value with which to raise `error` in the running callback.
pub(super) fn push_error(lua: &mut Lua, mut error: Error) -> Result<()> {
    if error.is_open() {
        error = add_position(lua, label_error(lua, error));
    }
    if !push_error_value(lua, &error)? {
        lua.push_bytes(error.message())?;
    }
    lua.vm().deferred.request();
    drop(lua.vm().failures.in_flight.replace(Some(error)));
    Ok(())
}

/// Pushes the non-string value that `error` was raised with, if this `Env` has it.
pub fn push_error_value(lua: &mut Lua, error: &Error) -> Result<bool> {
    let find = |ticket| lua.vm().failures.values.borrow().get(ticket).cloned();
    let Some(holder) = error.0.ticket.as_deref().and_then(find) else { return Ok(false) };
    lua.raw_get_index(holder.at(), 1)?;
    Ok(true)
}

/// Pops the error value that a failed call left.
#[cold]
pub fn pop_error(lua: &mut Lua, status: c_int) -> Error {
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
    let has_text = lua.type_at(slot) == LuaType::Number
        || matches!(lua.push_metafield(slot, "__tostring"), Ok(true));
    if !has_text || lua.vm().failures.describing.replace(true) {
        return None;
    }
    lua.finally(|lua| lua.push_tostring(slot), |lua| lua.vm().failures.describing.set(false))
        .ok()?;
    lua.bytes_at(lua.top()).map(<[u8]>::to_vec)
}

/// Releases the values of errors that are gone.
pub fn forget_error_values(lua: &Lua) {
    lua.vm().failures.values.borrow_mut().forget_returned();
}
