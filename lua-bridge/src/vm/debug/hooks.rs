//! The host's own hook: lines, calls and returns of script functions.
//!
//! Invariants:
//! - The hook is called only for Lua functions. Any script may run where one of those does, so the
//!   hook can have a token. That is not true of the bridge's C functions.
//! - The hook runs in a C frame of its own, and never inside itself.
//! - In an `Env` whose calls can be stopped, an error of the hook stops the call.
//!
//! In a Lua that lacks the patch's interrupts, a count hook stands in for them.

use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::rc::Rc;

use lua_sys::*;

use crate::error::{Error, ErrorKind, Result};
use crate::vm::calls::trampoline::c_function;
use crate::vm::guest::has_left;
use crate::vm::host::contained::Contained;
use crate::vm::interrupts::{is_out_of_time, raise_if_stopping, stop_with};
use crate::vm::{Lua, State, VmState};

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
        let mut hook = Contained::new(hook);
        let hook = move |lua: &mut Lua, event| hook(lua, event);
        replace_hook(self, mask, Some(Rc::new(RefCell::new(hook))));
    }

    /// Removes the hook, if there is one. A hook may remove itself.
    pub fn remove_hook(&mut self) {
        replace_hook(self, 0, None);
    }
}

fn replace_hook(lua: &mut Lua, mask: c_int, hook: Option<Hook>) {
    let former = lua.vm().hooks.hook.replace(hook);
    lua.vm().hooks.mask.set(mask);
    refresh_hook(lua);
    if let Some(spare) = lua.vm().registry.spare_thread() {
        // SAFETY: the spare thread is empty and has room, and the main thread is alive.
        unsafe {
            lua_rawgeti(spare, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD.into());
            apply_hook(lua.vm(), lua_tothread(spare, 1));
            lua_settop(spare, 0);
        }
    }
    drop(former);
}

type Hook = Rc<RefCell<dyn FnMut(&mut Lua, HookEvent) -> Result<()>>>;

#[derive(Default)]
pub(crate) struct Hooks {
    hook: RefCell<Option<Hook>>,
    /// The events that the hook wants, as Lua's mask.
    mask: Cell<c_int>,
    /// Why the hook runs, while it does.
    event: Cell<Option<HookEvent>>,
}

impl Hooks {
    /// Whether the host has a hook. A coroutine may be older than that, and so lack it.
    #[cfg_attr(optimized, inline(always))]
    pub fn is_set(&self) -> bool {
        self.mask.get() != 0
    }
}

/// How many instructions run between two checks of the count hook that stands in for interrupts.
const STAND_IN_PERIOD: c_int = 128;

/// Gives a thread the hook that is due. This neither allocates nor reads the stack.
///
/// # Safety
/// `thread` is a live thread of this `Env`.
pub unsafe fn apply_hook(vm: &VmState, thread: State) {
    let (hooks, interrupts) = (&vm.hooks, &vm.interrupts);
    // Calls show which coroutine runs next.
    let mask = if hooks.is_set() { hooks.mask.get() | LUA_MASKCALL } else { 0 };
    let (mask, count) = match !cfg!(interrupts) && interrupts.is_on() {
        true if interrupts.is_stopping() => (mask | LUA_MASKCOUNT, 1),
        true => (mask | LUA_MASKCOUNT, STAND_IN_PERIOD),
        false => (mask, 0),
    };
    // SAFETY: the thread is alive, and Lua allows these calls at any moment.
    unsafe {
        if (lua_gethookmask(thread), lua_gethookcount(thread)) != (mask, count) {
            lua_sethook(thread, Some(on_event), mask, count);
        }
    }
}

/// Gives the running thread the hook that is due.
pub fn refresh_hook(lua: &Lua) {
    // SAFETY: a token's thread is alive.
    unsafe { apply_hook(lua.vm(), lua.state()) }
}

