//! A script plays with types that only derive `Reflect`.
//!
//! `cargo run --example bevy --features lua-bridge/bevy_reflect`

use std::collections::BTreeMap;

use lua_bridge::bevy_reflect::func::FunctionRegistryArc;
use lua_bridge::bevy_reflect::{self, Reflect, TypeRegistryArc};
use lua_bridge::{Env, Lua};

#[derive(Reflect, Debug)]
struct Position {
    x: f32,
    y: f32,
}

#[derive(Reflect, Debug)]
struct Player {
    hp: u32,
    at: Position,
    route: Vec<Position>,
    bag: BTreeMap<String, u32>,
}

impl Player {
    fn heal(&mut self, amount: u32) -> u32 {
        self.hp = self.hp.saturating_add(amount).min(100);
        self.hp
    }
}

/// Stands in for an ECS, whose components may move between calls.
struct World {
    players: Vec<Player>,
}

const SCRIPT: &str = "
    local player = Player(0)
    player.at.x = player.at.x + 2
    table.insert(player.route, Host.Position { x = 5, y = 1 })
    player.route[1].y = 3
    player.bag.potion = player.bag.potion - 1
    print('healed to', player:heal(25))
    print(pcall(function() player.hp = 'full' end))
";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // In a Bevy app, these are in the `AppTypeRegistry` and `AppFunctionRegistry` resources.
    let (types, functions) = (TypeRegistryArc::default(), FunctionRegistryArc::default());
    types.write().register::<Player>();
    functions.write().register(Player::heal)?;

    let mut env = Env::new()?;
    env.add_reflected_types(types, functions)?;
    env.register("Player", |lua: &mut Lua, index: usize| {
        lua.create_reflected_view(move |world: &mut World| world.players.get_mut(index))
    })?;

    let (at, bag) = (Position { x: 0.0, y: 0.0 }, BTreeMap::from([("potion".into(), 2)]));
    let mut world = World { players: vec![Player { hp: 40, at, route: Vec::new(), bag }] };
    env.lend(&mut world, |lua| lua.exec(SCRIPT))?;
    println!("{:?}", world.players[0]);
    Ok(())
}
