//! Tracebacks, built on the Rust heap so that they work when Lua is out of memory.

use std::borrow::Cow;
use std::ffi::c_int;
use std::fmt::Write;
use std::time::{Duration, Instant};

use super::records::{Calls, Record, Text};
use crate::error::{Error, Trace};
use crate::vm::guest::has_left;
use crate::vm::{Lua, StackIndex, State};

/// A long traceback keeps this many frames at each end.
const KEPT: c_int = 11;

/// Where calls can be stopped, a thread with more calls than this shows only its innermost ones.
/// Finding the outermost takes dozens of walks over them all.
const SEARCHED: c_int = 1 << 14;

/// The message handler: notes where the error happened and returns its value unchanged.
pub unsafe extern "C-unwind" fn message_handler(state: State) -> c_int {
    // SAFETY: Lua calls this on its running thread, and nothing below raises or runs user code.
    let lua = unsafe { Lua::new(state) };
    if !has_left(lua) {
        let message = lua.bytes_at(StackIndex::new(1)).unwrap_or_default();
        lua.vm().failures.trace.replace(Some(capture_trace(lua, Calls::running(lua), 1, message)));
    }
    lua.stack_height().min(1) as c_int
}

/// Describes `calls` from level `first`. The place is the one that `message` starts with, as after
/// `error(text, 2)`, or else the innermost Lua function.
pub fn capture_trace(lua: &Lua, calls: Calls, first: c_int, message: &[u8]) -> Trace {
    let is_cut = lua.vm().interrupts.is_on() && calls.get(SEARCHED).is_some();
    let depth = if is_cut { first + KEPT } else { calls.depth() };
    let skipped = first + KEPT..(depth - KEPT).max(first + KEPT);
    let mut traceback = String::from("stack traceback:");
    // Lua names a function by reading its caller's code, which can be millions of instructions.
    let stopped_at = lua.vm().interrupts.is_stopping().then(Instant::now);
    let may_name = || stopped_at.is_none_or(|it| it.elapsed() < Duration::from_millis(10));
    let (mut innermost, mut named) = (None, None);
    for level in (first..skipped.start.min(depth)).chain(skipped.end..depth) {
        if level == skipped.end && !skipped.is_empty() {
            _ = write!(traceback, "\n\t({} more calls)", skipped.len());
        }
        let options = if may_name() { c"Slnt" } else { c"Slt" };
        let Some(call) = calls.get(level).map(|call| call.with(options)) else { break };
        _ = write_call(&mut traceback, &call);
        if let (None, Some((chunk, line))) = (&named, place_of(&call)) {
            let is_named = message.starts_with(format!("{chunk}:{line}:").as_bytes());
            let place = if is_named { &mut named } else { &mut innermost };
            // The short source is cut to 59 bytes.
            let in_full = || call.text(Text::Source).strip_prefix(['@', '=']).map(str::to_owned);
            place.get_or_insert_with(|| (in_full().unwrap_or_else(|| chunk.into()), line));
        }
    }
    if is_cut {
        traceback.push_str("\n\t(thousands more calls)");
    }
    Trace { place: named.or(innermost), traceback: Some(traceback) }
}

fn write_call(out: &mut String, call: &Record) -> std::fmt::Result {
    let source = call.text(Text::ShortSource);
    match call.currentline {
        line @ 0.. => write!(out, "\n\t{source}:{line}: in ")?,
        _ => write!(out, "\n\t{source}: in ")?,
    }
    match (&*call.text(Text::NameWhat), &*call.text(Text::What)) {
        ("", "main") => write!(out, "main chunk")?,
        ("", "C") => write!(out, "?")?,
        ("", _) => write!(out, "function <{source}:{}>", call.linedefined)?,
        ("global", _) => write!(out, "function '{}'", call.text(Text::Name))?,
        (role, _) => write!(out, "{role} '{}'", call.text(Text::Name))?,
    }
    if call.istailcall != 0 {
        out.push_str("\n\t(tail calls)");
    }
    Ok(())
}

/// Starts an error's message with the chunk and line of the nearest Lua function that led to the
/// running callback.
pub fn add_position(lua: &Lua, error: Error) -> Error {
    for level in 0..KEPT {
        let Some(call) = &mut Calls::running(lua).get(level) else { break };
        // Only a Lua function has a line.
        if call.fill(c"l").currentline >= 0
            && let Some((chunk, line)) = place_of(call.fill(c"S"))
        {
            return error.context(format_args!("{chunk}:{line}"));
        }
    }
    error
}

/// The chunk and line of a Lua function.
fn place_of<'a>(call: &'a Record) -> Option<(Cow<'a, str>, u32)> {
    Some((call.text(Text::ShortSource), call.currentline.try_into().ok()?))
}
