use lua_bridge::{Lua, Result, Table, export};

#[export]
fn hypot(x: f64, y: f64) -> f64 {
    x.hypot(y)
}

#[lua_bridge::module]
fn geometry(lua: &mut Lua, module: Table) -> Result<()> {
    module.set(lua, "version", "1.0")
}
