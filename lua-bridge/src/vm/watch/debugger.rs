//! The host's own hook: lines, calls and returns of script functions.
//!
//! Invariants:
//! - The host hears only of Lua functions. Where one of those runs, any script may, so the hook can
//!   have a token. The bridge's C frames make no such promise.
//! - The hook runs in a C frame of its own, and never inside itself.
//! - Lua turns a thread's hooks off during a hook, and for whatever an error in it runs first. So
//!   under a clock the host's hook runs on another coroutine, and its failure is a stop.

use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::rc::Rc;

use lua_sys::*;

use super::{Reason, Watch, halt};
use crate::error::{Error, ErrorKind, Result};
use crate::vm::{Lua, State, entry};

/// The events that a hook is called for: see [`Lua::set_hook`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HookOn {
    /// [`HookEvent::Line`].
    Lines,
    /// [`HookEvent::Call`], [`HookEvent::TailCall`] and [`HookEvent::Return`].
    Calls,
    /// All of those.
    LinesAndCalls,
}

/// What the innermost script function is about to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HookEvent {
    /// It starts this line, or a loop has jumped back to it.
    Line(u32),
    /// It starts, and its parameters are set.
    Call,
    /// It starts in the place of its caller, which gets no `Return`.
    TailCall,
    /// It returns. A function that an error ends has no such event.
    Return,
}

type Hook = Rc<RefCell<dyn FnMut(&mut Lua, HookEvent) -> Result<()>>>;

#[derive(Default)]
pub(super) struct Debugger {
    hook: RefCell<Option<Hook>>,
    /// The events that the hook wants, as Lua's mask.
    pub mask: Cell<c_int>,
    /// While the hook runs: the thread that it has interrupted, and why.
    paused: Cell<Option<(State, HookEvent)>>,
    /// While the hook runs on a coroutine of its own: that one.
    deputy: Cell<Option<State>>,
    /// What the hook returned there.
    outcome: Cell<Option<Error>>,
    /// The error behind [`Reason::Hook`].
    pub failure: RefCell<Option<Error>>,
}

/// Takes an event other than a count.
///
/// # Safety
/// Lua's hook calls this with its own arguments, and holds nothing that needs a drop.
pub(super) unsafe fn on_event(watch: &Watch, state: State, record: *mut lua_Debug) {
    // SAFETY: the caller's promise. A hook has room for 20 values, and Lua pops what it leaves.
    unsafe {
        let (event, mask) = match (*record).event {
            LUA_HOOKLINE => (HookEvent::Line((*record).currentline.max(0) as u32), LUA_MASKLINE),
            LUA_HOOKCALL => (HookEvent::Call, LUA_MASKCALL),
            LUA_HOOKTAILCALL => (HookEvent::TailCall, LUA_MASKCALL),
            _ => (HookEvent::Return, LUA_MASKRET),
        };
        if !watch.is_on() {
            // This is how a coroutine loses a hook that was removed.
            watch.sync_hook(state);
        }
        let debugger = &watch.debugger;
        if debugger.mask.get() == 0 {
            return;
        }
        lua_getinfo(state, c"f".as_ptr(), record);
        if lua_iscfunction(state, -1) != 0 {
            if event == HookEvent::Call && !watch.is_on() {
                pass_hook_on(watch, state);
            }
            return;
        }
        let is_closing = Lua::new(state).vm().registry.spare_thread.get().is_null();
        let is_due = debugger.mask.get() & mask != 0 && debugger.paused.get().is_none();
        if is_due && !is_closing && !watch.is_stopping() {
            deliver(watch, state, event);
        }
    }
}

/// Without a clock, the `coroutine` library is Lua's own. Its functions have the coroutine that they
/// will run as their first argument or upvalue, and it may be older than the hook.
///
/// # Safety
/// A call hook has pushed the C function that is starting.
unsafe fn pass_hook_on(watch: &Watch, state: State) {
    // SAFETY: the caller's promise. Slot 1 exists, since the function is on top.
    unsafe {
        lua_getupvalue(state, -1, 1);
        for thread in [lua_tothread(state, 1), lua_tothread(state, -1)] {
            if !thread.is_null() {
                watch.sync_hook(thread);
            }
        }
    }
}

/// Runs the host's hook. Raises: its error, or the stop.
///
/// # Safety
/// As for [`on_event`].
unsafe fn deliver(watch: &Watch, state: State, event: HookEvent) {
    // SAFETY: the caller's promise. Only `stop_for_failure` owns anything, and it does not raise.
    unsafe {
        watch.debugger.paused.set(Some((state, event)));
        lua_pushcclosure(state, Some(entry(|lua: &mut Lua| lua.host_hook().map(|()| 0))), 0);
        let failed = lua_pcall(state, 0, 0, 0) != LUA_OK;
        watch.debugger.paused.set(None);
        watch.debugger.deputy.set(None);
        if failed && !watch.is_on() {
            lua_error(state);
        }
        if failed && !watch.is_stopping() {
            stop_for_failure(watch, state);
        }
        if watch.poll() {
            halt(state);
        }
    }
}

