#![allow(unused_variables)]

use lua_bridge::{Class, Lua, Obj, export};

#[derive(Class)]
struct Actor;

#[export]
impl Actor {
    async fn borrowed(&self, name: std::borrow::Cow<'_, str>) {}

    async fn token(lua: &mut Lua) {}

    async fn out(#[lua(out)] count: &mut i32) {}

    #[lua(getter)]
    async fn hp(this: Obj<Self>) -> i32 {
        1
    }
}

fn main() {}
