//! A payload that counts its drops, and a panic on demand.

use std::cell::Cell;

use lua_bridge::{FromLua, IntoLua, Lua, Reflect, Result, Type, Value};

thread_local! {
    static LIVE: Cell<isize> = const { Cell::new(0) };
}

/// A value whose instances on this thread are counted. Scripts see it as a boolean.
#[derive(Debug, PartialEq)]
pub struct Tracked(());

impl Tracked {
    pub fn new() -> Self {
        LIVE.set(LIVE.get() + 1);
        Self(())
    }

    /// How many were made, less how many drops ran.
    pub fn live() -> isize {
        LIVE.get()
    }
}

impl Default for Tracked {
    fn default() -> Self {
        Self::new()
    }
}

impl Clone for Tracked {
    fn clone(&self) -> Self {
        Self::new()
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        LIVE.set(LIVE.get() - 1);
    }
}

impl FromLua for Tracked {
    fn from_lua(value: Value, lua: &mut Lua) -> Result<Self> {
        lua.convert::<bool>(value).map(|_| Self::new())
    }
}

impl IntoLua for Tracked {
    fn into_lua(self, _: &mut Lua) -> Result<Value> {
        Ok(Value::Boolean(true))
    }
}

impl Reflect for Tracked {
    fn reflect() -> Type {
        Type::plain::<Self>(Some(Self::new))
    }
}

/// Panics with the payload `"boom"`, and prints nothing.
pub fn boom() {
    std::panic::resume_unwind(Box::new("boom"))
}
