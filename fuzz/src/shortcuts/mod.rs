//! Field accesses and calls that the interpreter may shorten, between edits that must end a shortcut.
//!
//! `driver.lua` takes the steps. The transcript holds all that a script or the host can see of them,
//! so it must be the same on both back ends.

mod host;
mod rig;

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use lua_bridge::{Chunk, Env, Function, Result};

use super::input::Input;

/// Only under the last does the collector run unasked, so that gives no transcript.
#[derive(Clone, Copy, PartialEq)]
enum Setting {
    Plain,
    Clocked,
    DebugLibrary,
    Generational,
    EagerCollector,
}

type Transcript = Rc<RefCell<Vec<u8>>>;

fn note(transcript: &Transcript, line: impl AsRef<[u8]>) {
    let mut transcript = transcript.borrow_mut();
    transcript.extend_from_slice(line.as_ref());
    transcript.push(b'\n');
}

fn open(setting: Setting, transcript: &Transcript) -> Result<(Env, Function, Function)> {
    let [printed, warned, failed] = [(); 3].map(|()| transcript.clone());
    let builder = Env::builder()
        .hot_reload()
        .on_print(move |line| note(&printed, line))
        .on_warn(move |line| note(&warned, line))
        .on_error(move |error| note(&failed, format!("reported: {error:#}")));
    let mut env = match setting {
        Setting::Clocked => builder.cancellable(),
        // SAFETY: the driver only sets hooks, and reads the names and lines of calls.
        Setting::DebugLibrary => unsafe { builder.allow_debug_library() },
        _ => builder,
    }
    .build()?;
    env.set_gc_running(setting == Setting::EagerCollector)?;
    match setting {
        Setting::Generational => env.exec("collectgarbage('generational')")?,
        Setting::EagerCollector => env.exec("collectgarbage('incremental', 100, 400, 8)")?,
        _ => {}
    }
    env.set_data(host::Fleet::new());
    env.set_data(transcript.clone());
    host::define(&mut env)?;
    let (step, finish) = env.eval(Chunk::new(include_str!("driver.lua")).name("driver"))?;
    Ok((env, step, finish))
}

/// Runs one sequence. Returns its transcript, if the other back end must give the same.
pub fn run(data: &[u8]) -> Option<String> {
    use Setting::*;
    let (mut input, transcript) = (Input(data), Transcript::default());
    let setting = input.pick(&[Plain, Plain, Clocked, DebugLibrary, Generational, EagerCollector]);
    let (mut env, step, finish) = open(setting, &transcript).unwrap();
    while !input.0.is_empty() {
        let bytes: (u8, u8, u8, u8, u8, u8) = [(); 6].map(|()| input.byte()).into();
        match catch_unwind(AssertUnwindSafe(|| step.call(&mut env, bytes))) {
            Ok(outcome) => outcome.unwrap(),
            Err(payload) => {
                assert!(payload.is::<host::Deliberate>());
                env.remove_hook();
                note(&transcript, "panicked");
            }
        }
    }
    finish.call::<()>(&mut env, ()).unwrap();
    drop(env);
    let text = without_addresses(&String::from_utf8_lossy(&transcript.borrow()));
    (setting != EagerCollector).then_some(text)
}

fn without_addresses(text: &str) -> String {
    let mut parts = text.split("0x");
    let first = parts.next().into_iter();
    first.chain(parts.map(|it| it.trim_start_matches(|c: char| c.is_ascii_hexdigit()))).collect()
}
