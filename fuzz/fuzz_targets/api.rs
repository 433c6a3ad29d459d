//! Runs `src/api.rs` under libFuzzer, and on the other back end.

#![no_main]

#[path = "../twin/client.rs"]
mod twin;

libfuzzer_sys::fuzz_target!(|data: &[u8]| twin::compare(data, lua_bridge_fuzz::api::run));
