//! Opens and closes a Lua state, and holds this layer's part of an `Env`.

use std::cell::{Cell, OnceCell};
use std::ptr::{self, NonNull};
use std::rc::Rc;

use lua_sys::*;

use super::calls::deferred::Deferred;
use super::calls::failure::Failures;
use super::debug::hooks::Hooks;
use super::guest::Guest;
use super::host::output::{Output, on_warning};
use super::interrupts::{Interrupts, begin_call};
use super::libraries::standard::OptIns;
use super::memory::allocator::{Memory, allocate};
use super::memory::reclaim::Reclaimer;
use super::memory::recording::Recording;
use super::native_stack::{NativeStack, WhenShort, find_room};
use super::stack::refs::Registry;
use super::userdata::boxes::{Boxes, set_box_finalizer};
use super::userdata::kinds::{KindId, Kinds, new_private_kind};
use super::userdata::shortcuts::Classes;
use super::{Lua, Ref, StackIndex, backend};
use crate::error::{Error, Result};
use crate::state::Shared;

/// This layer's part of an `Env`.
#[derive(Default)]
pub(crate) struct VmState {
    pub(super) native_stack: NativeStack,
    pub(super) failures: Failures,
    pub(super) deferred: Deferred,
    pub(super) registry: Rc<Registry>,
    pub(super) kinds: Kinds,
    pub(super) classes: Classes,
    pub(super) memory: Memory,
    pub(super) boxes: Boxes,
    pub(super) output: Output,
    pub(super) opt_ins: OptIns,
    pub(super) interrupts: Interrupts,
    pub(super) hooks: Hooks,
    pub(super) guest: Guest,
    pub(super) reclaimer: Reclaimer,
    /// The string `__gc`, if tables may have no finalizer.
    pub(super) banned_finalizer: OnceCell<Ref>,
    /// The innermost `record_allocations`, if one is going on.
    pub(super) recording: Cell<Option<*const Recording>>,
    /// The innermost coroutine that the host has resumed, while that runs.
    pub(super) resumed: Cell<Option<*mut lua_State>>,
    fixed: OnceCell<Fixed>,
}

/// Values that every `Env` has from the start.
pub(super) struct Fixed {
    pub globals: Ref,
    pub out_of_memory: Ref,
    /// "C stack overflow", which is also one of `lua_resume`'s refusals.
    pub overflow: Ref,
    pub weak_keys: Ref,
    pub weak_values: Ref,
    /// The kinds of opaque boxes, and of the boxes that own a host function.
    pub anchor: KindId,
    pub callable: KindId,
}

impl VmState {
    pub(crate) fn new(memory: Memory, output: Output, opt_ins: OptIns) -> Self {
        Self { memory, output, opt_ins, ..Self::default() }
    }

    #[cfg_attr(optimized, inline(always))]
    pub(super) fn fixed(&self) -> &Fixed {
        self.fixed.get().expect("no callback runs before the state is open")
    }
}

/// Owns a Lua state, and the [`Shared`] that its threads point to.
pub(crate) struct OwnedState {
    main: NonNull<lua_State>,
    shared: NonNull<Shared>,
}

impl OwnedState {
    /// # Safety
    /// With `will_stay`, entries into Lua ignore a short native stack, so no script may run before
    /// [`stay_on_stack`](super::stay_on_stack).
    pub(crate) unsafe fn open(shared: Shared, will_stay: bool) -> Result<Self> {
        if will_stay {
            shared.vm.native_stack.when_short.set(WhenShort::Proceed);
        }
        let shared = NonNull::from(Box::leak(Box::new(shared)));
        // SAFETY: `shared` stays where it is until the state is closed, or failed to open.
        let mut state = unsafe {
            let vm = &raw mut (*shared.as_ptr()).vm;
            let main = lua_newstate(Some(allocate), (&raw mut (*vm).memory).cast());
            let Some(main) = NonNull::new(main) else {
                drop(Box::from_raw(shared.as_ptr()));
                return Err(Error::memory());
            };
            lua_getextraspace(main.as_ptr()).cast::<NonNull<Shared>>().write(shared);
            lua_setwarnf(main.as_ptr(), Some(on_warning), vm.cast());
            Self { main, shared }
        };

        finish_opening(state.lua_mut())?;
        Ok(state)
    }

    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn lua(&self) -> &Lua {
        // SAFETY: no thread runs while `self` is borrowed, and this token is only read.
        unsafe { Lua::new(self.main.as_ptr()) }
    }

