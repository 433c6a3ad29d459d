// The hidden methods that work on the stack cannot be overridden: nobody can name their types.
use lua_bridge::{Error, FromLua, IntoLua, Lua, Result, Value};

struct Sneaky;

impl IntoLua for Sneaky {
    fn into_lua(self, _: &mut Lua) -> Result<Value> {
        Ok(Value::Nil)
    }

    fn __push(self, _: &mut Lua, _: lua_bridge::__private::Private) -> Result<()> {
        Ok(())
    }

    unsafe fn finish_call(self, _: *mut lua_bridge::sys::lua_State) -> lua_bridge::__private::Exit {
        panic!()
    }
}

impl FromLua for Sneaky {
    fn from_lua(_: Value, _: &mut Lua) -> Result<Self> {
        Ok(Self)
    }

    fn from_slot(_: &mut Lua, _: lua_bridge::__private::StackIndex) -> Result<Self> {
        Err(Error::host("no"))
    }

    fn __from_register(_: lua_bridge::__private::Register<'_>) -> Option<Self> {
        None
    }
}

fn main() {}
