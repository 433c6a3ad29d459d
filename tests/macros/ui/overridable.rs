#![allow(unused_variables)]

use lua_bridge::{Class, Lua, Obj, Result, export};

#[derive(Class)]
struct Actor;

#[export]
impl Actor {
    #[lua(overridable)]
    fn borrows_self(&mut self) -> Result<()> {
        Ok(())
    }

    #[lua(overridable)]
    fn cannot_fail(this: Obj<Self>, lua: &mut Lua) {}

    #[lua(overridable)]
    fn borrowed_result(this: Obj<Self>, lua: &mut Lua) -> Result<&str> {
        Ok("")
    }

    #[lua(overridable, latent)]
    fn late(this: Obj<Self>, lua: &mut Lua, #[lua(out)] level: &mut i32) -> Result<i32> {
        Ok(0)
    }
}

fn main() {}
