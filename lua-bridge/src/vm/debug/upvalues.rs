//! What environments and hot reload need of Lua functions: their upvalues, locals and origin.

use std::ffi::{CStr, c_int};

use lua_sys::*;

use super::records::push_called_function;
use crate::error::Result;
use crate::vm::coroutines::thread::thread_at;
use crate::vm::{Lua, LuaType, StackIndex};

/// How many of a thread's innermost calls are looked at.
const SEARCHED: c_int = 32;

/// Whether a slot holds a function written in Lua. Only their upvalues are ever touched.
pub fn is_lua_function_at(lua: &Lua, at: StackIndex) -> bool {
    // SAFETY: `raw_index` checks that the slot is in the frame.
    lua.type_at(at) == LuaType::Function
        && unsafe { lua_iscfunction(lua.state(), lua.raw_index(at)) } == 0
}

/// Pops a value into an upvalue of a Lua function, counted from 1, if it has that one.
pub fn set_upvalue(lua: &mut Lua, function: StackIndex, n: u8) {
    assert!(is_lua_function_at(lua, function) && function < lua.top());
    // SAFETY: the type is right, and `lua_setupvalue` does not raise.
    if unsafe { lua_setupvalue(lua.state(), function.get() as c_int, n.into()) }.is_null() {
        lua.pop(1);
    }
}

/// Pushes an upvalue of a Lua function, if it has that one, and returns its name and an
/// identity that the closures which share it agree on.
pub fn push_upvalue(
    lua: &mut Lua,
    function: StackIndex,
    n: u8,
) -> Result<Option<(Vec<u8>, usize)>> {
    assert!(is_lua_function_at(lua, function));
    lua.ensure(1)?;
    let (state, function) = (lua.state(), function.get() as c_int);
    // SAFETY: the type is right and there is room. The function anchors the name.
    unsafe {
        let name = lua_getupvalue(state, function, n.into());
        Ok((!name.is_null()).then(|| {
            let identity = lua_upvalueid(state, function, n.into()).addr();
            (CStr::from_ptr(name).to_bytes().to_vec(), identity)
        }))
    }
}

/// Makes an upvalue of one Lua function the very variable that another one has.
pub fn join_upvalue(lua: &mut Lua, target: (StackIndex, u8), source: (StackIndex, u8)) {
    let state = lua.state();
    let [(f1, n1), (f2, n2)] = [target, source].map(|(function, n)| {
        let raw = (function.get() as c_int, c_int::from(n));
        assert!(is_lua_function_at(lua, function));
        // SAFETY: `lua_upvalueid` takes any number for a Lua function.
        assert!(!unsafe { lua_upvalueid(state, raw.0, raw.1) }.is_null());
        raw
    });
    // SAFETY: both upvalues exist, and joining does not raise.
    unsafe { lua_upvaluejoin(state, f1, n1, f2, n2) }
}

/// The name of a local that holds a slot's value, in the nearest call of `function` on the thread in
/// a slot. Only the innermost calls are searched.
pub fn local_holding(
    lua: &mut Lua,
    value: StackIndex,
    (thread, function): (StackIndex, usize),
) -> Result<Option<Vec<u8>>> {
    let mut lua = lua.guard();
    let (thread, slot) = (thread_at(&lua, thread), lua.slot(1));
    // SAFETY: its slot anchors the thread. `push_called_function` makes room on both threads for the
    // one value that each step pushes, and no step raises or runs Lua, so the record stays valid.
    // The running function anchors the name.
    unsafe {
        for level in 0..SEARCHED {
            lua.check_time()?;
            lua.pop_from(slot);
            let Some(record) = push_called_function(&mut lua, thread, level)? else { break };
            if lua.address_at(slot) != function {
                continue;
            }
            for number in 1.. {
                // Each step reads all of the function's locals.
                lua.check_time()?;
                lua.pop_from(slot);
                let name = lua_getlocal(thread, &record, number);
                lua_xmove(thread, lua.state(), (!name.is_null()).into());
                // Temporaries come after all the locals.
                if name.is_null() || CStr::from_ptr(name) == c"(temporary)" {
                    return Ok(None);
                }
                if lua.raw_equal_at(slot, value) {
                    return Ok(Some(CStr::from_ptr(name).to_bytes().to_vec()));
                }
            }
        }
    }
    Ok(None)
}

/// Pushes the functions of the running thread's last few calls, innermost first, and returns their
/// slots.
pub fn push_callers(lua: &mut Lua) -> Result<Vec<StackIndex>> {
    let mut found = Vec::new();
    for level in 0..SEARCHED {
        // SAFETY: this is the running thread.
        if unsafe { push_called_function(lua, lua.state(), level) }?.is_none() {
            break;
        }
        found.push(lua.top());
    }
    Ok(found)
}

/// The name of the chunk that defined a Lua function, as it was given to `load`.
pub fn function_source(lua: &mut Lua, function: StackIndex) -> Result<Vec<u8>> {
    // SAFETY: the function anchors its source, and nothing runs before that is copied.
    source_of(lua, function).map(|source| unsafe { &*source }.to_vec())
}

/// The address of that name, which all functions of one chunk share. Other chunks may share it too.
pub fn source_address(lua: &mut Lua, function: StackIndex) -> Result<usize> {
    source_of(lua, function).map(|source| source.addr())
}

/// Where a Lua function begins, as `Guard.lua:12`.
pub fn function_place(lua: &mut Lua, function: StackIndex) -> Result<String> {
    let record = describe_function(lua, function)?;
    // SAFETY: Lua has put a C string into the record.
    let chunk = unsafe { super::records::lossy_text(record.short_src.as_ptr()) };
    Ok(format!("{chunk}:{}", record.linedefined))
}

fn source_of(lua: &mut Lua, function: StackIndex) -> Result<*const [u8]> {
    let record = describe_function(lua, function)?;
    Ok(std::ptr::slice_from_raw_parts(record.source.cast(), record.srclen))
}

/// A record with the source and lines of a Lua function.
pub(in crate::vm) fn describe_function(lua: &mut Lua, function: StackIndex) -> Result<lua_Debug> {
    assert!(is_lua_function_at(lua, function));
    lua.push_copy(function)?;
    // SAFETY: zero is valid for every field, and `>` pops the copy.
    unsafe {
        let mut record: lua_Debug = std::mem::zeroed();
        lua_getinfo(lua.state(), c">S".as_ptr(), &mut record);
        Ok(record)
    }
}