/// # Safety
/// The hook's error value is on top of the running thread.
#[cold]
unsafe fn stop_for_failure(watch: &Watch, state: State) {
    // SAFETY: the caller's promise. The token is only read, and Lua has set this frame's top.
    let lua = unsafe { Lua::new(state) };
    let message = lua.bytes_at(lua.top());
    let ours = lua.vm().failures.in_flight.take();
    let error = match (ours, message) {
        (Some(ours), message) if message.is_none_or(|text| text == ours.message()) => ours,
        (_, Some(text)) if text == Error::memory().message() => Error::memory(),
        (_, text) => Error::new(ErrorKind::Runtime, text.unwrap_or_default()),
    };
    lua.drop_quietly(watch.debugger.failure.replace(Some(error)));
    watch.stop(Reason::Hook);
}

impl Lua {
    /// Calls `hook` as script functions run, in every coroutine. It replaces any earlier hook.
    ///
    /// The hook may do whatever a host function may, and finds the script through
    /// [`call_stack`](Self::call_stack). It is not called for host functions, finalizers, or code
    /// that it runs itself. Its error is raised in the script; in an `Env` with a time limit or a
    /// [`CancelHandle`](crate::CancelHandle), no `pcall` can catch that.
    ///
    /// ```
    /// use lua_bridge::{Env, Error, HookEvent, HookOn};
    ///
    /// let mut env = Env::new()?;
    /// env.set_hook(HookOn::Lines, |_, event| match event {
    ///     HookEvent::Line(2) => Err(Error::host("breakpoint")),
    ///     _ => Ok(()),
    /// });
    /// assert_eq!(env.exec("a = 1\nb = 2").unwrap_err().to_string(), "chunk:2: breakpoint");
    /// env.remove_hook();
    /// env.exec("assert(a == 1)\nassert(b == nil)")?;
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    pub fn set_hook(
        &mut self,
        events: HookOn,
        hook: impl FnMut(&mut Lua, HookEvent) -> Result<()> + 'static,
    ) {
        let mask = match events {
            HookOn::Lines => LUA_MASKLINE,
            HookOn::Calls => LUA_MASKCALL | LUA_MASKRET,
            HookOn::LinesAndCalls => LUA_MASKLINE | LUA_MASKCALL | LUA_MASKRET,
        };
        self.replace_hook(mask, Some(Rc::new(RefCell::new(hook))));
    }

    /// Removes the hook, if there is one. A hook may remove itself.
    pub fn remove_hook(&mut self) {
        self.replace_hook(0, None);
    }

    fn replace_hook(&mut self, mask: c_int, hook: Option<Hook>) {
        let (watch, spare) = (&self.vm().watch, self.vm().registry.spare_thread.get());
        let former = watch.debugger.hook.replace(hook);
        watch.debugger.mask.set(mask);
        watch.sync_hook(self.state());
        if !spare.is_null() {
            // SAFETY: the spare thread is empty and has room, and the main thread is alive.
            unsafe {
                lua_rawgeti(spare, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD.into());
                watch.sync_hook(lua_tothread(spare, 1));
                lua_settop(spare, 0);
            }
        }
        drop(former);
    }

    /// The thread whose calls lead to this token's, if this is a hook on a coroutine of its own.
    pub(in crate::vm) fn interrupted_thread(&self) -> Option<State> {
        let debugger = &self.vm().watch.debugger;
        let (thread, _) = debugger.paused.get()?;
        (debugger.deputy.get() == Some(self.state())).then_some(thread)
    }

    fn host_hook(&mut self) -> Result<()> {
        if !self.vm().watch.is_on() {
            return self.run_hook();
        }
        // The error comes back beside Lua, to be given the script's position.
        self.push_entry(entry(|lua: &mut Lua| {
            lua.vm().watch.debugger.deputy.set(Some(lua.state()));
            let outcome = lua.run_hook();
            lua.vm().watch.debugger.outcome.set(outcome.err());
            Ok(0)
        }))?;
        self.wrap_in_thread()?;
        let resumed = self.resume_at(self.top());
        let outcome = self.vm().watch.debugger.outcome.take();
        resumed.and(outcome.map_or(Ok(()), Err))
    }

    fn run_hook(&mut self) -> Result<()> {
        let debugger = &self.vm().watch.debugger;
        // A hook that removes itself is dropped once it has returned.
        let hook = debugger.hook.borrow().clone();
        match (hook, debugger.paused.get()) {
            (Some(hook), Some((_, event))) => hook.borrow_mut()(self, event),
            _ => Ok(()),
        }
    }
}
