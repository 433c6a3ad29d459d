//! Compiles chunks, with whatever byte order mark or `#!` line an editor has put in front.

use std::ffi::{CString, c_int, c_void};

use lua_sys::*;

use super::failure::pop_error;
use crate::error::{Error, ErrorKind, Result, without_bom};
use crate::vm::{Lua, OptIn, State};

/// Compiles a chunk and pushes it. Bytecode needs the opt-in.
pub fn push_chunk(lua: &mut Lua, source: &[u8], name: &str) -> Result<()> {
    let source = strip_preamble(source, name)?;
    let mode = if lua.vm().opt_ins.has(OptIn::Bytecode) { c"bt" } else { c"t" };
    let chunk_name = CString::new(format!("@{}", name.replace('\0', "\\0"))).unwrap_or_default();
    let mut status = LUA_OK;
    // SAFETY: the body owns nothing, and `lua_load` leaves the function or its error.
    unsafe {
        let (text, name) = (source.as_ptr().cast(), chunk_name.as_ptr());
        lua.call_raw(0, |state| {
            status = luaL_loadbufferx(state, text, source.len(), name, mode.as_ptr());
        })
    }?;
    if status == LUA_OK {
        #[cfg(feature = "debugger")]
        crate::state::note_chunk(lua, name, source);
        return Ok(());
    }
    let mut error = pop_error(lua, status);
    error.0.trace.place = syntax_line(error.message(), name).map(|line| (name.into(), line));
    if error.line().is_none() && error.kind() != ErrorKind::Memory {
        error.0.message.splice(..0, format!("{name}: ").into_bytes());
    }
    Err(error)
}

/// The bytecode of the Lua function on top of the stack.
///
/// Stack: pops 1.
pub fn dump_function(lua: &mut Lua, strip: bool) -> Result<Vec<u8>> {
    /// # Safety
    /// `piece` has `len` bytes, and `all` is a `Vec<u8>` that nothing else uses.
    unsafe extern "C-unwind" fn append(
        _: State,
        piece: *const c_void,
        len: usize,
        all: *mut c_void,
    ) -> c_int {
        // SAFETY: `lua_dump` passes a piece that is not empty, and the `Vec` that it got below.
        let (piece, all) =
            unsafe { (std::slice::from_raw_parts(piece.cast(), len), &mut *all.cast::<Vec<u8>>()) };
        all.try_reserve(len).map(|()| all.extend_from_slice(piece)).is_err().into()
    }

    let (mut bytecode, mut status) = (Vec::<u8>::new(), 0);
    // SAFETY: the body owns nothing, and its one input is on top for `lua_dump`. `bytecode` outlives
    // the call, and `append` cannot panic, since it reserves first.
    unsafe {
        lua.call_raw(1, |state| {
            status = lua_dump(state, Some(append), (&raw mut bytecode).cast(), strip.into());
            lua_pop(state, 1);
        })
    }?;
    if status == 0 { Ok(bytecode) } else { Err(Error::memory()) }
}

/// Drops a byte order mark and the text of a `#!` line, keeping the line numbers.
fn strip_preamble<'a>(source: &'a [u8], name: &str) -> Result<&'a [u8]> {
    let refuse = |encoding| {
        let message = format!("{name}: the file is {encoding}; save it as UTF-8");
        Err(Error::new(ErrorKind::Syntax, message))
    };
    match source {
        [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => return refuse("UTF-32"),
        [0xFF, 0xFE, ..]
        | [0xFE, 0xFF, ..]
        | [1..=0xFF, 0, 1..=0xFF, 0, ..]
        | [0, 1..=0xFF, 0, 1..=0xFF, ..] => {
            return refuse("UTF-16");
        }
        _ => {}
    }
    let source = without_bom(source);
    if !source.starts_with(b"#") {
        return Ok(source);
    }
    let line_end = source.iter().position(|byte| b"\r\n".contains(byte));
    Ok(&source[line_end.unwrap_or(source.len())..])
}

/// The line number in a syntax error. It follows the chunk's name, which Lua cuts if it is long.
fn syntax_line(message: &[u8], name: &str) -> Option<u32> {
    let message = String::from_utf8_lossy(message);
    let after_name =
        message.strip_prefix(name).or_else(|| message.get(LUA_IDSIZE as usize - 1..))?;
    after_name.strip_prefix(':')?.split(':').next()?.parse().ok()
}
