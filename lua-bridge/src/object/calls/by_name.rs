//! `Bridge.Call`: calls a function of an object's class by its name.

use std::ffi::c_int;

use lua_sys::{LUA_MULTRET, LUA_OK, lua_KContext, lua_callk, lua_gettop};

use crate::error::{Error, Result};
use crate::object::objects::access::class_meta;
use crate::object::objects::handle::Obj;
use crate::object::types::members::{Lookup, look_up};
use crate::object::{KEY, SELF};
use crate::reflect::Member;
use crate::value::{FromLua, expect_bytes};
use crate::vm::{Callable, Lua, State, guarded};

/// Makes the function that calls a member by name. The member may be latent.
pub(crate) fn call_by_name() -> Callable {
    unsafe extern "C-unwind" fn results(state: State, _: c_int, _: lua_KContext) -> c_int {
        // SAFETY: the frame holds the results, and nothing else.
        unsafe { lua_gettop(state) }
    }
    unsafe extern "C-unwind" fn call(state: State) -> c_int {
        // SAFETY: Lua calls this, and nothing here needs a drop, so the call may raise or yield.
        unsafe {
            lua_callk(state, guarded(state, arrange), LUA_MULTRET, 0, Some(results));
            results(state, LUA_OK, 0)
        }
    }
    // SAFETY: `call` reads no data.
    unsafe { Callable::new(call, ()) }
}

/// Turns `object, name, ...` into the function and its arguments, and counts those.
fn arrange(lua: &mut Lua) -> Result<c_int> {
    let object = <Obj>::from_slot(lua, SELF).map_err(|error| error.in_argument(1))?;
    let class = class_meta(lua, object)?;
    expect_bytes(lua, KEY).map_err(|error| error.in_argument(2))?;
    let is_static = class
        .find_member(lua, &String::from_utf8_lossy(lua.bytes_at(KEY).unwrap_or_default()))?
        .is_some_and(|(member, ..)| matches!(&*member, Member::Function(def) if !def.is_method()));
    if !matches!(look_up(lua, &class)?, Lookup::Function) {
        return Err(Error::unknown("function", expect_bytes(lua, KEY)?).context(&class.name));
    }
    lua.push_copy(SELF)?;
    lua.replace(KEY);
    lua.replace(SELF);
    if is_static {
        lua.rotate(KEY, -1);
        lua.pop(1);
    }
    Ok(lua.stack_height() as c_int - 1)
}
