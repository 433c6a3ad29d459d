//! Has emscripten write one script, which a page can load even from a folder.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "emscripten") {
        for setting in [
            "SINGLE_FILE",
            "MODULARIZE",
            "EXPORT_NAME=loadArena",
            "EXPORTED_FUNCTIONS=_main,_arena_ask,_free",
            "EXPORTED_RUNTIME_METHODS=stringToNewUTF8,UTF8ToString",
            "ALLOW_MEMORY_GROWTH",
        ] {
            println!("cargo::rustc-link-arg-bins=-s{setting}");
        }
    }
}
