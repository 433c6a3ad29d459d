//! Tells this crate and its tests which Lua was built, if any, and for what.

use std::env::{self, VarError};

fn main() -> Result<(), VarError> {
    println!("cargo:rerun-if-changed=build.rs");
    for name in ["DEP_LUA_INCLUDE", "HOST", "TARGET"] {
        println!("cargo:rustc-env=LUA_SYS_{name}={}", env::var(name)?);
    }
    println!("cargo:rustc-check-cfg=cfg(custom_lua, vendored)");
    if env::var_os("DEP_LUA_LIB").is_some() {
        println!("cargo:rustc-cfg=vendored");
    }
    if env::var_os("DEP_LUA_CUSTOM").is_some() {
        println!("cargo:rustc-cfg=custom_lua");
    }
    Ok(())
}
