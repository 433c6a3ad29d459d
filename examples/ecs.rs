//! Scripts that hold components of a `hecs` world, which moves them in memory as it likes.
//!
//! The `Env` keeps only each entity's id. `locate` finds the component at every access, in the
//! world that the host lends for the length of a call.
//!
//! `cargo run --release --example ecs`

use hecs::{Entity, World};
use lua_bridge::{Chunk, Class, Env, Error, Lua, Obj, Result, Spawn, Struct, export};

#[derive(Struct, Clone, Copy, Debug, Default)]
struct Vec2 {
    x: f64,
    y: f64,
}

/// The component that scripts see.
#[derive(Class)]
#[lua(locate = find_ship)]
struct Ship {
    name: String,
    position: Vec2,
    velocity: Vec2,
}

/// A marker. Adding it moves the entity's other components to another archetype's storage.
struct Docked;

fn find_ship(world: &mut World, id: u64) -> Option<&mut Ship> {
    world.query_one_mut::<&mut Ship>(Entity::from_bits(id)?).ok()
}

fn entity_of(lua: &Lua, ship: Obj<Ship>) -> Result<Entity> {
    lua.id_of(ship)?.and_then(Entity::from_bits).ok_or_else(|| Error::host("not an entity"))
}

#[export]
impl Ship {
    /// Stops it for good.
    fn dock(this: Obj<Self>, lua: &mut Lua) -> Result<()> {
        let entity = entity_of(lua, this)?;
        lua.data_mut::<World>()?.insert_one(entity, Docked).map_err(Error::host)
    }

    /// Removes it from the world.
    fn scrap(this: Obj<Self>, lua: &mut Lua) -> Result<()> {
        let entity = entity_of(lua, this)?;
        lua.destroy(this)?;
        lua.data_mut::<World>()?.despawn(entity).map_err(Error::host)
    }
}

/// Spawns an entity, and gives scripts its ship.
#[export]
fn launch(lua: &mut Lua, name: String, velocity: Vec2) -> Result<Obj<Ship>> {
    let ship = Ship { name, position: Vec2::default(), velocity };
    let entity = lua.data_mut::<World>()?.spawn((ship,));
    lua.expose(entity.to_bits().get(), Spawn::new())
}

/// An ordinary system, which knows nothing of Lua.
fn fly(world: &mut World) {
    for ship in world.query_mut::<&mut Ship>().without::<&Docked>() {
        ship.position.x += ship.velocity.x;
        ship.position.y += ship.velocity.y;
    }
}

const SCRIPT: &str = r#"
local scout = Host.launch("scout", { x = 2 })
local barge = Host.launch("barge", { x = 1 })
local seen = scout.position -- A view: it follows the component wherever that goes.

function update(frame)
  print(("frame %d: scout at %g, barge at %g"):format(frame, seen.x, barge.position.x))
  if frame == 2 then
    scout:dock() -- Both ships move in memory: the barge takes the scout's old place.
    barge.velocity.x = 10
    print("the " .. scout.name .. " docks, and the " .. barge.name .. " speeds up")
  end
end

function peek() return seen.x end

function scrap() scout:scrap() end
"#;

fn main() -> Result<()> {
    let (mut env, mut world) = (Env::new()?, World::new());
    env.lend(&mut world, |lua| lua.exec(Chunk::new(SCRIPT).name("ships.lua")))?;

    for frame in 1..=4 {
        fly(&mut world);
        env.lend(&mut world, |lua| lua.run("update", frame))?;
    }

    // A stale or untimely access is an error, never a dangling pointer.
    if let Err(error) = env.run("peek", ()) {
        println!("with no world lent: {error}");
    }
    env.lend(&mut world, |lua| lua.run("scrap", ()))?;
    if let Err(error) = env.lend(&mut world, |lua| lua.run("peek", ())) {
        println!("once it is despawned: {error}");
    }
    Ok(())
}
