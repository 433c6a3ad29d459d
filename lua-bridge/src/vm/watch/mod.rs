//! The time limit and cancellation.
//!
//! A watched `Env` looks at the clock from a count hook, from its allocator, and from the loops of
//! its library functions. The first look after the deadline stops the call.
//!
//! Invariants:
//! - A stop lasts until the outermost call ends. Meanwhile the hook raises before every
//!   instruction, so catching the error gains a script nothing.
//! - A stop travels as Lua's memory error, which needs no allocation and runs no message handler.
//!   [`Lua::verdict`] turns it into the real error when it reaches Rust.
//! - `running` is the main thread, or a coroutine in the midst of [`switch`](hook::switch).

#[cfg(direct)]
mod alarm;
mod allocator;
mod clock;
mod debugger;
mod hook;
mod pace;

use std::cell::{Cell, OnceCell, RefCell};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::time::Duration;

use lua_sys::*;

pub use debugger::{HookEvent, HookOn};
pub(super) use hook::{close_thread, halt, resume_thread, switch};

use super::{Lua, State, traceback};
use crate::error::{Error, ErrorKind, Result, Trace};

/// Stops an [`Env`](crate::Env)'s script from any thread.
///
/// ```
/// use lua_bridge::{Env, ErrorKind};
///
/// let mut env = Env::builder().cancellable().build()?;
/// let handle = env.cancel_handle()?;
/// std::thread::spawn(move || handle.cancel());
/// assert_eq!(env.exec("while true do end").unwrap_err().kind(), ErrorKind::Cancelled);
/// assert_eq!(env.eval::<i32>("return 1 + 1")?, 2);
/// # Ok::<(), lua_bridge::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct CancelHandle(Arc<AtomicU8>);

/// The host has asked.
const REQUESTED: u8 = 1;
/// The running call has begun to stop, which no withdrawal undoes.
const HEEDED: u8 = 2;

impl CancelHandle {
    /// Makes the running call fail with [`ErrorKind::Cancelled`], or the next one if none runs.
    /// That failure uses the request up. Once the `Env` is gone, this does nothing.
    pub fn cancel(&self) {
        self.0.fetch_or(REQUESTED, Relaxed);
    }

    /// Withdraws a request that no call has seen, and returns whether there was one.
    pub fn reset(&self) -> bool {
        self.0.fetch_and(!REQUESTED, Relaxed) & REQUESTED != 0
    }

