//! Two towers hold a gate against waves of raiders, with no window and no binding code.
//!
//! ```text
//! cargo run -p lua-bridge-bevy --example siege                       # the whole siege
//! cargo run -p lua-bridge-bevy --example siege -- --save siege.ron   # its first half
//! cargo run -p lua-bridge-bevy --example siege -- --load siege.ron   # the rest, to the same end
//! ```
//!
//! `--stubs FOLDER` writes the annotations that let an editor complete and check the scripts.

mod scene;

use std::time::Duration;

use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use bevy_reflect::prelude::*;
use bevy_time::{Time, TimePlugin, TimeUpdateStrategy};
use bevy_transform::components::Transform;
use lua_bridge_bevy::{Script, ScriptPlugin, ScriptSystems, write_stubs};

const USAGE: &str = "usage: siege [--save FILE | --load FILE | --stubs FOLDER]";
const FRAME: Duration = Duration::from_millis(125);
/// In seconds.
const HALF_WAY: f64 = 14.0;

#[derive(Component, Reflect)]
#[reflect(Component)]
struct Health {
    points: i32,
}

#[derive(Component, Reflect)]
#[reflect(Component)]
enum Raider {
    Runner,
    Brute { armour: i32 },
}

#[derive(Component, Reflect)]
#[reflect(Component)]
struct Tower {
    reach: f32,
    #[entities]
    target: Option<Entity>,
}

#[derive(Resource, Reflect, Debug)]
#[reflect(Resource)]
struct Siege {
    clock: f64,
    gate: i32,
    damage_dealt: i32,
    verdict: Option<String>,
}

#[derive(EntityEvent, Reflect)]
#[reflect(Event)]
struct Hit {
    entity: Entity,
    by: Entity,
    damage: i32,
}

fn keep_time(time: Res<Time>, mut siege: ResMut<Siege>) {
    siege.clock += time.delta_secs_f64();
}

fn count_damage(hit: On<Hit>, mut siege: ResMut<Siege>) {
    siege.damage_dealt += hit.damage;
}

fn main() -> Result {
    let scripts = ScriptPlugin::new(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/siege/scripts"));
    let mut app = App::new();
    app.add_plugins((TimePlugin, scripts.save_data("Dice", "seed")))
        .insert_resource(TimeUpdateStrategy::ManualDuration(FRAME))
        .insert_resource(Siege { clock: 0.0, gate: 20, damage_dealt: 0, verdict: None })
        .add_systems(Update, keep_time.before(ScriptSystems))
        .add_observer(count_damage)
        // Bevy's default feature `reflect_auto_register` does this by itself.
        .register_type::<(Transform, Health, Raider, Tower, Siege, Hit)>();
    // Bevy's first frame takes no time.
    app.update();

    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let mut save_to = None;
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--stubs", folder] => return Ok(write_stubs(app.world_mut(), folder)?),
        ["--load", file] => scene::load(app.world_mut(), file)?,
        rest @ ([] | ["--save", _]) => {
            save_to = rest.last().copied();
            app.world_mut().spawn(Script::new("Director"));
        }
        _ => return Err(USAGE.into()),
    }
    while app.world().resource::<Siege>().verdict.is_none() {
        app.update();
        match (save_to, app.world().resource::<Siege>().clock) {
            (Some(file), HALF_WAY..) => return scene::save(app.world_mut(), file),
            (_, 600.0..) => return Err("the siege does not end".into()),
            _ => {}
        }
    }
    println!("{:?}", app.world().resource::<Siege>());
    Ok(())
}
