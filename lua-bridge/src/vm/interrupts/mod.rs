//! The time limit and cancellation.
//!
//! The timer and the cancel handles set bits in one word. The patched VM checks that word in its
//! interpreter and in its long loops (`vendor/patch/limits/interrupts.c`), and the bridge does so
//! in [`Lua::check_time`]. The first check after the deadline stops the call.
//!
//! Invariants:
//! - A stop lasts until the outermost call ends. Meanwhile every check fails, except the
//!   bridge's own in `despite_stop`.
//! - Lua unwinds a stop with a status of its own, and runs no message handler for it.
//!   `stop_error` makes the error when it reaches Rust.

#[cfg(feature = "debugger")]
pub mod aside;
#[cfg(feature = "async")]
pub mod cancel_check;
pub mod clock;
mod deadline;
pub mod signals;
mod timer;

use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use self::clock::Clock;
use self::deadline::Deadline;
use self::signals::{CANCEL, CancelHandle, RECHECK, STOP, Signals, TICK};
use super::debug::hooks::refresh_hook;
use super::debug::records::Calls;
use super::debug::traceback::capture_trace;
use super::host::output::drop_quietly;
use super::{Lua, State, backend, require_own_vm};
use crate::error::{Error, ErrorKind, Result, Trace};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reason {
    TimeLimit,
    Cancelled,
    /// The host's hook failed.
    Hook,
}

/// Says whether the work that is running has been cancelled. It must not panic or use the `Env`.
pub type CancelCheck = Rc<dyn Fn() -> bool>;

/// What it takes to stop one `Env`'s calls.
#[derive(Default)]
pub(super) struct Interrupts {
    pub signals: Arc<Signals>,
    /// Set for good when the `Env` is built with a limit or as cancellable.
    is_on: Cell<bool>,
    in_call: Cell<bool>,
    deadline: Deadline,
    /// Why the current call is stopping. Between calls, why the last one did.
    reason: Cell<Option<Reason>>,
    /// Where the script was at that moment.
    trace: RefCell<Option<Trace>>,
    /// The error behind [`Reason::Hook`].
    hook_error: RefCell<Option<Error>>,
    /// How many calls have been cancelled.
    cancels: Cell<u64>,
    /// That of the innermost `with_cancel_check`.
    cancel_check: RefCell<Option<CancelCheck>>,
    /// Inside `despite_stop`.
    is_lenient: Cell<bool>,
    /// See `skips_check`.
    skipped: Cell<u8>,
    /// While the call is set aside: when the debugger's own time is up, by the wall clock.
    #[cfg(feature = "debugger")]
    aside_until: Cell<Option<u64>>,
}

impl Interrupts {
    /// The `BridgeSignals` that the VM is to check. They last as long as `self`.
    pub fn signals(&self) -> *const std::ffi::c_void {
        Arc::as_ptr(&self.signals).cast()
    }

    #[cfg_attr(optimized, inline(always))]
    pub fn is_on(&self) -> bool {
        self.is_on.get()
    }

    /// Whether a call is running that can be stopped.
    #[cfg_attr(optimized, inline(always))]
    pub fn is_in_call(&self) -> bool {
        self.in_call.get()
    }

    #[cfg_attr(optimized, inline(always))]
    pub fn is_stopping(&self) -> bool {
        self.in_call.get() && self.reason.get().is_some()
    }

    /// WebAssembly has no timer thread, so the tick is always set, and its clock is slow to read.
    /// The VM's checks then read it only now and then.
    fn skips_check(&self) -> bool {
        const PERIOD: u8 = 32;
        if !cfg!(target_family = "wasm") || self.signals.bits() != TICK {
            return false;
        }
        self.skipped.update(|count| (count + 1) % PERIOD);
        self.skipped.get() != 0
    }

    /// Acts on the bits of the word, and returns whether the call must stop.
    fn poll(&self) -> bool {
        if self.is_stopping() {
            return true;
        }
        #[cfg(feature = "debugger")]
        if let Some(until) = self.aside_until.get() {
            return self.poll_aside(until);
        }
        let bits = self.signals.bits();
        let is_overdue = bits & TICK != 0 && self.deadline.take_tick(&self.signals);
        let is_unwanted =
            bits & RECHECK != 0 && self.signals.clear(RECHECK) && self.ask_cancel_check();
        if self.in_call.get() && (bits & CANCEL != 0 || is_unwanted) {
            self.cancels.update(|count| count + 1);
            self.stop(Reason::Cancelled);
        } else if self.in_call.get() && is_overdue {
            self.stop(Reason::TimeLimit);
        }
        self.is_stopping()
    }

    /// While the answer is yes the bit stays set, so that every call under this check stops.
    fn ask_cancel_check(&self) -> bool {
        let is_cancelled = self.cancel_check.borrow().as_ref().is_some_and(|check| check());
        if is_cancelled {
            self.signals.set(RECHECK);
        }
        is_cancelled
    }

    fn stop(&self, reason: Reason) {
        self.reason.set(Some(reason));
        self.signals.set(STOP);
    }

