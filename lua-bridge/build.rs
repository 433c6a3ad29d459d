//! Chooses the back end: `direct` needs a Lua that `lua-vendor` has patched. Also notices
//! AddressSanitizer, which stable Rust has no `cfg` for.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(direct, asan)");
    if env::var_os("DEP_LUA_PATCHED").is_some() {
        println!("cargo::rustc-cfg=direct");
    }
    if env::var("CARGO_CFG_SANITIZE").is_ok_and(|all| all.split(',').any(|it| it == "address")) {
        println!("cargo::rustc-cfg=asan");
    }
}
