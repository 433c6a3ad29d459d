//! Tracebacks, built on the Rust heap so that they work when Lua is out of memory.

use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_int};
use std::fmt::Write;
use std::time::{Duration, Instant};

use lua_sys::*;

use crate::error::{Error, Trace};
use crate::vm::stack::slots::StackIndex;
use crate::vm::token::Lua;

/// A long traceback keeps this many frames at each end.
const KEPT: c_int = 11;

/// Under a clock, a thread with more calls is not searched for its outermost ones. That takes
/// dozens of walks over them all.
const SEARCHED: c_int = 1 << 14;

/// One level of a thread's calls.
pub(crate) struct Level(lua_Debug);

/// The call at `level` of a live thread; 0 is the innermost.
pub(crate) fn call_at(thread: *mut lua_State, level: c_int) -> Option<Level> {
    // SAFETY: zero is valid for every field, and `lua_getstack` only reads the thread.
    unsafe {
        let mut record: lua_Debug = std::mem::zeroed();
        (lua_getstack(thread, level, &mut record) != 0).then_some(Level(record))
    }
}

fn described(thread: *mut lua_State, level: c_int, what: &CStr) -> Option<Level> {
    let mut frame = call_at(thread, level)?;
    // SAFETY: the record is fresh, and the callers' options neither push nor allocate.
    unsafe { lua_getinfo(thread, what.as_ptr(), &mut frame.0) };
    Some(frame)
}

/// The text of one of a frame's strings.
pub(crate) fn string_of(_: &Level, start: *const c_char) -> Cow<'_, str> {
    if start.is_null() {
        return Cow::default();
    }
    // A script can give a chunk or a function a name of any length.
    const LONGEST: usize = 4096;
    // SAFETY: a record's strings end in NUL, and live while its function is on the stack.
    let bytes = unsafe { std::slice::from_raw_parts(start.cast(), libc::strnlen(start, LONGEST)) };
    // Checking that it is UTF-8 is much quicker than mending it.
    std::str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from)
}

impl Level {
    /// The chunk and line of a Lua function.
    fn place(&self) -> Option<(Cow<'_, str>, u32)> {
        Some((string_of(self, self.0.short_src.as_ptr()), self.0.currentline.try_into().ok()?))
    }

    /// The chunk's name in full; `short_src` is cut to 59 bytes.
    fn full_chunk(&self) -> Option<String> {
        string_of(self, self.0.source).strip_prefix(['@', '=']).map(str::to_owned)
    }

    fn write_line(&self, out: &mut String) -> std::fmt::Result {
        let source = string_of(self, self.0.short_src.as_ptr());
        match self.place() {
            Some((_, line)) => write!(out, "\n\t{source}:{line}: in ")?,
            None => write!(out, "\n\t{source}: in ")?,
        }
        match (&*string_of(self, self.0.namewhat), &*string_of(self, self.0.what)) {
            ("", "main") => write!(out, "main chunk")?,
            ("", "C") => write!(out, "?")?,
            ("", _) => write!(out, "function <{source}:{}>", self.0.linedefined)?,
            ("global", _) => write!(out, "function '{}'", string_of(self, self.0.name))?,
            (role, _) => write!(out, "{role} '{}'", string_of(self, self.0.name))?,
        }
        if self.0.istailcall != 0 {
            out.push_str("\n\t(tail calls)");
        }
        Ok(())
    }
}

/// Starts an error's message with the chunk and line of the nearest Lua function that led to the
/// running callback.
pub(crate) fn add_position(thread: *mut lua_State, error: Error) -> Error {
    // Only a Lua function has a line.
    let mut callers = (0..KEPT).map_while(|level| described(thread, level, c"l"));
    let mut frame = callers.find(|frame| frame.0.currentline >= 0);
    // SAFETY: the record is fresh, and this option neither pushes nor allocates.
    _ = frame.as_mut().map(|frame| unsafe { lua_getinfo(thread, c"S".as_ptr(), &mut frame.0) });
    match frame.as_ref().and_then(Level::place) {
        Some((chunk, line)) => error.context(format_args!("{chunk}:{line}")),
        None => error,
    }
}

/// How many calls a thread has. Reaching a level takes linear time, so this bisects.
fn depth(thread: *mut lua_State) -> c_int {
    let (mut low, mut high) = (0, 16);
    while call_at(thread, high).is_some() {
        (low, high) = (high, high * 2);
    }
    while low < high {
        let middle = low + (high - low) / 2;
        if call_at(thread, middle).is_some() { low = middle + 1 } else { high = middle }
    }
    low
}

fn is_too_deep(thread: *mut lua_State) -> bool {
    // SAFETY: the thread is alive, and the token is only read.
    unsafe { Lua::new(thread) }.vm().interrupts.is_on() && call_at(thread, SEARCHED).is_some()
}

/// Describes the calls of `thread` from level `first`. The place is the one that `message`
/// starts with, as after `error(text, 2)`, or else the innermost Lua function.
pub(crate) fn capture_trace(thread: *mut lua_State, first: c_int, message: &[u8]) -> Trace {
    let is_cut = is_too_deep(thread);
    let depth = if is_cut { first + KEPT } else { depth(thread) };
    let skipped = first + KEPT..(depth - KEPT).max(first + KEPT);
    let mut traceback = String::from("stack traceback:");
    // Lua names a function by reading its caller's code, which can be millions of instructions.
    // SAFETY: the thread is alive, and the token is only read.
    let stopped_at = unsafe { Lua::new(thread) }.vm().interrupts.is_stopping().then(Instant::now);
    let may_name = || stopped_at.is_none_or(|it| it.elapsed() < Duration::from_millis(10));
    let (mut innermost, mut named) = (None, None);
    for level in (first..skipped.start.min(depth)).chain(skipped.end..depth) {
        if level == skipped.end && !skipped.is_empty() {
            _ = write!(traceback, "\n\t({} more calls)", skipped.len());
        }
        let what = if may_name() { c"Slnt" } else { c"Slt" };
        let Some(frame) = described(thread, level, what) else { break };
        _ = frame.write_line(&mut traceback);
        if let (None, Some((chunk, line))) = (&named, frame.place()) {
            let is_named = message.starts_with(format!("{chunk}:{line}:").as_bytes());
            let place = if is_named { &mut named } else { &mut innermost };
            place.get_or_insert_with(|| (frame.full_chunk().unwrap_or_else(|| chunk.into()), line));
        }
    }
    if is_cut {
        traceback.push_str("\n\t(thousands more calls)");
    }
    Trace { place: named.or(innermost), traceback: Some(traceback) }
}

/// The message handler: notes where the error happened and returns its value unchanged.
pub(crate) unsafe extern "C-unwind" fn message_handler(state: *mut lua_State) -> c_int {
    // SAFETY: Lua calls this on its running thread, and nothing below raises or runs user code.
    let lua = unsafe { Lua::new(state) };
    let trace = capture_trace(state, 1, lua.bytes_at(StackIndex::new(1)).unwrap_or_default());
    lua.vm().failures.trace.replace(Some(trace));
    1
}
