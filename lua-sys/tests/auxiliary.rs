//! The inline functions behave as the macros of `lauxlib.h` do.

#[path = "support/runner.rs"]
mod runner;
#[path = "support/state.rs"]
mod state;

use std::ffi::{CString, c_char, c_int};
use std::{env, fs, mem::MaybeUninit, ptr::null};

use lua_sys::*;
use state::{State, text};

/// A state whose global `f` is `function`.
fn with_function(function: unsafe extern "C-unwind" fn(*mut lua_State) -> c_int) -> State {
    let lua = State::new();
    // SAFETY: the stack has room.
    unsafe { lua_register(lua.0, c"f".as_ptr(), Some(function)) };
    lua
}

#[test]
fn argument_checks_raise_only_when_they_fail() {
    unsafe extern "C-unwind" fn check(state: *mut lua_State) -> c_int {
        // SAFETY: this frame has nothing to drop.
        unsafe {
            luaL_argcheck(state, luaL_checkint(state, 1) > 0, 1, c"too low".as_ptr());
            luaL_argexpected(state, lua_istable(state, 2) != 0, 2, c"list".as_ptr());
            lua_pushstring(state, luaL_checkstring(state, 3));
        }
        1
    }
    let lua = with_function(check);
    assert_eq!(lua.run(c"return f(1, {}, 'fine')"), "fine");
    for (code, message) in [
        (c"f(0)", "#1 to 'f' (too low)"),
        (c"f(1, 2)", "#2 to 'f' (list expected, got number)"),
        (c"f(1, {}, {})", "#3 to 'f' (string expected, got table)"),
    ] {
        let error = lua.run(code);
        assert!(error.ends_with(message), "{error}");
    }
}

#[test]
fn defaults_replace_only_nil_and_absent_arguments() {
    unsafe extern "C-unwind" fn fill(state: *mut lua_State) -> c_int {
        // SAFETY: this frame has nothing to drop.
        unsafe {
            let string = luaL_optstring(state, 1, c"none".as_ptr());
            let number = luaL_opt(state, luaL_checknumber, 2, 0.5);
            let int = luaL_optint(state, 3, -3);
            let long = luaL_optlong(state, 4, -4) as c_int;
            let unsigned = luaL_optunsigned(state, 5, 5) as c_int;
            let format = c"%s %f %d %d %d".as_ptr();
            lua_pushfstring(state, format, string, number, int, long, unsigned);
        }
        1
    }
    let lua = with_function(fill);
    assert_eq!(lua.run(c"return f(nil, nil)"), "none 0.5 -3 -4 5");
    assert_eq!(lua.run(c"return f('a', 1.5, 7, 8, 9)"), "a 1.5 7 8 9");
    assert!(lua.run(c"f(nil, false)").contains("number expected"));
}

#[test]
fn integer_casts_and_operations_wrap() {
    let lua = State::new();
    // SAFETY: both arguments are integers, so nothing raises.
    unsafe {
        lua_pushinteger(lua.0, (1 << 32) + 9);
        lua_pushinteger(lua.0, -1);
        assert_eq!(luaL_checkint(lua.0, 1), 9);
        assert_eq!(luaL_checklong(lua.0, 2), -1);
        assert_eq!(luaL_checkunsigned(lua.0, 2), LUA_MAXUNSIGNED);
    }
    assert_eq!(luaL_intop(u64::wrapping_add, i64::MAX, 1), i64::MIN);
    assert_eq!(luaL_intop(u64::wrapping_sub, 2, 5), -3);
}

#[test]
fn newlib_builds_a_table_of_functions() {
    unsafe extern "C-unwind" fn fail(state: *mut lua_State) -> c_int {
        // SAFETY: two results fit.
        unsafe {
            luaL_pushfail(state);
            lua_pushstring(state, luaL_typename(state, 1));
        }
        2
    }
    let entry = |name, func| luaL_Reg { name, func };
    let library = [entry(c"fail".as_ptr(), Some(fail)), entry(null(), None)];
    let lua = State::new();
    // SAFETY: the list ends with its terminator.
    unsafe {
        luaL_newlib(lua.0, &library);
        lua_setglobal(lua.0, c"lib".as_ptr());
    }
    assert_eq!(lua.run(c"return lib.fail(true)"), "nil,boolean");
}

