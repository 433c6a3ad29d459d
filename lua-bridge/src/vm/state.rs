//! Opens and closes a Lua state.

use std::cell::{Cell, OnceCell};
use std::ptr::{self, NonNull};
use std::rc::Rc;

use lua_sys::*;

use super::calls::failure::{Failures, drop_panic, panic_text};
use super::debug::hooks::Hooks;
use super::host::output::{Output, on_warning};
use super::interrupts::{Interrupts, begin_call};
use super::libraries::standard::OptIns;
use super::memory::allocator::{Memory, allocate};
use super::memory::reclaim::Reclaimer;
use super::native_stack::{NativeStack, WhenShort, set_when_stack_is_short};
use super::stack::refs::{Ref, Registry};
use super::stack::slots::StackIndex;
use super::token::Lua;
use super::userdata::block::{KindId, Kinds, push_hidden_metatable, register_kind};
use super::userdata::boxes::{Boxes, set_box_finalizer};
use super::userdata::shortcuts::Classes;
use crate::error::{Error, ErrorKind, Result};
use crate::state::Shared;

/// This layer's part of an `Env`.
pub(crate) struct VmState {
    pub(super) native_stack: NativeStack,
    pub(super) failures: Failures,
    pub(super) registry: Rc<Registry>,
    pub(super) kinds: Kinds,
    pub(super) classes: Classes,
    pub(super) memory: Memory,
    pub(super) boxes: Boxes,
    pub(super) output: Output,
    pub(super) opt_ins: OptIns,
    pub(super) interrupts: Interrupts,
    pub(super) hooks: Hooks,
    pub(super) reclaimer: Reclaimer,
    /// The string `__gc`, if tables may have no finalizer.
    pub(super) banned_finalizer: OnceCell<Ref>,
    /// The innermost recording of births, if one is going on.
    pub(super) recording: Cell<Option<*const std::ffi::c_void>>,
    fixed: OnceCell<Fixed>,
}

/// Values that every `Env` has from the start.
pub(super) struct Fixed {
    pub globals: Ref,
    pub out_of_memory: Ref,
    pub overflow: Ref,
    pub weak_keys: Ref,
    pub weak_values: Ref,
    pub anchor: KindId,
    pub callable: KindId,
}

impl VmState {
    pub(crate) fn new(memory: Memory, output: Output, opt_ins: OptIns) -> Self {
        Self {
            native_stack: NativeStack::default(),
            failures: Failures::default(),
            registry: Rc::default(),
            kinds: Kinds::default(),
            classes: Classes::default(),
            memory,
            boxes: Boxes::default(),
            output,
            opt_ins,
            interrupts: Interrupts::new(),
            hooks: Hooks::default(),
            reclaimer: Reclaimer::default(),
            banned_finalizer: OnceCell::new(),
            recording: Cell::new(None),
            fixed: OnceCell::new(),
        }
    }

