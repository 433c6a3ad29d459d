//! The Rust fixture as a module.

use std::cell::Cell;

use lua_bridge::{Env, EnvBuilder, Lua, Result, Table};
use lua_bridge_fixture::{World, furnish};

thread_local! {
    /// The world that takes the errors of the module that is opening.
    static OPENING: Cell<World> = Cell::default();
}

fn options() -> EnvBuilder {
    let world = World::default();
    let builder = Env::builder().namespace("Host").on_error(world.error_handler());
    OPENING.set(world);
    builder
}

#[lua_bridge::module(builder = options())]
fn fixture(lua: &mut Lua, module: Table) -> Result<()> {
    furnish(lua, OPENING.take())?;
    let write_stubs =
        lua.create_function(|lua: &mut Lua, folder: String| lua.write_stubs(folder))?;
    module.set(lua, "write_stubs", write_stubs)
}
