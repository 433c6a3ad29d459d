//! Compiles the C scenarios, and an unpatched Lua of the release that lua-bridge is based on.

fn main() {
    println!("cargo::rerun-if-changed=src");
    let lua = lua_src::Build::new().opt_level("2").debug(false).build(lua_src::Lua54);
    cc::Build::new()
        .files(["src/globals.c", "src/scenarios.c"])
        .include(lua.include_dir())
        .opt_level(2)
        .flags(["-Wall", "-Wextra", "-Werror"])
        .compile("scenarios");
    // Lua comes after the library that refers to it on the linker's command line.
    lua.print_cargo_metadata();
}
