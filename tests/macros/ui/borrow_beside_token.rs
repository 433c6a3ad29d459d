use lua_bridge::{Class, Env, Lua, Result};

#[derive(Class)]
struct Actor;

fn main() -> Result<()> {
    let mut env = Env::new()?;
    env.register("Look", |_: &mut Lua, _: &Actor| ())?;
    env.register("Touch", |_: &mut Lua, _: &mut Actor| ())
}
