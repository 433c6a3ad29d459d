//! Keeps finalizers from escaping the clock: a `__gc` runs where no hook does.
//!
//! The bridge's own, which call scripts, move to a thread whose hook is on. The sandbox allows no
//! others.
//!
//! Lua finalizes a table only if its metatable has a `__gc` at the moment when it is set. A script
//! can add one later, so the ban must also hold when the bridge or the host sets a metatable.

use std::ffi::c_int;

use lua_sys::*;

use super::trampoline::run;
use super::watch::switch;
use super::{Entry, Lua, LuaType, StackIndex, State, traceback};
use crate::error::Result;

/// Like [`entry`](super::entry), for a `__gc` that may call scripts.
pub(crate) fn timed_finalizer<F: Fn(&mut Lua) -> Result<usize> + Copy + 'static>(_: F) -> Entry {
    run_aside::<F>
}

unsafe extern "C-unwind" fn run_aside<F: Fn(&mut Lua) -> Result<usize> + Copy>(
    state: State,
) -> c_int {
    // SAFETY: Lua calls this, and nothing here needs a drop. The registry anchors the thread. With
    // no call of its own it is empty, and has room for three values; scripts see it as dead.
    unsafe {
        let vm = Lua::new(state).vm();
        let thread = vm.finalizer_thread.get();
        if thread.is_null() || traceback::frame(thread, 0).is_some() {
            return run::<F>(state);
        }
        lua_settop(state, 1);
        lua_pushcfunction(thread, Some(run::<F>));
        lua_pushvalue(state, 1);
        lua_xmove(state, thread, 1);
        // This tells the hook that the call is the bridge's own, which a stop lets through.
        lua_pushlightuserdata(thread, std::ptr::null_mut());
        if switch(&vm.watch, thread, || lua_pcall(thread, 2, 0, 0)) != LUA_OK {
            lua_xmove(thread, state, 1);
            lua_error(state);
        }
    }
    0
}

unsafe extern "C-unwind" fn do_nothing(_: State) -> c_int {
    0
}

impl Lua {
    /// Makes the thread on which each [`timed_finalizer`] runs from now on.
    pub(super) fn make_finalizer_thread(&mut self) -> Result<()> {
        self.ensure(1)?;
        let made = std::cell::Cell::new(std::ptr::null_mut());
        // SAFETY: there is room, and the registry anchors the thread for good.
        unsafe {
            self.protect(0, |state| {
                made.set(lua_newthread(state));
                lua_rawsetp(state, LUA_REGISTRYINDEX, made.get().cast());
                // A first call leaves it a frame, so that later ones need no memory to start.
                lua_pushcfunction(made.get(), Some(do_nothing));
                lua_pcall(made.get(), 0, 0, 0);
                lua_settop(made.get(), 0);
            })
        }?;
        self.vm().finalizer_thread.set(made.get());
        Ok(())
    }

    /// Like [`set_metatable_at`](Self::set_metatable_at), for one whose `__gc` is the bridge's.
    pub(crate) fn set_finalizing_metatable(&mut self, table: StackIndex) {
        assert!(self.type_at(table) == LuaType::Table && table < self.top());
        assert!(self.type_at(self.top()) == LuaType::Table);
        // SAFETY: the types are right, and `lua_setmetatable` does not raise.
        unsafe { lua_setmetatable(self.state(), table.get() as c_int) };
    }

    /// From now on `setmetatable` refuses a `__gc`, and every other way ignores it.
    pub(crate) fn refuse_script_finalizers(&mut self) -> Result<()> {
        self.push_bytes(b"__gc")?;
        let name = self.pop_ref()?;
        _ = self.vm().banned_finalizer.set(name);
        self.guard_setmetatable()
    }

    /// Pops a table or nil, and makes it the metatable of the table in a slot.
    pub(crate) fn set_metatable_at(&mut self, table: StackIndex) {
        let kind = self.type_at(self.top());
        assert!(self.type_at(table) == LuaType::Table && table < self.top());
        assert!(matches!(kind, LuaType::Table | LuaType::Nil));
        let (state, table) = (self.state(), table.get() as c_int);
        // Null while the state closes, when Lua takes on no more finalizers.
        let spare = self.vm().registry.spare_thread.get();
        let banned = self.vm().banned_finalizer.get();
        let Some(name) = banned.filter(|_| kind == LuaType::Table && !spare.is_null()) else {
            // SAFETY: the types are right, and `lua_setmetatable` does not raise.
            unsafe { lua_setmetatable(state, table) };
            return;
        };
        // SAFETY: the spare thread is empty and has room. Only a key that the metatable has is
        // written, and no collection comes between its removal and its return, so nothing raises.
        unsafe {
            lua_xmove(state, spare, 1);
            lua_rawgeti(spare, LUA_REGISTRYINDEX, name.slot().into());
            lua_pushvalue(spare, 2);
            let has_finalizer = lua_rawget(spare, 1) != LUA_TNIL;
            if has_finalizer {
                lua_pushvalue(spare, 2);
                lua_pushnil(spare);
                lua_rawset(spare, 1);
            }
            lua_pushvalue(spare, 1);
            lua_xmove(spare, state, 1);
            lua_setmetatable(state, table);
            if has_finalizer {
                lua_rawset(spare, 1);
            }
            lua_settop(spare, 0);
        }
    }
}
