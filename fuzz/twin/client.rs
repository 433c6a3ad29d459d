//! Compares a transcript with that of the other back end, in the program that `TWIN` names.

mod wire;

use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex};

static TWIN: LazyLock<Mutex<Child>> = LazyLock::new(|| {
    let program = std::env::var_os("TWIN").expect("TWIN is not set: run `tests/check-slow`");
    let mut command = Command::new(program);
    command.arg(env!("CARGO_BIN_NAME")).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut twin = command.spawn().unwrap();
    let back_end = wire::receive(twin.stdout.as_mut().unwrap()).unwrap();
    assert_ne!(back_end, lua_bridge::BACK_END.as_bytes(), "the twin has the same back end");
    Mutex::new(twin)
});

/// How many lines are shown up to a difference.
const CONTEXT: usize = 60;

pub fn compare(data: &[u8], run: fn(&[u8]) -> Option<String>) {
    let mut twin = TWIN.lock().unwrap();
    wire::send(twin.stdin.as_mut().unwrap(), data).unwrap();
    let ours = run(data).unwrap_or_default();
    let theirs = wire::receive(twin.stdout.as_mut().unwrap()).expect("the twin has failed");
    let theirs = String::from_utf8(theirs).unwrap();
    if ours != theirs {
        let [ours, theirs] = [&ours, &theirs].map(|it| it.split('\n').collect::<Vec<_>>());
        let same = ours.iter().zip(&theirs).take_while(|(a, b)| a == b).count();
        let before = ours[same.saturating_sub(CONTEXT)..same].join("\n");
        let [ours, theirs] = [ours, theirs].map(|it| it[same..it.len().min(same + 8)].join("\n"));
        panic!("both:\n{before}\n\nthen this back end:\n{ours}\n\nbut the twin:\n{theirs}");
    }
}
