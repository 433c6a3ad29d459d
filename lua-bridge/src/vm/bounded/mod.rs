//! Library functions for an `Env` with a clock. Each does what Lua's does, and can be stopped.
//!
//! Invariant: these are C functions in the plain style. Lua may raise across any of their frames,
//! so none holds a value that needs a drop.

mod coroutines;
mod guards;
mod matcher;
mod modules;
mod sort;
mod source;
mod strings;
mod tables;

use std::ffi::{CStr, c_int};
use std::mem::MaybeUninit;

use lua_sys::*;

pub(super) use source::load_bytes;

use super::watch::{Watch, halt};
use super::{At, Entry, Lua, LuaType, StackIndex, State};
use crate::error::Result;

/// By library and name. A function in [`guards`] goes on to the one that it replaces.
const REPLACED: &[(&str, &str, Entry)] = &[
    ("_G", "load", source::load),
    ("coroutine", "close", coroutines::close),
    ("coroutine", "resume", coroutines::resume),
    ("coroutine", "wrap", coroutines::wrap),
    ("string", "find", strings::find),
    ("string", "gmatch", strings::gmatch),
    ("string", "gsub", strings::gsub),
    ("string", "match", strings::first_match),
    ("string", "rep", strings::rep),
    ("table", "concat", tables::concat),
    ("table", "insert", tables::insert),
    ("table", "move", tables::move_range),
    ("table", "remove", tables::remove),
    ("table", "sort", sort::sort),
    ("table", "unpack", tables::unpack),
];

const GUARDED: &[(&str, &str, Entry)] = &[
    ("_G", "collectgarbage", guards::in_time),
    ("_G", "print", guards::many_strings),
    ("_G", "warn", guards::many_strings),
    ("debug", "traceback", guards::shallow_traceback),
    ("math", "max", guards::many_strings),
    ("math", "min", guards::many_strings),
    ("os", "date", guards::short_format),
    ("string", "char", guards::many_strings),
    ("string", "format", guards::many_strings),
    ("string", "pack", guards::short_format),
    ("string", "packsize", guards::short_format),
    ("string", "unpack", guards::short_format),
    ("utf8", "char", guards::many_strings),
];

impl Lua {
    /// Puts these functions in the libraries that are open.
    pub(super) fn bound_libraries(&mut self) -> Result<()> {
        for &(library, name, entry) in REPLACED {
            self.replace_function(library, name, entry, false)?;
        }
        for &(library, name, entry) in GUARDED {
            self.replace_function(library, name, entry, true)?;
        }
        let mut lua = self.guard();
        let loaded = lua.push_registry_table(c"_LOADED")?;
        if lua.raw_get_field(loaded, "package")? == LuaType::Table {
            let (package, globals) = (lua.top(), lua.push_globals()?);
            lua.set_entry(globals, "require", modules::require, &[At::Slot(package)])?;
        }
        Ok(())
    }

    /// Makes `setmetatable` refuse a `__gc`.
    pub(super) fn guard_setmetatable(&mut self) -> Result<()> {
        self.replace_function("_G", "setmetatable", guards::no_finalizer, true)
    }

    fn replace_function(
        &mut self,
        library: &str,
        name: &str,
        entry: Entry,
        wraps: bool,
    ) -> Result<()> {
        let mut lua = self.guard();
        let loaded = lua.push_registry_table(c"_LOADED")?;
        if lua.raw_get_field(loaded, library)? != LuaType::Table {
            return Ok(());
        }
        let table = lua.top();
        lua.raw_get_field(table, name)?;
        let original: StackIndex = lua.top();
        // A guard runs the original in its own frame, which only a bare C function allows.
        if lua.type_at(original) != LuaType::Function || (wraps && !lua.is_bare_c_at(original)) {
            return Ok(());
        }
        lua.set_entry(table, name, entry, &[At::Slot(original)][..usize::from(wraps)])
    }

    fn is_bare_c_at(&mut self, at: StackIndex) -> bool {
        let (state, index) = (self.state(), at.get() as c_int);
        // SAFETY: the slot holds a function, and both calls only read it.
        unsafe { lua_iscfunction(state, index) != 0 && lua_upvalueid(state, index, 1).is_null() }
    }
}

/// The frame of the C function that Lua is running.
#[derive(Clone, Copy)]
struct Call<'a> {
    state: State,
    watch: &'a Watch,
}

impl<'a> Call<'a> {
    /// # Safety
    /// Lua has just called a C function on `state`, which keeps this module's invariant, and
    /// uses the `Call` only until it returns.
    #[inline(always)]
    unsafe fn new(state: State) -> Self {
        // SAFETY: the caller's promise.
        Self { state, watch: &unsafe { Lua::new(state) }.vm().watch }
    }

    /// Counts a step that can cost as much as an instruction. Raises: the stop.
    #[inline(always)]
    fn step(self) {
        if self.watch.step() {
            self.halt();
        }
    }

    fn halt(self) -> ! {
        // SAFETY: the promise of `new`.
        unsafe { halt(self.state) }
    }

    /// Raises a message, after the caller's position.
    #[cold]
    fn fail(self, message: &CStr) -> ! {
        // SAFETY: the promise of `new`; `luaL_error` does not return.
        unsafe {
            luaL_error(self.state, c"%s".as_ptr(), message.as_ptr());
            std::hint::unreachable_unchecked()
        }
    }

    #[inline(always)]
    fn require(self, holds: bool, argument: c_int, complaint: &CStr) {
        // SAFETY: the promise of `new`.
        unsafe { luaL_argcheck(self.state, holds, argument, complaint.as_ptr()) }
    }

    #[inline(always)]
    fn integer(self, argument: c_int) -> i64 {
        // SAFETY: the promise of `new`.
        unsafe { luaL_checkinteger(self.state, argument) }
    }

    #[inline(always)]
    fn integer_or(self, argument: c_int, default: i64) -> i64 {
        // SAFETY: the promise of `new`.
        unsafe { luaL_optinteger(self.state, argument, default) }
    }

    /// A string or number as bytes.
    ///
    /// # Safety
    /// The value stays at its index while the bytes are in use.
    #[inline(always)]
    unsafe fn bytes(self, index: c_int) -> &'a [u8] {
        let mut len = 0;
        // SAFETY: the caller's promise; the call raises rather than return null.
        unsafe {
            let start = luaL_checklstring(self.state, index, &mut len);
            std::slice::from_raw_parts(start.cast(), len)
        }
    }

    /// Like [`bytes`](Self::bytes), but empty for a missing argument.
    unsafe fn bytes_or_empty(self, index: c_int) -> &'a [u8] {
        // SAFETY: the caller's promise.
        unsafe { if lua_isnoneornil(self.state, index) != 0 { b"" } else { self.bytes(index) } }
    }
}

/// A string that is being built in Lua's memory.
#[derive(Clone, Copy)]
struct Buffer(*mut luaL_Buffer);

impl Buffer {
    /// # Safety
    /// `place` outlives the buffer, which is on top of the stack whenever it is used.
    unsafe fn new(state: State, place: &mut MaybeUninit<luaL_Buffer>) -> Self {
        let buffer = place.as_mut_ptr();
        // SAFETY: this call initialises it.
        unsafe { luaL_buffinit(state, buffer) };
        Self(buffer)
    }

    #[inline(always)]
    fn add(self, bytes: &[u8]) {
        // SAFETY: the promise of `new`.
        unsafe {
            match bytes {
                [] => {}
                [byte] => luaL_addchar(self.0, *byte as _),
                _ => luaL_addlstring(self.0, bytes.as_ptr().cast(), bytes.len()),
            }
        }
    }
}