/// Lua's `lua_Hook`.
unsafe extern "C-unwind" fn on_event(state: State, record: *mut lua_Debug) {
    // SAFETY: Lua calls this on a thread of the `Env`, and nothing here needs a drop. A hook has
    // room for 20 values, and Lua pops what it leaves.
    unsafe {
        let lua = &*Lua::new(state);
        if has_left(lua) {
            return;
        }
        let (vm, is_stopping) = (lua.vm(), is_out_of_time(lua));
        // This is how a coroutine loses a hook that was removed.
        apply_hook(vm, state);
        let (event, mask) = match (*record).event {
            LUA_HOOKCOUNT => return raise_if_stopping(state),
            LUA_HOOKLINE => (HookEvent::Line((*record).currentline.max(0) as u32), LUA_MASKLINE),
            LUA_HOOKCALL => (HookEvent::Call, LUA_MASKCALL),
            LUA_HOOKTAILCALL => (HookEvent::TailCall, LUA_MASKCALL),
            _ => (HookEvent::Return, LUA_MASKRET),
        };
        if !vm.hooks.is_set() {
            return;
        }
        lua_getinfo(state, c"f".as_ptr(), record);
        if lua_iscfunction(state, -1) != 0 {
            if event == HookEvent::Call {
                hook_next_coroutine(vm, state);
            }
            return;
        }
        let is_closing = vm.registry.spare_thread().is_none();
        let is_due = vm.hooks.mask.get() & mask != 0 && vm.hooks.event.get().is_none();
        if is_due && !is_closing && !is_stopping {
            deliver(state, event);
        }
    }
}

/// Gives the hook to a coroutine that is about to run, which may be older than the hook. The
/// `coroutine` library's functions have it as their first argument or upvalue.
///
/// # Safety
/// A call hook has pushed the C function that is starting.
unsafe fn hook_next_coroutine(vm: &VmState, state: State) {
    // SAFETY: slot 1 exists, since the function is on top, and a hook has room for its upvalue. The
    // stack anchors both threads.
    unsafe {
        lua_getupvalue(state, -1, 1);
        for thread in [lua_tothread(state, 1), lua_tothread(state, -1)] {
            if !thread.is_null() {
                apply_hook(vm, thread);
            }
        }
    }
}

/// Runs the host's hook. Raises: its error, or the stop.
///
/// # Safety
/// Lua's hook calls this, and holds nothing that needs a drop.
unsafe fn deliver(state: State, event: HookEvent) {
    // SAFETY: a hook has room for the function. Only `stop_for_failure` owns anything, and it does
    // not raise.
    unsafe {
        let vm = Lua::new(state).vm();
        vm.hooks.event.set(Some(event));
        lua_pushcclosure(state, Some(c_function(|lua: &mut Lua| run_hook(lua).map(|()| 0)).0), 0);
        let failed = lua_pcall(state, 0, 0, 0) != LUA_OK;
        vm.hooks.event.set(None);
        if failed && !vm.interrupts.is_in_call() {
            lua_error(state);
        }
        if failed && !vm.interrupts.is_stopping() {
            stop_for_failure(state);
        }
        raise_if_stopping(state);
    }
}

/// # Safety
/// The hook's error value is on top of the running thread.
#[cold]
unsafe fn stop_for_failure(state: State) {
    // SAFETY: the thread is running, the token is only read, and Lua has set this frame's top.
    let lua = unsafe { Lua::new(state) };
    let message = lua.bytes_at(lua.top());
    let ours = lua.vm().failures.in_flight.take();
    let error = match (ours, message) {
        (Some(ours), message) if message.is_none_or(|text| text == ours.message()) => ours,
        (_, Some(text)) if text == Error::memory().message() => Error::memory(),
        (_, text) => Error::new(ErrorKind::Runtime, text.unwrap_or_default()),
    };
    stop_with(lua, error);
}

fn run_hook(lua: &mut Lua) -> Result<()> {
    let hooks = &lua.vm().hooks;
    // A hook that removes itself is dropped once it has returned.
    let hook = hooks.hook.borrow().clone();
    match (hook, hooks.event.get()) {
        (Some(hook), Some(event)) => hook.borrow_mut()(lua, event),
        _ => Ok(()),
    }
}
