//! Readable text for values. Nothing here runs Lua or can raise.

use std::ffi::c_int;
use std::fmt::{self, Write};

use lua_sys::*;

use crate::vm::interrupts::is_out_of_time;
use crate::vm::stack::refs::Handle;
use crate::vm::{At, Lua, LuaType, StackIndex, State, backend};

const DEPTH: u8 = 3;

const ENTRIES: usize = 16;

impl Lua {
    /// Lists the values of the current frame of the Lua stack, one a line, from the bottom.
    pub fn dump_stack(&self) -> String {
        let line = |n| format!("{n}: {}\n", show_value(self, StackIndex::new(n), DEPTH));
        (1..=self.stack_height()).map(line).collect()
    }
}

/// A value as it would appear in source, with tables cut off below `depth`.
pub fn show_value(lua: &Lua, at: StackIndex, depth: u8) -> String {
    let table = lua.peek(at.into()).filter(|&value| lua.type_at(value) == LuaType::Table);
    if let Some((table, spare)) = table.zip(lua.vm().registry.spare_thread()) {
        // Walking it here could grow this stack, under a leaf call or a peeked value.
        // SAFETY: the slot anchors the table, and this is the spare thread of its `Env`.
        return unsafe { show_on_spare(spare, table.into(), depth) };
    }
    let mut text = String::new();
    if at.get() <= lua.stack_height() {
        // SAFETY: `raw_index` checks the index, and the stack is left as it was.
        _ = unsafe { write_value(&mut text, lua.state(), lua.raw_index(at), depth) };
    }
    text
}

/// # Safety
/// `spare` is the spare thread of an open `Env`, and `value` is a ref or a peeked value of that.
unsafe fn show_on_spare(spare: State, value: At, depth: u8) -> String {
    let mut text = String::new();
    // SAFETY: the spare thread is empty, and its 40 slots hold a key and a value for 16 levels.
    unsafe {
        backend::push_copy(spare, value);
        _ = write_value(&mut text, spare, 1, depth.min(16));
        lua_settop(spare, 0);
    }
    text
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(thread) = self.0.registry.spare_thread() else {
            return f.write_str("(value of a closed Env)");
        };
        // The formatter is user code, so it runs only once the thread is idle again.
        // SAFETY: the ref and the spare thread have the same registry, and the state is open.
        f.write_str(&unsafe { show_on_spare(thread, self.0.at(), DEPTH) })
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
