//! A `va_list` made by C survives the trip through Rust.

#![cfg(unix)]

#[path = "support/c.rs"]
mod c;

use std::ffi::{CStr, CString, c_char};
use std::{mem::transmute, os::unix::ffi::OsStrExt, path::Path};

use lua_sys::*;

const CALLER: &str = r#"
#include "lua.h"
typedef const char *Push(lua_State *, const char *, va_list);
static const char *forward(Push *push, lua_State *L, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *result = push(L, format, arguments);
    va_end(arguments);
    return result;
}
const char *run(Push *push, lua_State *L) {
    return forward(push, L, "%s %d %f", "text", 7, 2.5);
}
"#;

type Push = unsafe extern "C-unwind" fn(*mut lua_State, *const c_char, va_list) -> *const c_char;
type Run = unsafe extern "C-unwind" fn(Push, *mut lua_State) -> *const c_char;

unsafe extern "C-unwind" fn push(
    state: *mut lua_State,
    format: *const c_char,
    arguments: va_list,
) -> *const c_char {
    // SAFETY: `run` passes arguments that match its format.
    unsafe { lua_pushvfstring(state, format, arguments) }
}

#[test]
fn pushvfstring_formats_arguments_from_c() {
    let include = Path::new(env!("LUA_SYS_DEP_LUA_INCLUDE"));
    let library = c::compile("va-list", CALLER, include, &["-shared", "-fPIC"]);
    let library = CString::new(library.as_os_str().as_bytes()).unwrap();
    // SAFETY: `Run` is the signature of `run`, and the string is read while the state is open.
    unsafe {
        let library = libc::dlopen(library.as_ptr(), libc::RTLD_NOW);
        assert!(!library.is_null());
        let run: Option<Run> = transmute(libc::dlsym(library, c"run".as_ptr()));
        let state = luaL_newstate();
        assert_eq!(CStr::from_ptr(run.unwrap()(push, state)), c"text 7 2.5");
        lua_close(state);
    }
}
