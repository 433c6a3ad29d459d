//! Lua's standard libraries, less the parts that can break memory safety.

use std::ffi::{CStr, c_int};
use std::ops::{BitOr, Sub};

use lua_sys::*;

use crate::error::{Error, Result};
use crate::vm::calls::trampoline::{RawFunction, c_function, guarded};
use crate::vm::debug::getinfo::set_getinfo;
use crate::vm::host::output::print_to_host;
use crate::vm::{CFunction, Lua, LuaType, StackIndex, State};

/// A set of Lua's standard libraries. Combine them with `|`, and remove one with `-`.
///
/// The basic functions, `debug.traceback` and `debug.getinfo` are always there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Libraries(u16);

impl Libraries {
    /// Only the basic functions.
    pub const NONE: Self = Self(0);
    /// `package` and `require`. Modules that bind to objects need it.
    pub const PACKAGE: Self = Self(1);
    /// `coroutine`.
    pub const COROUTINE: Self = Self(1 << 1);
    /// `table`.
    pub const TABLE: Self = Self(1 << 2);
    /// `io`.
    pub const IO: Self = Self(1 << 3);
    /// `os`. Its `exit` never closes the state, which is the host's to do.
    pub const OS: Self = Self(1 << 4);
    /// `string`.
    pub const STRING: Self = Self(1 << 5);
    /// `math`.
    pub const MATH: Self = Self(1 << 6);
    /// `utf8`.
    pub const UTF8: Self = Self(1 << 7);
    /// All of the above, which is the default.
    pub const ALL: Self = Self((1 << 8) - 1);

    /// Whether every library of `other` is in this set.
    pub const fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

impl Default for Libraries {
    fn default() -> Self {
        Self::ALL
    }
}

impl BitOr for Libraries {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Sub for Libraries {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

/// A feature with which a script can cause undefined behaviour.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OptIn {
    Debug,
    Bytecode,
    CModules,
    Locale,
}

/// Those that the host has allowed.
#[derive(Clone, Copy, Default)]
pub struct OptIns([bool; 4]);

impl OptIns {
    /// # Safety
    /// The host has taken on the contract of the builder's method for this feature.
    pub unsafe fn allow(&mut self, feature: OptIn) {
        self.0[feature as usize] = true;
    }

