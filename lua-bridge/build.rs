//! Passes on which Lua was built: `vendored` is any, `direct` needs the shortcuts, `interrupts`
//! the limits, and `tools` that part of the patch. Also notices optimisation and AddressSanitizer,
//! which stable Rust has no `cfg` for.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(direct, interrupts, tools, vendored, asan, optimized)");
    for (part, cfg) in
        [("LIB", "vendored"), ("SHORTCUTS", "direct"), ("LIMITS", "interrupts"), ("TOOLS", "tools")]
    {
        if env::var_os(format!("DEP_LUA_{part}")).is_some() {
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