#[test]
fn getmetatable_reads_the_registry() {
    let lua = State::new();
    // SAFETY: two values fit.
    unsafe {
        assert_eq!(luaL_getmetatable(lua.0, LUA_FILEHANDLE.as_ptr()), LUA_TTABLE);
        assert_eq!(luaL_getmetatable(lua.0, c"unknown".as_ptr()), LUA_TNIL);
    }
}

#[test]
fn do_macros_return_one_for_any_error_and_load_macros_the_status() {
    let path = format!("{}/lua-sys-chunk.lua", env!("CARGO_TARGET_TMPDIR"));
    fs::write(&path, "return 1, 2").unwrap();
    let path = CString::new(path).unwrap();
    let absent = c"no/such/file.lua".as_ptr();
    let lua = State::new();
    // SAFETY: loading is protected, and the one bare call cannot raise.
    unsafe {
        assert_eq!(luaL_dofile(lua.0, path.as_ptr()), 0);
        let (code, name) = (c"return 34".as_ptr(), c"=name".as_ptr());
        assert_eq!(luaL_loadbuffer(lua.0, code, 8, name), LUA_OK);
        lua_call(lua.0, 0, 1);
        assert_eq!(lua.drain(), "1,2,3");

        assert_eq!(luaL_loadfile(lua.0, absent), LUA_ERRFILE);
        assert_eq!(luaL_dofile(lua.0, absent), 1);
        assert_eq!(luaL_dostring(lua.0, c"not lua".as_ptr()), 1);
        assert_eq!(luaL_dostring(lua.0, c"error()".as_ptr()), 1);
        assert_eq!(luaL_loadbuffer(lua.0, code, 3, name), LUA_ERRSYNTAX);
        assert!(text(lua_tostring(lua.0, -1)).starts_with("name:1:"));
    }
}

#[test]
fn a_buffer_keeps_its_bytes_when_it_outgrows_the_struct() {
    let count = 3 * LUAL_BUFFERSIZE as usize;
    let lua = State::new();
    let mut buffer = MaybeUninit::<luaL_Buffer>::uninit();
    let buffer = buffer.as_mut_ptr();
    // SAFETY: the buffer does not move, and only prepared space is written.
    unsafe {
        luaL_buffinit(lua.0, buffer);
        let inline = luaL_buffaddr(buffer);
        assert_eq!(inline, (&raw mut (*buffer).init).cast());
        (0..count).for_each(|_| luaL_addchar(buffer, b'a' as c_char));
        assert_ne!(luaL_buffaddr(buffer), inline);
        luaL_prepbuffer(buffer).write_bytes(b'z', LUAL_BUFFERSIZE as usize);
        luaL_addsize(buffer, 5);
        luaL_buffsub(buffer, 2);
        assert_eq!(luaL_bufflen(buffer), count + 3);
        luaL_pushresult(buffer);
    }
    assert_eq!(lua.drain(), "a".repeat(count) + "zzz");
}

#[test]
fn lua_assert_fails_only_with_debug_assertions() {
    lua_assert(true);
    let failed = std::panic::catch_unwind(|| lua_assert(false)).is_err();
    assert_eq!(failed, cfg!(debug_assertions));
}

/// The test harness does not capture C's streams, so this runs itself as a child.
#[test]
fn write_macros_reach_the_standard_streams() {
    const CHILD: &str = "LUA_SYS_TEST_CHILD";
    if env::var_os(CHILD).is_some() {
        // SAFETY: the length is within the string, and the format has one `%s`.
        unsafe {
            assert_eq!(lua_writestring(c"[out]cut".as_ptr(), 5), 5);
            lua_writeline();
            lua_writestringerror(c"[%s]".as_ptr(), c"err".as_ptr());
        }
        return;
    }
    let child = runner::target_command(env::current_exe().unwrap())
        .args(["--exact", "write_macros_reach_the_standard_streams"])
        .env(CHILD, "1")
        .output()
        .unwrap();
    assert!(child.status.success());
    assert!(String::from_utf8_lossy(&child.stdout).contains("[out]\n"));
    assert!(String::from_utf8_lossy(&child.stderr).contains("[err]"));
}
