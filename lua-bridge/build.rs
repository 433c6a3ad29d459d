//! Passes on which parts of the patch Lua has: `direct` needs the shortcuts, and `interrupts` the
//! limits. Also notices AddressSanitizer, which stable Rust has no `cfg` for.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(direct, interrupts, asan)");
    for (part, cfg) in [("DEP_LUA_SHORTCUTS", "direct"), ("DEP_LUA_LIMITS", "interrupts")] {
        if env::var_os(part).is_some() {
            println!("cargo::rustc-cfg={cfg}");
        }
    }
    if env::var("CARGO_CFG_SANITIZE").is_ok_and(|all| all.split(',').any(|it| it == "address")) {
        println!("cargo::rustc-cfg=asan");
    }
}