    pub fn has(self, feature: OptIn) -> bool {
        self.0[feature as usize]
    }
}

pub fn has_opted_in(lua: &Lua, feature: OptIn) -> bool {
    lua.vm().opt_ins.has(feature)
}

impl Lua {
    /// Makes `require(name)` call the `luaopen_` function of a C module that is linked in.
    ///
    /// # Safety
    /// The module keeps the rules of the C API, whatever scripts pass to it, and leaves the
    /// threads' extra space alone. It uses the registry's integer keys only for references of its
    /// own, from `luaL_ref`.
    pub unsafe fn preload_c_module(&mut self, name: &str, open: lua_CFunction) -> Result<()> {
        let open = open.ok_or_else(|| Error::usage("a C module needs its open function"))?;
        let mut lua = self.guard();
        let preload = lua.push_registry_table(c"_PRELOAD")?;
        lua.set_function(preload, name, CFunction(open), &[])
    }
}

const STANDARD: [(Libraries, &CStr, RawFunction); 9] = [
    (Libraries::NONE, c"_G", luaopen_base),
    (Libraries::PACKAGE, c"package", luaopen_package),
    (Libraries::COROUTINE, c"coroutine", luaopen_coroutine),
    (Libraries::TABLE, c"table", luaopen_table),
    (Libraries::IO, c"io", luaopen_io),
    (Libraries::OS, c"os", luaopen_os),
    (Libraries::STRING, c"string", luaopen_string),
    (Libraries::MATH, c"math", luaopen_math),
    (Libraries::UTF8, c"utf8", luaopen_utf8),
];

/// Opens the libraries of a new `Env`, and takes out what the host has not opted in to.
pub fn open_libraries(lua: &mut Lua, libraries: Libraries) -> Result<()> {
    let opt_ins = lua.vm().opt_ins;
    let debug: RawFunction = if opt_ins.has(OptIn::Debug) { luaopen_debug } else { open_traceback };
    let mut lua = lua.guard();
    // SAFETY: the body owns nothing that needs a drop.
    unsafe {
        lua.call_raw(0, |state| {
            for &(library, name, open) in &STANDARD {
                if libraries.contains(library) {
                    luaL_requiref(state, name.as_ptr(), Some(open), 1);
                    lua_pop(state, 1);
                }
            }
            luaL_requiref(state, c"debug".as_ptr(), Some(debug), 1);
        })
    }?;
    if !opt_ins.has(OptIn::Debug) {
        set_getinfo(&mut lua, false)?;
    }
    let globals = lua.push_globals()?;
    if lua.vm().output.print.is_some() {
        lua.set_function(globals, "print", c_function(print_to_host), &[])?;
    }
    if !opt_ins.has(OptIn::Bytecode) {
        wrap_builtin(&mut lua, globals, "load", load_text::<3>)?;
        wrap_builtin(&mut lua, globals, "loadfile", load_text::<2>)?;
        lua.set_function(globals, "dofile", CFunction(do_text_file), &[])?;
    }
    if lua.raw_get_field(globals, "os")? == LuaType::Table {
        let os = lua.top();
        wrap_builtin(&mut lua, os, "exit", exit_without_closing)?;
        if !opt_ins.has(OptIn::Locale) {
            wrap_builtin(&mut lua, os, "setlocale", keep_locale)?;
        }
    }
    if !opt_ins.has(OptIn::CModules) && lua.raw_get_field(globals, "package")? == LuaType::Table {
        let package = lua.top();
        lua.push_nil()?;
        lua.raw_set_field(package, "loadlib")?;
        lua.raw_get_field(package, "searchers")?;
        let searchers = lua.top();
        for c_searcher in [4, 3] {
            lua.push_nil()?;
            lua.raw_set_index(searchers, c_searcher)?;
        }
    }
    Ok(())
}

/// Pushes `table[name]`, and returns it if it is a C function. It must have no upvalues, so that it
/// can run in another function's frame.
pub fn push_builtin(lua: &mut Lua, table: StackIndex, name: &str) -> Result<lua_CFunction> {
    lua.raw_get_field(table, name)?;
    lua.ensure(1)?;
    // SAFETY: the value is on top, with room for its upvalue, and neither call raises.
    unsafe {
        assert!(lua_getupvalue(lua.state(), -1, 1).is_null(), "`{name}` is not Lua's own");
        Ok(lua_tocfunction(lua.state(), -1))
    }
}

/// Has Lua's own `require` call `then` with each module that it loads. That adds no frame, so
/// errors and tracebacks stay as they are.
pub fn after_require(lua: &mut Lua, then: CFunction) -> Result<()> {
    /// The original runs in this frame, and finds its own upvalue, `package`, in the first place.
    unsafe extern "C-unwind" fn require(state: State) -> c_int {
        // SAFETY: Lua calls this, and nothing here needs a drop. The original leaves room for two
        // values, and returns the module and its origin only if it has loaded one.
        unsafe {
            let count = lua_tocfunction(state, lua_upvalueindex(2)).map_or(0, |it| it(state));
            if count == 2 {
                lua_pushvalue(state, lua_upvalueindex(3));
                lua_pushvalue(state, -3);
                lua_call(state, 1, 0);
            }
            count
        }
    }
    let lua = &mut *lua.guard();
    let globals = lua.push_globals()?;
    lua.raw_get_field(globals, "require")?;
    lua.ensure(1)?;
    // SAFETY: a value is on top, with room for its upvalue, and the call does not raise.
    assert!(!unsafe { lua_getupvalue(lua.state(), -1, 1) }.is_null(), "`require` is not Lua's own");
    lua.push_function(then)?;
    lua.set_function(
        globals,
        "require",
        CFunction(require),
        &[2, 1, 3].map(|n| globals.plus(n).into()),
    )
}

/// Replaces `table[name]` by a wrapper, which may [`call_original`].
fn wrap_builtin(lua: &mut Lua, table: StackIndex, name: &str, wrapper: RawFunction) -> Result<()> {
    push_builtin(lua, table, name)?;
    lua.set_function(table, name, CFunction(wrapper), &[lua.top().into()])
}

/// # Safety
/// The running function is from [`wrap_builtin`], and no frame between here and Lua needs a drop.
unsafe fn call_original(state: State) -> c_int {
    // SAFETY: upvalue 1 is the original, and `push_builtin` has checked that it can run here.
    unsafe { lua_tocfunction(state, lua_upvalueindex(1)).map_or(0, |original| original(state)) }
}

/// Opens `debug` with `traceback` alone.
unsafe extern "C-unwind" fn open_traceback(state: State) -> c_int {
    // SAFETY: Lua calls this, and nothing here needs a drop.
    unsafe {
        luaopen_debug(state);
        lua_createtable(state, 0, 2);
        lua_getfield(state, -2, c"traceback".as_ptr());
        lua_setfield(state, -2, c"traceback".as_ptr());
    }
    1
}

/// `load` or `loadfile`, with `b` taken out of the mode at position `MODE`.
unsafe extern "C-unwind" fn load_text<const MODE: usize>(state: State) -> c_int {
    // SAFETY: Lua calls this, in a closure that `wrap_builtin` has made. Nothing here needs a drop.
    unsafe {
        guarded(state, |lua| {
            let mode = StackIndex::new(MODE);
            if lua.stack_height() == 0 && MODE > 2 {
                // `load()`: let it complain of its missing argument.
                return Ok(());
            }
            lua.pad_to(mode)?;
            let allows_text = match lua.bytes_at(mode) {
                Some(letters) => letters.contains(&b't'),
                None if lua.is_nil_at(mode) => true,
                // The loader refuses it, or takes a number for a mode that allows nothing.
                None => return Ok(()),
            };
            lua.push_bytes(if allows_text { b"t" } else { b"" })?;
            lua.replace(mode);
            Ok(())
        });
        call_original(state)
    }
}

/// `dofile`, for source text only.
unsafe extern "C-unwind" fn do_text_file(state: State) -> c_int {
    unsafe extern "C-unwind" fn results(state: State, _: c_int, _: lua_KContext) -> c_int {
        // SAFETY: the results are above the file's name.
        unsafe { lua_gettop(state) - 1 }
    }
    // SAFETY: Lua calls this, and nothing here needs a drop.
    unsafe {
        lua_settop(state, 1);
        let path = luaL_optlstring(state, 1, std::ptr::null(), std::ptr::null_mut());
        match luaL_loadfilex(state, path, c"t".as_ptr()) {
            LUA_OK => lua_callk(state, 0, LUA_MULTRET, 0, Some(results)),
            _ => return lua_error(state),
        }
        results(state, LUA_OK, 0)
    }
}

/// `os.exit`, which never closes the state: the host's exit handlers and thread-local destructors
/// run afterwards, and may still use it.
unsafe extern "C-unwind" fn exit_without_closing(state: State) -> c_int {
    // SAFETY: Lua calls this, in a closure that `wrap_builtin` has made.
    unsafe {
        lua_settop(state, 1);
        call_original(state)
    }
}

/// `os.setlocale`, which changes nothing: that would race with every other thread that uses the C
/// library. Naming the locale that is set already succeeds.
unsafe extern "C-unwind" fn keep_locale(state: State) -> c_int {
    // SAFETY: Lua calls this, in a closure that `wrap_builtin` has made, and nothing here needs a
    // drop. With nil for a locale, the original only asks.
    unsafe {
        luaL_optlstring(state, 1, std::ptr::null(), std::ptr::null_mut());
        lua_settop(state, 2);
        lua_pushvalue(state, 1);
        lua_pushnil(state);
        lua_replace(state, 1);
        call_original(state);
        if lua_isnil(state, 3) == 0 && lua_rawequal(state, 3, -1) == 0 {
            lua_warning(state, c"os.setlocale needs the host's `allow_setlocale`".as_ptr(), 0);
            lua_pushnil(state);
        }
    }
    1
}