    fn lacks_place(&self) -> bool {
        self.trace.borrow().as_ref().is_none_or(|trace| trace.place.is_none())
    }

    fn error(&self, reason: Reason) -> Error {
        let mut error = match reason {
            Reason::TimeLimit => Error::new(ErrorKind::TimeLimit, "time limit exceeded"),
            Reason::Cancelled => Error::cancelled_by_host(),
            Reason::Hook => self.hook_error.borrow().clone().unwrap_or_else(Error::memory),
        };
        if reason == Reason::Cancelled {
            self.signals.clear(CANCEL);
        }
        let trace = self.trace.borrow().clone().unwrap_or_default();
        if let Some((chunk, line)) = trace.place.as_ref().filter(|_| reason != Reason::Hook) {
            error = error.context(format_args!("{chunk}:{line}"));
        }
        if error.traceback().is_none() {
            error.0.trace = trace;
        }
        error.0.raised = true;
        error
    }
}

impl Lua {
    /// The time that each outermost call may take.
    pub fn time_limit(&self) -> Option<Duration> {
        self.vm().interrupts.deadline.limit()
    }

    /// Changes or lifts the time limit, from the next outermost call on.
    ///
    /// # Errors
    /// If the `Env` was built with no time limit, and not as
    /// [`cancellable`](crate::EnvBuilder::cancellable).
    pub fn set_time_limit(&mut self, limit: Option<Duration>) -> Result<()> {
        enabled_interrupts(self).map(|it| it.deadline.set_limit(limit, &it.signals))
    }

    /// Makes a handle with which any thread can stop this `Env`'s scripts.
    ///
    /// # Errors
    /// As for [`set_time_limit`](Self::set_time_limit).
    pub fn cancel_handle(&self) -> Result<CancelHandle> {
        enabled_interrupts(self).map(|it| CancelHandle(it.signals.clone()))
    }

    /// Fails if the running call is out of time or cancelled. A host function that can take long
    /// calls this as it goes. It costs a branch or two.
    #[inline]
    pub fn check_time(&self) -> Result<()> {
        if is_out_of_time(self) { stop_error(self).map_or(Ok(()), Err) } else { Ok(()) }
    }
}

/// Lets calls be stopped from now on. No call may be running. An unpatched Lua stops scripts with a
/// hook, which the coroutines that exist already do not get.
pub fn enable_interrupts(lua: &mut Lua, clock: Clock) -> Result<()> {
    if clock.read().is_none() {
        return Err(Error::usage(format!("this system has no {clock:?} clock")));
    }
    lua.vm().interrupts.deadline.clock.set(clock);
    lua.vm().interrupts.is_on.set(true);
    lua.vm().native_stack.divert_entries();
    refresh_hook(lua);
    Ok(())
}

fn enabled_interrupts(lua: &Lua) -> Result<&Interrupts> {
    require_own_vm("stopping a script")?;
    Some(&lua.vm().interrupts).filter(|it| it.is_on()).ok_or_else(|| {
        Error::usage("this Env was built without `time_limit`, `cancellable` or `sandbox`")
    })
}

/// Runs `body` under the time limit. Inside a timed call it is part of that. Otherwise `fresh`
/// gives it a new deadline, and without that it counts as part of the call that has just ended.
#[cfg_attr(optimized, inline(always))]
pub fn timed<R>(lua: &mut Lua, fresh: bool, body: impl FnOnce(&mut Lua) -> R) -> R {
    if !begin_call(lua, fresh) {
        return body(lua);
    }
    lua.finally(body, |lua| end_call(lua))
}

/// Starts the clock, and returns true, unless it runs already or the `Env` has none.
#[cfg_attr(optimized, inline(always))]
pub(super) fn begin_call(lua: &Lua, fresh: bool) -> bool {
    let interrupts = &lua.vm().interrupts;
    if !interrupts.is_on() || interrupts.in_call.replace(true) {
        return false;
    }
    lua.vm().native_stack.admit_entries();
    if fresh {
        interrupts.deadline.renew();
    }
    if interrupts.signals.bits() != 0 || interrupts.reason.get().is_some() {
        begin_interrupted(lua, fresh);
    }
    true
}

#[cold]
fn begin_interrupted(lua: &Lua, fresh: bool) {
    let interrupts = &lua.vm().interrupts;
    if fresh {
        interrupts.deadline.begin_now();
        interrupts.reason.take();
        interrupts.trace.take();
        drop_quietly(lua, interrupts.hook_error.take());
    }
    if let Some(reason) = interrupts.reason.get() {
        interrupts.stop(reason);
    }
    must_stop(lua);
}

#[cfg_attr(optimized, inline(always))]
fn end_call(lua: &Lua) {
    let interrupts = &lua.vm().interrupts;
    // The last step may have been a long one, with no check after it.
    if interrupts.signals.bits() != 0 && must_stop(lua) {
        interrupts.signals.clear(STOP);
    }
    interrupts.in_call.set(false);
    lua.vm().native_stack.divert_entries();
}