    /// Whether the running call is cancelled. If so, it stays so until it ends.
    #[inline]
    fn heed(&self) -> bool {
        let is_cancelled = self.0.load(Relaxed) != 0;
        if is_cancelled {
            self.0.fetch_or(HEEDED, Relaxed);
        }
        is_cancelled
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reason {
    TimeLimit,
    Cancelled,
    /// The host's hook failed.
    Hook,
}

/// The clock of one `Env`.
#[derive(Default)]
pub(super) struct Watch {
    /// Set for good when the `Env` is built with a limit or as cancellable.
    cancel: OnceCell<CancelHandle>,
    limit: Cell<Option<Duration>>,
    in_call: Cell<bool>,
    /// In the units of [`clock::now`].
    deadline: Cell<u64>,
    /// Why the current call is stopping. Between calls, why the last one did.
    reason: Cell<Option<Reason>>,
    /// How many calls have been cancelled.
    cancels: Cell<u64>,
    /// Where the script was at that moment.
    trace: RefCell<Option<Trace>>,
    running: Cell<State>,
    /// How often the hook has raised in this stop.
    raises: Cell<u32>,
    /// The hook has suspended the running coroutine, for its resumer to end.
    parked: Cell<bool>,
    /// The bytes that may still be allocated in this stop.
    grace: Cell<usize>,
    /// Inside [`Lua::despite_stop`].
    lenient: Cell<bool>,
    pace: pace::Pace,
    debugger: debugger::Debugger,
    #[cfg(direct)]
    alarm: OnceCell<alarm::Alarm>,
    #[cfg(not(direct))]
    growth: allocator::Growth,
}

impl Watch {
    #[inline(always)]
    pub(super) fn is_on(&self) -> bool {
        self.cancel.get().is_some()
    }

    #[inline(always)]
    pub(super) fn is_stopping(&self) -> bool {
        self.in_call.get() && self.reason.get().is_some()
    }

    fn is_cancelled(&self) -> bool {
        self.cancel.get().is_some_and(CancelHandle::heed)
    }

    /// Looks at the clock and the flag, and returns whether the call must stop.
    #[inline]
    pub(super) fn poll(&self) -> bool {
        if !self.in_call.get() {
            return false;
        }
        if self.reason.get().is_none() {
            if self.is_cancelled() {
                self.stop(Reason::Cancelled);
            } else if clock::now() >= self.deadline.get() {
                self.stop(Reason::TimeLimit);
            }
        }
        self.reason.get().is_some()
    }

    /// Counts a step that can cost as much as an instruction, and polls as often as the hook.
    #[inline(always)]
    pub(super) fn step(&self) -> bool {
        self.pace.step() && self.poll()
    }

    #[cold]
    fn stop(&self, reason: Reason) {
        self.reason.set(Some(reason));
        self.cancels.set(self.cancels.get() + u64::from(reason == Reason::Cancelled));
        self.raises.set(0);
        self.grace.set(allocator::GRACE);
        self.pace.hurry();
        self.sync_hook(self.running.get());
    }

    /// Notes where a thread is, unless the place of this stop is known.
    #[cold]
    fn note_place(&self, thread: State) {
        if self.lacks_place() {
            self.trace.replace(Some(traceback::capture(thread, 0, b"")));
        }
    }

    fn lacks_place(&self) -> bool {
        self.trace.borrow().as_ref().is_none_or(|trace| trace.place.is_none())
    }

    /// Forgets the last stop, and sets the deadline of a new call.
    pub(super) fn wind(&self) {
        if self.reason.take().is_some() {
            self.trace.take();
            self.debugger.failure.take();
        }
        self.deadline.set(self.limit.get().map_or(u64::MAX, clock::after));
    }

    /// Lets the clock run while the state closes, when the alarm must keep away from it.
    pub(super) fn start_closing(&self) {
        #[cfg(direct)]
        self.alarm.get().map(alarm::Alarm::clear);
        self.wind();
        self.in_call.set(self.is_on());
    }

    fn start(&self) {
        self.in_call.set(true);
        #[cfg(direct)]
        self.alarm.get().inspect(|alarm| alarm.set(self.deadline.get()));
        if self.is_cancelled() && self.reason.get().is_none() {
            self.stop(Reason::Cancelled);
        }
        self.sync_hook(self.running.get());
    }

    fn finish(&self) {
        #[cfg(direct)]
        if self.alarm.get().is_some_and(alarm::Alarm::clear) {
            self.poll();
        }
        self.in_call.set(false);
        if let Some(handle) = self.cancel.get().filter(|_| self.reason.get().is_some()) {
            handle.0.fetch_and(!HEEDED, Relaxed);
        }
    }

    fn error(&self, reason: Reason) -> Error {
        let mut error = match reason {
            Reason::TimeLimit => Error::new(ErrorKind::TimeLimit, "time limit exceeded"),
            Reason::Cancelled => Error::cancelled_by_host(),
            Reason::Hook => self.debugger.failure.borrow().clone().unwrap_or_else(Error::memory),
        };
        if let (Reason::Cancelled, Some(handle)) = (reason, self.cancel.get()) {
            handle.reset();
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

impl Error {
    pub(crate) fn cancelled_by_host() -> Self {
        Self::new(ErrorKind::Cancelled, "cancelled by the host")
    }
}

impl Lua {
    /// Turns the clock on for good, in a new `Env` that has run no script.
    pub(crate) fn start_watching(&mut self) -> Result<()> {
        self.bound_libraries()?;
        self.make_finalizer_thread()?;
        let (vm, main) = (self.vm(), self.state());
        let cancel = CancelHandle(Arc::default());
        #[cfg(direct)]
        {
            // SAFETY: the alarm is set only during calls, and `start_closing` clears it.
            _ = vm.watch.alarm.set(unsafe { alarm::Alarm::new(main, cancel.clone()) }?);
        }
        vm.watch.running.set(main);
        _ = vm.watch.cancel.set(cancel);
        vm.roomy.forget();
        // SAFETY: this allocator passes every block on to the first, and `vm` outlives the state.
        unsafe {
            lua_setallocf(main, Some(allocator::allocate), ptr::from_ref(vm).cast_mut().cast());
        }
        Ok(())
    }

    fn watched(&self) -> Result<&CancelHandle> {
        self.vm().watch.cancel.get().ok_or_else(|| {
            Error::usage("this Env was built without `time_limit`, `cancellable` or `sandbox`")
        })
    }

    /// The time that each outermost call may take.
    pub fn time_limit(&self) -> Option<Duration> {
        self.vm().watch.limit.get()
    }

    /// Changes or lifts the time limit, from the next outermost call on.
    ///
    /// # Errors
    /// If the `Env` was built with no time limit, and not as
    /// [`cancellable`](crate::EnvBuilder::cancellable).
    pub fn set_time_limit(&mut self, limit: Option<Duration>) -> Result<()> {
        self.watched()?;
        self.vm().watch.limit.set(limit);
        Ok(())
    }

    /// Makes a handle with which any thread can stop this `Env`'s scripts.
    ///
    /// # Errors
    /// As for [`set_time_limit`](Self::set_time_limit).
    pub fn cancel_handle(&self) -> Result<CancelHandle> {
        self.watched().cloned()
    }

    /// Fails if the running call is out of time or cancelled. A host function that can take long
    /// calls this as it goes. Without a limit, it costs one branch.
    #[inline]
    pub fn check_time(&self) -> Result<()> {
        if self.vm().watch.poll() && !self.vm().watch.lenient.get() {
            self.note_stop();
            return self.verdict().map_or(Ok(()), Err);
        }
        Ok(())
    }

    /// Runs cleanup that must finish even if the call is being stopped, such as a rollback. It may
    /// allocate and walk tables, so its work must be bounded. Scripts still cannot run.
    pub(crate) fn despite_stop<R>(&mut self, body: impl FnOnce(&mut Lua) -> R) -> R {
        let before = self.vm().watch.lenient.replace(true);
        self.finally(body, |lua| lua.vm().watch.lenient.set(before))
    }

    /// How many calls the host has cancelled. `None` if no call can be stopped.
    #[inline]
    pub(crate) fn cancel_count(&self) -> Option<u64> {
        let watch = &self.vm().watch;
        watch.is_on().then(|| watch.cancels.get())
    }

    /// The error of a stop in the current call, or in the one that has just ended.
    #[inline]
    pub(super) fn verdict(&self) -> Option<Error> {
        let watch = &self.vm().watch;
        watch.reason.get().map(|reason| watch.error(reason))
    }

    /// Like [`verdict`](Self::verdict), with a trace for a stop that has none of its own.
    pub(super) fn verdict_with(&self, trace: Option<&Trace>) -> Option<Error> {
        let watch = &self.vm().watch;
        if watch.reason.get().is_some() && trace.is_some() && watch.lacks_place() {
            watch.trace.replace(trace.cloned());
        }
        self.verdict()
    }

    /// Runs `body` under the clock. If that is not running, `fresh` gives it a new deadline;
    /// otherwise `body` counts as part of the call that has just ended.
    pub(crate) fn timed<R>(&mut self, fresh: bool, body: impl FnOnce(&mut Lua) -> R) -> R {
        let watch = &self.vm().watch;
        if !watch.is_on() || watch.in_call.get() {
            return body(self);
        }
        if fresh {
            watch.wind();
        }
        watch.start();
        self.finally(body, |lua| lua.vm().watch.finish())
    }

    /// Notes this thread's place as that of the stop, if there is one.
    pub(super) fn note_stop(&self) {
        if self.vm().watch.is_stopping() {
            self.vm().watch.note_place(self.state());
        }
    }

    /// Makes a call that was stopped fail, even if something in it caught the error.
    #[inline(always)]
    pub(super) fn flag_stop(&self) {
        if self.vm().watch.reason.get().is_some() {
            self.attention_flag().set(true);
        }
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
            lua.despite_stop(|lua| {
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
