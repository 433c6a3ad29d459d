//! Measures a state through Lua's C API alone, so that no bookkeeping of the bridge is trusted.

use lua_bridge::Lua;
use lua_bridge::sys::*;

/// The type, address and integer value of each slot of the current frame.
pub fn stack(lua: &Lua) -> Vec<(i32, usize, i64)> {
    let state = lua.as_raw();
    // SAFETY: these calls only read valid indices.
    unsafe {
        let slot =
            |at| (lua_type(state, at), lua_topointer(state, at).addr(), lua_tointeger(state, at));
        (1..=lua_gettop(state)).map(slot).collect()
    }
}

/// Pushes values of several types, which no operation may disturb.
pub fn push_sentinels(lua: &mut Lua) {
    let state = lua.as_raw();
    // SAFETY: room is made first, and memory is not refused meanwhile.
    unsafe {
        assert_ne!(lua_checkstack(state, 5), 0);
        lua_pushinteger(state, 0x5E17);
        lua_pushstring(state, c"sentinel".as_ptr());
        lua_pushnil(state);
        lua_createtable(state, 0, 0);
        lua_pushlightuserdata(state, state.cast());
    }
}

pub fn set_height(lua: &mut Lua, height: usize) {
    // SAFETY: the test pushed all that it pops, and nothing there is to be closed.
    unsafe { lua_settop(lua.as_raw(), height as i32) }
}

/// The registry's entries in use. A free slot holds an integer, the link of the free list.
pub fn registry_refs(lua: &mut Lua) -> usize {
    let (state, mut count) = (lua.as_raw(), 0);
    // SAFETY: room is made first, and the registry does not change during the traversal.
    unsafe {
        assert_ne!(lua_checkstack(state, 2), 0);
        lua_pushnil(state);
        while lua_next(state, LUA_REGISTRYINDEX) != 0 {
            count += usize::from(lua_isinteger(state, -1) == 0);
            lua_pop(state, 1);
        }
    }
    count
}

pub fn is_main_thread(lua: &mut Lua) -> bool {
    // SAFETY: room is made first.
    unsafe {
        assert_ne!(lua_checkstack(lua.as_raw(), 1), 0);
        let is_main = lua_pushthread(lua.as_raw()) == 1;
        lua_pop(lua.as_raw(), 1);
        is_main
    }
}
