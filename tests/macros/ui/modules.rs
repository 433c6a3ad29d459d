use lua_bridge::{Lua, Result, Table, module};

#[module]
fn without_the_feature(_: &mut Lua, _: Table) -> Result<()> {
    Ok(())
}

#[module(name = "a-b")]
fn bad_name(_: &mut Lua, _: Table) -> Result<()> {
    Ok(())
}

#[module(name = "a", name = "b")]
fn twice(_: &mut Lua, _: Table) -> Result<()> {
    Ok(())
}

#[module(skip)]
fn unknown(_: &mut Lua, _: Table) -> Result<()> {
    Ok(())
}

fn main() {}
