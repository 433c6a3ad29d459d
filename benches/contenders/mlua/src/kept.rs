//! Values that a host keeps for each of thousands of actors.
//!
//! They are plain handles, except on LuaJIT: mlua has room for under 8,000 handles there, so they
//! are registry keys.

pub use imp::*;

#[cfg(not(feature = "luajit"))]
mod imp {
    pub use mlua::{Function as KeptFunction, Table as KeptTable};

    pub fn handle<'a, T>(_: &mlua::Lua, kept: &'a T) -> mlua::Result<&'a T> {
        Ok(kept)
    }
}

#[cfg(feature = "luajit")]
mod imp {
    pub use mlua::{RegistryKey as KeptFunction, RegistryKey as KeptTable};

    pub fn handle<T: mlua::FromLua>(lua: &mlua::Lua, kept: &mlua::RegistryKey) -> mlua::Result<T> {
        lua.registry_value(kept)
    }
}
