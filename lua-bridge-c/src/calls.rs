//! Runs code, calls functions, and reads and writes tables.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

use lua_bridge::sys::{LUA_MULTRET, lua_call, lua_gettable, lua_gettop, lua_len, lua_next};
use lua_bridge::sys::{lua_remove, lua_settable, lua_settop};
use lua_bridge::{Chunk, FromLua, Result, Table, Value};

use crate::builtin::lb_string;
use crate::context::{lb_env, with_env};
use crate::input::{lb_name, lb_str, required};
use crate::results::{with_result, with_results};
use crate::status::{last_error, lb_status};
use crate::value::{args_to_lua, c_to_lua, lb_value, with_param_buffer};

fn chunk(code: &lb_str, name: lb_name) -> Result<Chunk<'_>> {
    with_chunk_name(Chunk::new(code.get("code")?), name)
}

pub(crate) fn with_chunk_name(chunk: Chunk<'_>, name: lb_name) -> Result<Chunk<'_>> {
    Ok(match name.optional("name")? {
        Some(name) => chunk.name(name),
        None => chunk,
    })
}

/// Runs code. `name` (optional) is the file that its errors show.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_exec(
    env: *mut lb_env,
    code: lb_str,
    name: lb_name,
    results: *mut lb_value,
    result_count: usize,
) -> lb_status {
    // SAFETY: by the Arrays rule, `results` is null or starts `result_count` values.
    unsafe { with_results(env, (results, result_count), |_, lua| lua.eval(chunk(&code, name)?)) }
}

/// Runs a file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_exec_file(env: *mut lb_env, path: lb_name) -> lb_status {
    with_env(env, |_, lua| lua.exec_file(path.get("path")?))
}

/// Compiles code into a function, without running it. `name` is optional.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_load(
    env: *mut lb_env,
    code: lb_str,
    name: lb_name,
    result: Option<&mut MaybeUninit<lb_value>>,
) -> lb_status {
    with_result(env, result, |_, lua| lua.load(chunk(&code, name)?).map(Value::Function))
}

/// Like lb_load, but the code's globals are the fields of the table `globals`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_load_in(
    env: *mut lb_env,
    code: lb_str,
    name: lb_name,
    globals: lb_value,
    result: Option<&mut MaybeUninit<lb_value>>,
) -> lb_status {
    with_result(env, result, |context, lua| {
        let globals = Table::from_lua(c_to_lua(context, lua, &globals)?, lua)?;
        lua.load(chunk(&code, name)?.environment(&globals)).map(Value::Function)
    })
}

/// Calls a global function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_call(
    env: *mut lb_env,
    name: lb_name,
    args: *const lb_value,
    arg_count: usize,
    results: *mut lb_value,
    result_count: usize,
) -> lb_status {
    // SAFETY: by the Arrays rule, `args` and `results` are null or as long as their counts say.
    unsafe {
        with_results(env, (results, result_count), |context, lua| {
            let args = args_to_lua(context, lua, args, arg_count)?;
            lua.call(name.get("name")?, args)
        })
    }
}

/// Calls a function, or anything else that a script could call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_call_value(
    env: *mut lb_env,
    function: lb_value,
    args: *const lb_value,
    arg_count: usize,
    results: *mut lb_value,
    result_count: usize,
) -> lb_status {
    // SAFETY: by the Arrays rule, `args` and `results` are null or as long as their counts say. The
    // raw frame holds the callee and its arguments, and its closure owns nothing to drop.
    unsafe {
        with_results(env, (results, result_count), |context, lua| {
            let mut args = args_to_lua(context, lua, args, arg_count)?;
            match c_to_lua(context, lua, &function)? {
                Value::Function(function) => function.call(lua, args),
                other => {
                    args.0.insert(0, other);
                    lua.with_raw(args, |state| lua_call(state, lua_gettop(state) - 1, LUA_MULTRET))
                }
            }
        })
    }
}

/// Calls `receiver:name(args)`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_call_method(
    env: *mut lb_env,
    receiver: lb_value,
    name: lb_name,
    args: *const lb_value,
    arg_count: usize,
    results: *mut lb_value,
    result_count: usize,
) -> lb_status {
    // SAFETY: by the Arrays rule, `args` and `results` are null or as long as their counts say.
    unsafe {
        with_results(env, (results, result_count), |context, lua| {
            let receiver = c_to_lua(context, lua, &receiver)?;
            let args = args_to_lua(context, lua, args, arg_count)?;
            lua.call_method(receiver, name.get("name")?, args)
        })
    }
}

/// Reads a global.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_get_global(
    env: *mut lb_env,
    name: lb_name,
    result: Option<&mut MaybeUninit<lb_value>>,
) -> lb_status {
    with_result(env, result, |_, lua| lua.global(name.get("name")?))
}

