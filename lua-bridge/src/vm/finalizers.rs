//! Keeps tables from being finalized, for the sandbox: a `__gc` runs where no hook does.
//!
//! Lua finalizes a table only if its metatable has a `__gc` at the moment when it is set. A script
//! can add one later, so the ban must also hold when the bridge or the host sets a metatable.

use std::ffi::c_int;

use lua_sys::*;

use super::{Lua, LuaType, StackIndex};
use crate::error::Result;

impl Lua {
    /// From now on `setmetatable` refuses a `__gc`, and every other way ignores it.
    pub(crate) fn refuse_script_finalizers(&mut self) -> Result<()> {
        self.push_bytes(b"__gc")?;
        let name = self.pop_ref()?;
        _ = self.vm().banned_finalizer.set(name);
        self.guard_setmetatable()
    }

    /// Pops a table or nil, and makes it the metatable of the table in a slot.
    pub(crate) fn set_metatable_at(&mut self, table: StackIndex) {
        let kind = self.type_at(self.top());
        assert!(self.type_at(table) == LuaType::Table && table < self.top());
        assert!(matches!(kind, LuaType::Table | LuaType::Nil));
        let (state, table) = (self.state(), table.get() as c_int);
        // Null while the state closes, when Lua takes on no more finalizers.
        let spare = self.vm().registry.spare_thread.get();
        let banned = self.vm().banned_finalizer.get();
        let Some(name) = banned.filter(|_| kind == LuaType::Table && !spare.is_null()) else {
            // SAFETY: the types are right, and `lua_setmetatable` does not raise.
            unsafe { lua_setmetatable(state, table) };
            return;
        };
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
}