    #[cfg_attr(optimized, inline(always))]
    pub(crate) fn lua_mut(&mut self) -> &mut Lua {
        // SAFETY: no thread runs while `self` is borrowed.
        unsafe { Lua::new(self.main.as_ptr()) }
    }
}

impl Drop for OwnedState {
    fn drop(&mut self) {
        let main = self.main.as_ptr();
        self.lua().vm().registry.spare.set(ptr::null_mut());
        begin_call(self.lua(), true);
        // Not `enter`: there is no token once this returns.
        // SAFETY: the main thread is idle, and `shared` is there for the finalizers.
        unsafe { find_room(&self.shared.as_ref().vm, main, true, &mut || lua_close(main)) };
        // SAFETY: nothing else points to `shared` now.
        free_shared(unsafe { Box::from_raw(self.shared.as_ptr()) });
    }
}

/// Makes the values that every `Env` has.
pub(super) fn finish_opening(lua: &mut Lua) -> Result<()> {
    let fixed = make_fixed(&mut lua.guard())?;
    _ = lua.vm().fixed.set(fixed);
    Ok(())
}

/// Drops all that an `Env` owns, once Lua has no more way to it. No panic leaves this.
pub(super) fn free_shared(mut shared: Box<Shared>) {
    let output = shared.vm.output.split_off_errors();
    shared.vm.boxes.0.take().drain().for_each(|payload| output.drop_quietly(payload));
    if let Some(panic) = shared.vm.deferred.take_panic() {
        output.report_panic("the host panicked while closing", panic);
    }
    output.drop_quietly(shared);
    Output::default().drop_quietly(output);
}

fn make_fixed(lua: &mut Lua) -> Result<Fixed> {
    const SPARE_SLOTS: usize = 40;
    lua.ensure(2)?;
    let (signals, memory) = (lua.vm().interrupts.signals(), ptr::from_ref(&lua.vm().memory));
    let spare = Cell::new(ptr::null_mut());
    // SAFETY: there is room, and no coroutine yet. The signals and the memory outlive the state,
    // and what Lua writes there is in a `Cell`. The registry anchors the spare thread for good.
    unsafe {
        lua.protect(0, |state| {
            backend::limits::luabridge_attach(state, signals, memory.cast());
            spare.set(lua_newthread(state));
            lua_rawsetp(state, LUA_REGISTRYINDEX, spare.get().cast());
            lua_pushglobaltable(state);
        })?;
        lua.grow(spare.get(), SPARE_SLOTS)?;
    }
    lua.vm().registry.spare.set(spare.get());
    Ok(Fixed {
        globals: lua.pop_ref()?,
        anchor: new_private_kind(lua, "anchor", fill_anchor_metatable)?,
        overflow: make_string(lua, b"C stack overflow")?,
        out_of_memory: make_string(lua, Error::memory().message())?,
        weak_keys: make_weak_metatable(lua, "k")?,
        weak_values: make_weak_metatable(lua, "v")?,
        callable: new_private_kind(lua, "function", set_box_finalizer)?,
    })
}

/// `lua_resume` makes its refusals outside any protection. While those strings are interned, that
/// cannot fail, so they are keys of this metatable, which scripts never see.
fn fill_anchor_metatable(lua: &mut Lua, metatable: StackIndex) -> Result<()> {
    set_box_finalizer(lua, metatable)?;
    for refusal in ["cannot resume non-suspended coroutine", "cannot resume dead coroutine"] {
        lua.push_boolean(true)?;
        lua.raw_set_field(metatable, refusal)?;
    }
    Ok(())
}

fn make_string(lua: &mut Lua, text: &[u8]) -> Result<Ref> {
    lua.push_bytes(text)?;
    lua.pop_ref()
}

fn make_weak_metatable(lua: &mut Lua, mode: &str) -> Result<Ref> {
    let metatable = lua.push_table(0, 1)?;
    lua.push_bytes(mode.as_bytes())?;
    lua.raw_set_field(metatable, "__mode")?;
    lua.pop_ref()
}
