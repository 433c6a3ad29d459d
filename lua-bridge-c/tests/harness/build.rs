//! Compiles each folder of C into a library of its name, which one executable links.

use std::{env, fs};

const HEADERS: &str = "../include";

fn compiler(folder: &str) -> cc::Build {
    println!("cargo::rerun-if-changed={folder}");
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut build = cc::Build::new();
    build.files(paths.filter(|path| path.extension().is_some_and(|ending| ending == "c")));
    build.include(HEADERS).std("c99").flag("-Werror").cargo_metadata(false);
    build.warnings(true).extra_warnings(true);
    build
}

fn main() {
    println!("cargo::rerun-if-changed={HEADERS}");
    println!("cargo::rustc-link-search=native={}", env::var("OUT_DIR").unwrap());
    // C modules look for Lua's functions in the executable.
    println!("cargo::rustc-link-arg-bins=-rdynamic");

    let arch = format!("\"{}\"", env::var("CARGO_CFG_TARGET_ARCH").unwrap());
    compiler("fixture").define("ARCH", &*arch).compile("fixture");
    compiler("api").include(env::var("DEP_LUA_INCLUDE").unwrap()).compile("api");
}
