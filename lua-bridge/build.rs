//! Passes on which parts of the patch Lua has: `direct` needs the shortcuts, and `interrupts` the
//! limits. Also notices optimisation and AddressSanitizer, which stable Rust has no `cfg` for.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(direct, interrupts, asan, optimized)");
    for (part, cfg) in [("DEP_LUA_SHORTCUTS", "direct"), ("DEP_LUA_LIMITS", "interrupts")] {
        if env::var_os(part).is_some() {
            println!("cargo::rustc-cfg={cfg}");
        }
    }
    // Unoptimised, forced inlining only copies code: it would be a third of this crate's build time.
    if env::var("OPT_LEVEL").is_ok_and(|level| level != "0") {
        println!("cargo::rustc-cfg=optimized");
    }
    if env::var("CARGO_CFG_SANITIZE").is_ok_and(|all| all.split(',').any(|it| it == "address")) {
        println!("cargo::rustc-cfg=asan");
    }
}
