//! Readable text for values. Nothing here runs Lua, allocates in it or can raise.

use std::ffi::c_int;
use std::fmt::{self, Write};

use lua_sys::*;

use crate::vm::calls::trampoline::State;
use crate::vm::interrupts::is_out_of_time;
use crate::vm::stack::refs::Handle;
use crate::vm::stack::slots::{LuaType, StackIndex};
use crate::vm::token::Lua;

const DEPTH: u8 = 3;
const ENTRIES: usize = 16;

/// Fails once the call is out of time, since escaping a huge string is slow.
struct UntilStopped<'a>(&'a mut String, &'a Lua);

impl Write for UntilStopped<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        const ALWAYS_SHOWN: usize = 1 << 16;
        if self.0.len() > ALWAYS_SHOWN && is_out_of_time(self.1) {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}

/// Writes the value at an absolute index of a live thread.
unsafe fn write_value(out: &mut String, thread: State, index: c_int, depth: u8) -> fmt::Result {
    // SAFETY: each read follows a check of the type, and each push a check for room.
    unsafe {
        match LuaType::from_raw(lua_type(thread, index)) {
            LuaType::None | LuaType::Nil => out.write_str("nil"),
            LuaType::Boolean => write!(out, "{}", lua_toboolean(thread, index) != 0),
            LuaType::Number if lua_isinteger(thread, index) != 0 => {
                write!(out, "{}", lua_tointeger(thread, index))
            }
            LuaType::Number => write!(out, "{:?}", lua_tonumber(thread, index)),
            LuaType::String => {
                let bytes = string(thread, index);
                let out = &mut UntilStopped(out, Lua::new(thread));
                match std::str::from_utf8(bytes) {
                    Ok(text) => write!(out, "{text:?}"),
                    Err(_) => write!(out, "\"{}\"", bytes.escape_ascii()),
                }
            }
            LuaType::Table if depth == 0 || lua_checkstack(thread, 2) == 0 => {
                out.write_str("{...}")
            }
            LuaType::Table => write_table(out, thread, index, depth - 1),
            other => write!(out, "{}: {:p}", other.name(), lua_topointer(thread, index)),
        }
    }
}

unsafe fn string<'a>(thread: State, index: c_int) -> &'a [u8] {
    let mut len = 0;
    // SAFETY: the caller has checked the type, and uses the bytes while the slot holds them.
    unsafe { std::slice::from_raw_parts(lua_tolstring(thread, index, &mut len).cast(), len) }
}

unsafe fn write_table(out: &mut String, thread: State, table: c_int, depth: u8) -> fmt::Result {
    out.push('{');
    // SAFETY: the caller made room, and nothing changes the table during the traversal.
    unsafe {
        let key = lua_gettop(thread) + 1;
        lua_pushnil(thread);
        let mut count = 0;
        while lua_next(thread, table) != 0 {
            out.push_str(if count == 0 { "" } else { ", " });
            count += 1;
            if count > ENTRIES {
                out.push_str("...");
                break;
            }
            let name = (lua_type(thread, key) == LUA_TSTRING).then(|| string(thread, key));
            let is_word = |name: &&[u8]| {
                name.first().is_some_and(|first| !first.is_ascii_digit())
                    && name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
            };
            if let Some(word) = name.filter(is_word) {
                write!(out, "{} = ", word.escape_ascii())?;
            } else if lua_isinteger(thread, key) == 0 || lua_tointeger(thread, key) != count as i64
            {
                out.push('[');
                write_value(out, thread, key, 0)?;
                out.push_str("] = ");
            }
            write_value(out, thread, key + 1, depth)?;
            lua_settop(thread, key);
        }
        lua_settop(thread, key - 1);
    }
    out.write_char('}')
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let thread = self.0.registry.spare_thread.get();
        if thread.is_null() {
            return f.write_str("(value of a closed Env)");
        }
        // The formatter is user code, so it runs only once the thread is idle again.
        let mut text = String::new();
        // SAFETY: the state is open, and its spare thread is empty and has room for `DEPTH` levels.
        unsafe {
            lua_rawgeti(thread, LUA_REGISTRYINDEX, self.0.slot().into());
            _ = write_value(&mut text, thread, 1, DEPTH);
            lua_settop(thread, 0);
        }
        f.write_str(&text)
    }
}

impl Lua {
    /// Lists the values of the current frame of the Lua stack, one a line, from the bottom.
    pub fn dump_stack(&self) -> String {
        (1..=self.stack_height())
            .map(|position| {
                format!("{position}: {}\n", show_value(self, StackIndex::new(position), DEPTH))
            })
            .collect()
    }
}

/// A value as it would appear in source, with tables cut off below `depth`.
pub(crate) fn show_value(lua: &Lua, at: StackIndex, depth: u8) -> String {
    let mut text = String::new();
    if at.get() <= lua.stack_height() {
        // SAFETY: the index is valid, and the stack is left as it was.
        _ = unsafe { write_value(&mut text, lua.state(), lua.raw_index(at), depth) };
    }
    text
}
