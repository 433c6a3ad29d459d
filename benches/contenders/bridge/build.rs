//! Compiles the C host of `c_api_call`.

fn main() {
    println!("cargo::rerun-if-changed=src/c_host.c");
    println!("cargo::rerun-if-changed=../../../lua-bridge-c/include");
    cc::Build::new()
        .file("src/c_host.c")
        .include("../../../lua-bridge-c/include")
        .opt_level(2)
        .flags(["-Wall", "-Wextra", "-Werror"])
        .compile("c_host");
}
