//! Compiles the C scenarios against the headers of the Lua that lua-bridge links.

fn main() {
    println!("cargo::rerun-if-changed=src");
    cc::Build::new()
        .files(["src/globals.c", "src/scenarios.c"])
        .include(std::env::var_os("DEP_LUA_INCLUDE").expect("lua-vendor names its include folder"))
        .opt_level(2)
        .flags(["-Wall", "-Wextra", "-Werror"])
        .compile("scenarios");
}
