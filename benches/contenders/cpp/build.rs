//! Compiles the C++ host.

fn main() {
    println!("cargo::rerun-if-changed=src/host.cpp");
    println!("cargo::rerun-if-changed=../../../lua-bridge-c/include");
    cc::Build::new()
        .cpp(true)
        .std("c++17")
        .file("src/host.cpp")
        .include("../../../lua-bridge-c/include")
        .include(std::env::var("DEP_LUA_INCLUDE").unwrap())
        .opt_level(2)
        .flags(["-Wall", "-Wextra", "-Werror"])
        .compile("host");
}