/// Whether [`check_time`](Lua::check_time) would fail.
#[inline]
pub fn is_out_of_time(lua: &Lua) -> bool {
    let it = &lua.vm().interrupts;
    it.in_call.get() && it.signals.bits() != 0 && must_stop(lua) && !it.is_lenient.get()
}

/// Whether the call must stop. If so, and the stop has no place yet, this thread's becomes that.
#[cold]
fn must_stop(lua: &Lua) -> bool {
    let interrupts = &lua.vm().interrupts;
    let must_stop = interrupts.poll();
    if must_stop {
        // The call is to fail even if something in it catches the stop.
        lua.vm().deferred.request();
        if !cfg!(interrupts) {
            refresh_hook(lua);
        }
        if interrupts.lacks_place() {
            interrupts.trace.replace(Some(capture_trace(lua, Calls::running(lua), 0, b"")));
        }
    }
    must_stop
}

/// What the patched VM calls when it finds a bit set.
unsafe extern "C" fn must_stop_callback(state: State) -> c_int {
    // SAFETY: Lua passes a thread of the `Env` that owns these signals. The token is only read.
    let lua = unsafe { Lua::new(state) };
    #[cfg(feature = "profiler")]
    super::tools::sampling::sample_if_due(lua);
    (!lua.vm().interrupts.skips_check() && must_stop(lua)).into()
}

/// Raises the stop, if the call is stopping.
///
/// # Safety
/// `state` is the running thread, with room for a value. No frame between here and Lua holds a
/// value that needs a drop.
#[inline]
pub(super) unsafe fn raise_if_stopping(state: State) {
    // SAFETY: the thread is running and has room for the error, and nothing needs a drop if it
    // raises. The token is only read.
    unsafe {
        let lua = Lua::new(state);
        if lua.vm().interrupts.is_on() && must_stop(lua) {
            #[cfg(interrupts)]
            backend::limits::luabridge_check(state);
            // Unpatched, Lua skips the message handler only for this very string.
            #[cfg(not(interrupts))]
            {
                backend::push_copy(state, lua.vm().fixed().out_of_memory.at());
                lua_sys::lua_error(state);
            }
        }
    }
}

/// Stops the running call with the error of the host's hook.
pub(super) fn stop_with(lua: &Lua, error: Error) {
    drop_quietly(lua, lua.vm().interrupts.hook_error.replace(Some(error)));
    lua.vm().interrupts.stop(Reason::Hook);
}

/// Runs cleanup that must finish even if the call is being stopped, such as a rollback. It may
/// allocate and walk tables, so its work must be bounded. Scripts still cannot run.
pub fn despite_stop<R>(lua: &mut Lua, body: impl FnOnce(&mut Lua) -> R) -> R {
    let before = lua.vm().interrupts.is_lenient.replace(true);
    lua.finally(body, |lua| lua.vm().interrupts.is_lenient.set(before))
}

/// How many calls the host has cancelled. `None` if no call can be stopped.
#[inline]
pub fn cancel_count(lua: &Lua) -> Option<u64> {
    let interrupts = &lua.vm().interrupts;
    interrupts.is_on().then(|| interrupts.cancels.get())
}

/// The error of a stop in the current call, or in the one that has just ended.
#[inline]
pub(super) fn stop_error(lua: &Lua) -> Option<Error> {
    let interrupts = &lua.vm().interrupts;
    interrupts.reason.get().map(|reason| interrupts.error(reason))
}

/// Like `stop_error`, with a trace for a stop that has none of its own.
pub(super) fn stop_error_with(lua: &Lua, trace: Option<&Trace>) -> Option<Error> {
    let interrupts = &lua.vm().interrupts;
    if interrupts.reason.get().is_some() && trace.is_some() && interrupts.lacks_place() {
        interrupts.trace.replace(trace.cloned());
    }
    stop_error(lua)
}

impl Error {
    pub(crate) fn cancelled_by_host() -> Self {
        Self::new(ErrorKind::Cancelled, "cancelled by the host")
    }
}

#[cfg(test)]
mod tests {
    use crate::{Env, ErrorKind, Lua, Result, Table};

    #[test]
    fn cleanup_finishes_despite_a_stop_but_runs_no_script() -> Result<()> {
        let mut env = Env::builder().cancellable().build()?;
        env.register("Undo", |lua: &mut Lua, list: Table, script: crate::Function| {
            lua.cancel_handle()?.cancel();
            assert!(lua.check_time().is_err());
            super::despite_stop(lua, |lua| {
                let count = lua.globals().get::<Vec<i64>>(lua, "numbers")?.len();
                list.set(lua, 1, "x".repeat(count << 16))?;
                script.run(lua, ())
            })
        })?;
        let script = "list, numbers = {}, {1, 2}; Undo(list, function() ran = true end)";
        assert_eq!(env.exec(script).unwrap_err().kind(), ErrorKind::Cancelled);
        env.exec("assert(#list[1] == 2 << 16 and not ran)")
    }
}
