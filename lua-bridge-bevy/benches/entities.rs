//! Times scripts on Bevy's components beside the same scripts on lua-bridge's own classes. It fails
//! if a ratio is out of bounds.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use bevy_app::App;
use bevy_ecs::prelude::{Component, ReflectComponent};
use bevy_reflect::Reflect;
use bevy_time::{TimePlugin, TimeUpdateStrategy};
use lua_bridge::{Class, Env, Function, Lua, Obj, Result, Spawn, Struct, export};
use lua_bridge_bevy::{Script, ScriptPlugin, object_of, with_scripts};

const BOUND: f64 = 3.0;
const ENTITIES: usize = 10_000;
const LOOPS: usize = 200_000;
const PAIRS: usize = 41;

#[derive(Component, Reflect, Clone, Default)]
#[reflect(Component)]
struct Position {
    x: f64,
    y: f64,
}

#[derive(Component, Reflect, Clone)]
#[reflect(Component)]
struct Velocity {
    x: f64,
    y: f64,
}

#[derive(Struct, Clone, Default)]
struct Pair {
    x: f64,
    y: f64,
}

/// The same as an entity with both components.
#[derive(Class, Default)]
#[lua(rename_all = "PascalCase")]
struct Mover {
    position: Pair,
    velocity: Pair,
    /// A field of the class itself, which is the quickest that there is.
    #[lua(name = "x")]
    x: f64,
}

#[export(rename_all = "PascalCase")]
impl Mover {
    #[lua(overridable)]
    fn update(this: Obj<Self>, lua: &mut Lua, dt: f64) -> Result<()> {
        let _ = (this, lua, dt);
        Ok(())
    }
}

const MODULE: &str = "
    local M = {}
    function M:Initialize() self.bounces = 0 end
    function M:Update(dt)
      local at, speed = self.Position, self.Velocity
      at.x, at.y = at.x + speed.x * dt, at.y + speed.y * dt
      if at.x > 100 or at.x < 0 then speed.x, self.bounces = -speed.x, self.bounces + 1 end
    end
    return M";

/// What is timed, its loop's body, and what `it` is for our class.
const FIELDS: [(&str, &str, &str); 4] = [
    ("Read `it.x`", "sum = sum + it.x", "e.Object"),
    ("Write `it.x`", "it.x = i", "e.Object"),
    ("Read `e.Position.x`", "sum = sum + e.Position.x", "nil"),
    ("Write `e.Position.x`", "e.Position.x = i", "nil"),
];

/// Prints the median times and ratio of pairs of runs, since a shared machine changes its speed.
fn compare(
    name: &str,
    count: usize,
    mut work: [&mut dyn FnMut() -> Result<()>; 2],
) -> Result<bool> {
    let mut columns = [const { Vec::new() }; 3];
    for _ in 0..PAIRS {
        let mut times = [0.0; 2];
        for (work, time) in work.iter_mut().zip(&mut times) {
            let start = Instant::now();
            work()?;
            *time = start.elapsed().as_secs_f64() * 1e9 / count as f64;
        }
        columns
            .iter_mut()
            .zip([times[0], times[1], times[0] / times[1]])
            .for_each(|(all, it)| all.push(it));
    }
    let [bevy, own, ratio] = columns.map(|mut all| {
        all.sort_by(f64::total_cmp);
        all[PAIRS / 2]
    });
    println!("| {name} | {bevy:.1} | {own:.1} | {ratio:.2} |");
    Ok(ratio <= BOUND)
}

fn main() -> Result<ExitCode> {
    let (mut app, mut env) = (App::new(), Env::new()?);
    let plugin =
        ScriptPlugin::default().without_reload().env(|it| it.on_error(|error| panic!("{error}")));
    app.add_plugins((TimePlugin, plugin))
        .insert_resource(TimeUpdateStrategy::ManualDuration(Duration::from_millis(16)))
        .register_type::<(Position, Velocity)>();
    with_scripts(app.world_mut(), |lua| lua.set_source("Mover", MODULE))?;
    env.set_source("Mover", MODULE)?;
    let (mut entities, mut movers) = (Vec::new(), Vec::new());
    for n in 0..ENTITIES {
        let (x, y) = (n as f64 / 10.0, 1.0);
        entities.push(
            app.world_mut()
                .spawn((Position::default(), Velocity { x, y }, Script::new("Mover")))
                .id(),
        );
        let mover = Mover { velocity: Pair { x, y }, ..Mover::default() };
        movers.push(env.spawn_with(mover, Spawn::new().module("Mover"))?);
    }
    app.update();

    println!("| Nanoseconds | Component | Our class | Ratio |\n|---|--:|--:|--:|");
    let mut passes = compare(
        "A frame of 10,000, for each",
        ENTITIES,
        [
            &mut || {
                app.update();
                Ok(())
            },
            &mut || env.dispatch_each(&movers, |lua, mover| Mover::update(mover, lua, 0.016)),
        ],
    )?;
    for (name, body, own_it) in FIELDS {
        let source = |it| {
            format!(
                "return function(e) local it, sum = {it}, 0 for i = 1, {LOOPS} do {body} end end"
            )
        };
        let own: Function = env.eval(source(own_it))?;
        passes &= with_scripts(app.world_mut(), |lua| {
            let (bevy, entity): (Function, _) =
                (lua.eval(source("e.Position"))?, object_of(lua, entities[0])?);
            compare(
                name,
                LOOPS,
                [&mut || bevy.call(lua, entity), &mut || own.call(&mut env, movers[0])],
            )
        })?;
    }
    Ok(if passes { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
