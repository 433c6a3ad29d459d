//! Chooses the back end: `direct` needs the pinned Lua on a 64-bit target.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(direct)");
    let is_set = |name| env::var_os(name).is_some();
    let wide = env::var("CARGO_CFG_TARGET_POINTER_WIDTH").as_deref() == Ok("64");
    if wide && !is_set("CARGO_FEATURE_PORTABLE") && !is_set("DEP_LUA_CUSTOM") {
        println!("cargo::rustc-cfg=direct");
    }
}
