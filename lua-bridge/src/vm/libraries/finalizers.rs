//! Sets the metatables of tables, and keeps scripts' finalizers out of the sandbox.
//!
//! Lua finalizes a table only if its metatable has a `__gc` at the moment when it is set. A script
//! can add one later, so the ban must also hold when the bridge or the host sets a metatable.

use std::ffi::{c_int, c_void};

use lua_sys::*;

use super::standard::push_builtin;
use crate::error::Result;
use crate::vm::{At, CFunction, Lua, LuaType, StackIndex, State, backend};

/// Pops a table or nil, and makes it the metatable of the table in a slot.
pub fn set_metatable_at(lua: &mut Lua, table: StackIndex) {
    let kind = lua.type_at(lua.top());
    assert!(lua.type_at(table) == LuaType::Table && table < lua.top());
    assert!(matches!(kind, LuaType::Table | LuaType::Nil));
    let (state, table) = (lua.state(), table.get() as c_int);
    let banned = lua.vm().banned_finalizer.get().filter(|_| kind == LuaType::Table);
    // There is no spare thread while the state closes, when Lua takes on no more finalizers.
    let Some((name, spare)) = banned.zip(lua.vm().registry.spare_thread()) else {
        // SAFETY: the types are right, and `lua_setmetatable` does not raise.
        unsafe { lua_setmetatable(state, table) };
        return;
    };
    // Takes `__gc` out of the metatable for the moment in which that is set.
    // SAFETY: the spare thread is empty and has room. Only a key that the metatable has is
    // written, and no collection comes between its removal and its return, so nothing raises.
    unsafe {
        lua_xmove(state, spare, 1);
        lua_rawgeti(spare, LUA_REGISTRYINDEX, name.slot().into());
        lua_pushvalue(spare, 2);
        let has_finalizer = lua_rawget(spare, 1) != LUA_TNIL;
        if has_finalizer {
            lua_pushvalue(spare, 2);
            lua_pushnil(spare);
            lua_rawset(spare, 1);
        }
        lua_pushvalue(spare, 1);
        lua_xmove(spare, state, 1);
        lua_setmetatable(state, table);
        if has_finalizer {
            lua_rawset(spare, 1);
        }
        lua_settop(spare, 0);
    }
}

/// Like [`set_metatable_at`], for a metatable whose `__gc` is the bridge's, and so is not banned.
pub fn set_finalizing_metatable(lua: &mut Lua, table: StackIndex) {
    assert!(lua.type_at(table) == LuaType::Table && table < lua.top());
    assert!(lua.type_at(lua.top()) == LuaType::Table);
    // SAFETY: the types are right, and `lua_setmetatable` does not raise.
    unsafe { lua_setmetatable(lua.state(), table.get() as c_int) };
}

/// From now on `setmetatable` refuses a `__gc`, and [`set_metatable_at`] ignores it.
pub fn refuse_script_finalizers(lua: &mut Lua) -> Result<()> {
    let mut lua = lua.guard();
    let globals = lua.push_globals()?;
    let original = push_builtin(&mut lua, globals, "setmetatable")?;
    lua.push_light_userdata(original.map_or(std::ptr::null_mut(), |it| it as *mut c_void))?;
    let original = lua.top();
    lua.push_bytes(b"__gc")?;
    let name = lua.pop_ref()?;
    let upvalues = [original.into(), name.at()];
    lua.set_function(globals, "setmetatable", CFunction(set_plain_metatable), &upvalues)?;
    _ = lua.vm().banned_finalizer.set(name);
    Ok(())
}

/// The sandbox's `setmetatable`. The upvalues are the address of Lua's own, and the string `__gc`.
unsafe extern "C-unwind" fn set_plain_metatable(state: State) -> c_int {
    // SAFETY: Lua calls this, and nothing here needs a drop. The raw read follows a check of the
    // type, and `push_builtin` has checked that the original can run in this frame.
    unsafe {
        let quick = backend::peek_entry(state, StackIndex::new(2).into(), At::Upvalue(2));
        if !matches!(quick, Some(None)) && lua_type(state, 2) == LUA_TTABLE {
            lua_pushvalue(state, lua_upvalueindex(2));
            let is_plain = lua_rawget(state, 2) == LUA_TNIL;
            luaL_argcheck(state, is_plain, 2, c"__gc is not allowed in the sandbox".as_ptr());
            lua_pop(state, 1);
        }
        let original = Lua::new(state).light_userdata_at(At::Upvalue(1)).unwrap_or_default();
        std::mem::transmute::<*mut c_void, lua_CFunction>(original).map_or(0, |it| it(state))
    }
}
