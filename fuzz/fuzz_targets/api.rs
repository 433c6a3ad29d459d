//! Runs `src/api.rs` under libFuzzer, and on the other back end in the program that `TWIN` names.

#![no_main]

#[path = "../twin/wire.rs"]
mod wire;

use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex};

static TWIN: LazyLock<Mutex<Child>> = LazyLock::new(|| {
    let program =
        std::env::var_os("TWIN").expect("TWIN is not set: run `tests/check-slow fuzz-api`");
    let mut twin =
        Command::new(program).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let back_end = wire::receive(twin.stdout.as_mut().unwrap()).unwrap();
    assert_ne!(back_end, lua_bridge::BACK_END.as_bytes(), "the twin has the same back end");
    Mutex::new(twin)
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let ours = lua_bridge_fuzz::api::run(data).unwrap_or_default();
    let mut twin = TWIN.lock().unwrap();
    wire::send(twin.stdin.as_mut().unwrap(), data).unwrap();
    let theirs = wire::receive(twin.stdout.as_mut().unwrap()).expect("the twin has failed");
    let theirs = String::from_utf8(theirs).unwrap();
    assert!(ours == theirs, "this back end:\n{ours}\nthe twin:\n{theirs}");
});
