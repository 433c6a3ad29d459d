//! Runs each argument as Lua code, in one state that has the standard libraries and nothing else.
//!
//! `cargo run -p lua-sys --example run -- 'name = "world"' 'print(name)'`

use std::ffi::{CStr, CString};
use std::process::ExitCode;

use lua_sys::*;

fn main() -> ExitCode {
    // SAFETY: the state is open until its last use, and the chunks run protected.
    unsafe {
        let state = luaL_newstate();
        assert!(!state.is_null());
        luaL_openlibs(state);
        for code in std::env::args().skip(1) {
            let code = CString::new(code).expect("an argument has no NUL");
            if luaL_dostring(state, code.as_ptr()) != LUA_OK {
                let message = lua_tostring(state, -1);
                let message = if message.is_null() { c"error" } else { CStr::from_ptr(message) };
                eprintln!("{}", message.to_string_lossy());
                return ExitCode::FAILURE;
            }
        }
        lua_close(state);
    }
    ExitCode::SUCCESS
}