/// Assigns a global.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_set_global(
    env: *mut lb_env,
    name: lb_name,
    value: lb_value,
) -> lb_status {
    with_env(env, |context, lua| {
        let value = c_to_lua(context, lua, &value)?;
        lua.set_global(name.get("name")?, value)
    })
}

/// Makes an empty table.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_table_new(
    env: *mut lb_env,
    result: Option<&mut MaybeUninit<lb_value>>,
) -> lb_status {
    with_result(env, result, |_, lua| lua.create_table().map(Value::Table))
}

/// The slot of the value that a raw frame works on.
const TARGET: c_int = 1;

/// Reads `target[key]` as a script would, from a table, an object or anything else.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_get(
    env: *mut lb_env,
    target: lb_value,
    key: lb_value,
    result: Option<&mut MaybeUninit<lb_value>>,
) -> lb_status {
    with_result(env, result, |context, lua| {
        let args = (c_to_lua(context, lua, &target)?, c_to_lua(context, lua, &key)?);
        // SAFETY: the frame holds the target and the key. The closure owns nothing to drop.
        unsafe {
            lua.with_raw(args, |state| {
                lua_gettable(state, TARGET);
                lua_remove(state, TARGET);
            })
        }
    })
}

/// Assigns `target[key] = value` as a script would.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_set(
    env: *mut lb_env,
    target: lb_value,
    key: lb_value,
    value: lb_value,
) -> lb_status {
    with_env(env, |context, lua| {
        let mut import = |value| c_to_lua(context, lua, value);
        let args = (import(&target)?, import(&key)?, import(&value)?);
        // SAFETY: the frame holds the target, the key and the value. The closure owns nothing to
        // drop.
        unsafe {
            lua.with_raw(args, |state| {
                lua_settable(state, TARGET);
                lua_settop(state, 0);
            })
        }
    })
}

/// Reads `#target`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_length(
    env: *mut lb_env,
    target: lb_value,
    length: Option<&mut MaybeUninit<usize>>,
) -> lb_status {
    with_env(env, |context, lua| {
        let (length, target) = (required(length, "length")?, c_to_lua(context, lua, &target)?);
        // SAFETY: the frame holds the target, and has room for its length. The closure owns nothing
        // to drop.
        length.write(unsafe {
            lua.with_raw(target, |state| {
                lua_len(state, TARGET);
                lua_remove(state, TARGET);
            })
        }?);
        Ok(())
    })
}

/// Like Lua's `next`: gives the key after `key`, and its value, as `entry[0]` and `entry[1]`.
/// Start with nil; the end is nil.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_next(
    env: *mut lb_env,
    table: lb_value,
    key: lb_value,
    entry: *mut lb_value,
) -> lb_status {
    // SAFETY: by the Arrays rule, `entry` is null or has room for two values. The raw frame holds a
    // key and what `from_lua` has checked to be a table, and its closure owns nothing to drop.
    unsafe {
        with_results(env, (entry, 2), |context, lua| {
            let table = Table::from_lua(c_to_lua(context, lua, &table)?, lua)?;
            let key = c_to_lua(context, lua, &key)?;
            lua.with_raw((table, key), |state| {
                lua_next(state, TARGET);
                lua_remove(state, TARGET);
            })
        })
    }
}

/// Converts a value as an argument would be, and assigns it to `target`, which holds a C value of
/// `type` already.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_convert(
    env: *mut lb_env,
    value: lb_value,
    r#type: lb_name,
    target: *mut c_void,
) -> lb_status {
    with_env(env, |context, lua| {
        let value = c_to_lua(context, lua, &value)?;
        // SAFETY: by the Values rule, `target` is null or a value of `type`.
        unsafe {
            with_param_buffer(context, r#type, target, |buffer| lua.set_param(buffer, 0, value))
        }
    })
}

/// Makes an output of an input: a Lua value with a `ref` of its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_value_copy(
    env: *mut lb_env,
    value: lb_value,
    result: Option<&mut MaybeUninit<lb_value>>,
) -> lb_status {
    with_result(env, result, |context, lua| c_to_lua(context, lua, &value))
}

/// Assigns `text` what `tostring` gives.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_display(
    env: *mut lb_env,
    value: lb_value,
    text: Option<&mut lb_string>,
) -> lb_status {
    with_env(env, |context, lua| {
        let value = c_to_lua(context, lua, &value)?;
        required(text, "text")?.set(lua.display(value)?.as_bytes())
    })
}

/// Gives the value that the last error was raised with, as in `error({code = 1})`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lb_error_value(
    env: *mut lb_env,
    result: Option<&mut MaybeUninit<lb_value>>,
) -> lb_status {
    with_result(env, result, |_, lua| lua.error_value(&last_error()?))
}
