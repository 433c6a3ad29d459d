//! Runs `src/saves.rs` under libFuzzer.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    lua_bridge_fuzz::saves::run(data);
});