    #[inline(always)]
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
    pub(crate) fn open(shared: Shared, when_short: WhenShort) -> Result<Self> {
        let shared = NonNull::from(Box::leak(Box::new(shared)));
        // SAFETY: `shared` stays where it is until the state is closed, or failed to open.
        let mut owner = unsafe {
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
        set_when_stack_is_short(owner.lua(), when_short)?;
        let fixed = make_fixed(&mut owner.lua_mut().guard())?;
        _ = owner.lua().vm().fixed.set(fixed);
        Ok(owner)
    }

    #[inline(always)]
    pub(crate) fn lua(&self) -> &Lua {
        // SAFETY: no thread runs while the owner is borrowed, and this token is only read.
        unsafe { Lua::new(self.main.as_ptr()) }
    }

    #[inline(always)]
    pub(crate) fn lua_mut(&mut self) -> &mut Lua {
        // SAFETY: no thread runs while the owner is borrowed.
        unsafe { Lua::new(self.main.as_ptr()) }
    }
}

impl Drop for OwnedState {
    fn drop(&mut self) {
        let main = self.main.as_ptr();
        self.lua().vm().registry.spare_thread.set(ptr::null_mut());
        begin_call(self.lua(), true);
        // Not `enter`: there is no token once this returns.
        // SAFETY: nothing runs, and finalizers still find `shared`.
        unsafe { self.shared.as_ref().vm.find_room(main, true, &mut || lua_close(main)) };
        // SAFETY: nothing else points to `shared` now.
        let mut shared = unsafe { Box::from_raw(self.shared.as_ptr()) };
        let output = shared.vm.output.split_off_errors();
        shared.vm.boxes.0.take().drain().for_each(|payload| output.drop_quietly(payload));
        if let Some(panic) = shared.vm.failures.take_panic() {
            let message = format!("the host panicked while closing: {}", panic_text(&panic));
            drop_panic(panic);
            output.report_quietly(&Error::new(ErrorKind::Host, message));
        }
        output.drop_quietly(shared);
        Output::default().drop_quietly(output);
    }
}

/// Shows the patched VM the `Env`'s signals and memory. Raises: out of memory.
///
/// # Safety
/// `state` is the main thread, with room for a value, and is the only one.
#[cfg(interrupts)]
unsafe fn attach(state: *mut lua_State) {
    use std::ffi::c_void;

    unsafe extern "C-unwind" {
        fn luabridge_attach(state: *mut lua_State, signals: *const c_void, memory: *const c_void);
    }
    // SAFETY: the caller's promise. Both outlive the state, and what Lua writes is in a `Cell`.
    unsafe {
        let vm = Lua::new(state).vm();
        luabridge_attach(state, vm.interrupts.signals(), ptr::from_ref(&vm.memory).cast());
    }
}

fn make_fixed(lua: &mut Lua) -> Result<Fixed> {
    const SPARE_SLOTS: usize = 40;
    lua.ensure(2)?;
    let spare = Cell::new(ptr::null_mut());
    // SAFETY: there is room, and no coroutine yet. The registry anchors the spare one for good.
    unsafe {
        lua.protect(0, |state| {
            #[cfg(interrupts)]
            attach(state);
            spare.set(lua_newthread(state));
            lua_rawsetp(state, LUA_REGISTRYINDEX, spare.get().cast());
            lua_pushglobaltable(state);
        })
    }?;
    lua.grow(spare.get(), SPARE_SLOTS)?;
    lua.vm().registry.spare_thread.set(spare.get());
    let globals = lua.pop_ref()?;

    // `lua_resume` makes these strings outside any protection. While they are interned, that
    // cannot fail. They hang on a metatable that scripts never see.
    let (anchor, holder) = push_box_kind(lua, "anchor")?;
    for message in [
        "cannot resume non-suspended coroutine",
        "cannot resume dead coroutine",
        "C stack overflow",
    ] {
        lua.push_boolean(true)?;
        lua.raw_set_field(holder, message)?;
    }

    lua.push_bytes(b"C stack overflow")?;
    let overflow = lua.pop_ref()?;
    lua.push_bytes(Error::memory().message())?;
    Ok(Fixed {
        globals,
        out_of_memory: lua.pop_ref()?,
        overflow,
        weak_keys: make_weak_metatable(lua, "k")?,
        weak_values: make_weak_metatable(lua, "v")?,
        anchor,
        callable: push_box_kind(lua, "function")?.0,
    })
}

fn push_box_kind(lua: &mut Lua, name: &str) -> Result<(KindId, StackIndex)> {
    let metatable = push_hidden_metatable(lua, name)?;
    set_box_finalizer(lua, metatable)?;
    Ok((register_kind(lua, metatable)?, metatable))
}

fn make_weak_metatable(lua: &mut Lua, mode: &str) -> Result<Ref> {
    let metatable = lua.push_table(0, 1)?;
    lua.push_bytes(mode.as_bytes())?;
    lua.raw_set_field(metatable, "__mode")?;
    lua.pop_ref()
}
