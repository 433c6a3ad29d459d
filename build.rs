//! Compiles Lua: the pinned release, or the tree that `LUA_SOURCE_DIR` names.

#[path = "vendor/custom.rs"]
mod custom;

use std::{env, error::Error, path::Path, process::ExitCode};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Applies to debug builds too: unoptimised, Lua needs over a megabyte of native stack.
const OPT_LEVEL: &str = "2";

fn main() -> ExitCode {
    match build() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn build() -> Result<()> {
    let target = env::var("TARGET")?;
    watch_environment(&target);
    let api_checks = env::var_os("CARGO_CFG_DEBUG_ASSERTIONS").is_some();

    match env::var_os("LUA_SOURCE_DIR").filter(|dir| !dir.is_empty()) {
        Some(dir) => {
            let dir = Path::new(&dir);
            let include = custom::build(dir, &target, api_checks)
                .map_err(|error| format!("LUA_SOURCE_DIR={}: {error}", dir.display()))?;
            println!("cargo:include={}", include.display());
            println!("cargo:custom=1");
        }
        None => lua_src::Build::new()
            .opt_level(OPT_LEVEL)
            .debug(api_checks)
            .try_build(lua_src::Lua54)?
            .print_cargo_metadata(),
    }
    Ok(())
}

/// `lua-src` obeys the compiler's variables, but does not tell cargo that it read them.
fn watch_environment(target: &str) {
    println!("cargo:rerun-if-env-changed=LUA_SOURCE_DIR");
    for name in ["CC", "CFLAGS", "AR"] {
        for spelling in [
            name.to_owned(),
            format!("HOST_{name}"),
            format!("TARGET_{name}"),
            format!("{name}_{target}"),
            format!("{name}_{}", target.replace(['-', '.'], "_")),
        ] {
            println!("cargo:rerun-if-env-changed={spelling}");
        }
    }
}
