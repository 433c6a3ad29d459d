use lua_bridge::{Class, Lua, Obj, Result};

#[derive(Class)]
struct Actor {
    hp: i32,
}

fn hurt(lua: &mut Lua, actor: Obj<Actor>) -> Result<()> {
    let borrowed = lua.get_mut(actor)?;
    lua.run("OnHurt", actor)?;
    borrowed.hp -= 1;
    Ok(())
}

fn inspect(lua: &mut Lua, actor: Obj<Actor>) -> Result<i32> {
    let borrowed = lua.get(actor)?;
    lua.run("OnInspect", actor)?;
    Ok(borrowed.hp)
}

fn main() {}
