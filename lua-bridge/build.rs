//! Chooses the back end: `direct` needs a Lua that `lua-vendor` could patch. Also notices
//! AddressSanitizer, which stable Rust has no `cfg` for.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(direct, asan)");
    let is_set = |name| env::var_os(name).is_some();
    if is_set("DEP_LUA_PATCHED") && !is_set("CARGO_FEATURE_PORTABLE") {
        println!("cargo::rustc-cfg=direct");
    }
    if env::var("CARGO_CFG_SANITIZE").is_ok_and(|all| all.split(',').any(|it| it == "address")) {
        println!("cargo::rustc-cfg=asan");
    }
}
