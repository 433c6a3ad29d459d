//! The plugin, in a headless app.

mod components;
mod events;
mod guards;
mod lifecycle;
mod scenes;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bevy_app::App;
use bevy_ecs::prelude::*;
use bevy_reflect::prelude::*;
use bevy_time::{TimePlugin, TimeUpdateStrategy};
use bevy_transform::components::Transform;
use lua_bridge_bevy::{Script, ScriptPlugin, object_of, with_scripts};

#[derive(Component, Reflect, Debug, Default, PartialEq)]
#[reflect(Component, Default)]
struct Health {
    points: i32,
    wounds: Vec<u8>,
}

#[derive(Component, Reflect, Debug, PartialEq)]
#[reflect(Component)]
enum Order {
    Halt,
    Chase(#[entities] Entity),
}

#[derive(Component, Reflect, Debug, PartialEq)]
#[component(immutable, storage = "SparseSet")]
#[reflect(Component)]
struct Rank {
    level: u8,
}

#[derive(Resource, Reflect, Debug, PartialEq)]
#[reflect(Resource)]
struct Score(u32);

#[derive(EntityEvent, Reflect)]
#[reflect(Event)]
struct Hit {
    entity: Entity,
    damage: i32,
}

#[derive(Event, Reflect)]
#[reflect(Event)]
struct Dawn;

/// An app whose frames take a quarter of a second. Scripts have `log(...)`.
struct Game {
    app: App,
    errors: Arc<Mutex<Vec<String>>>,
}

impl Game {
    fn new(modules: &[(&str, &str)]) -> Self {
        Self::with(ScriptPlugin::default(), modules)
    }

    fn with(plugin: ScriptPlugin, modules: &[(&str, &str)]) -> Self {
        let (mut app, errors) = (App::new(), Arc::new(Mutex::new(Vec::new())));
        let sink = errors.clone();
        let plugin = plugin.env(move |builder| {
            let sink = sink.clone();
            builder.on_error(move |error| sink.lock().unwrap().push(error.to_string()))
        });
        app.add_plugins((TimePlugin, plugin))
            .insert_resource(TimeUpdateStrategy::ManualDuration(Duration::from_millis(250)))
            .register_type::<(Health, Order, Rank, Score, Hit, Dawn, Transform, Name, ChildOf, bevy_time::Time)>();
        let mut game = Self { app, errors };
        let add = |lua: &mut lua_bridge::Lua| {
            modules.iter().try_for_each(|it| lua.set_source(it.0, it.1))
        };
        with_scripts(game.world(), add).unwrap();
        game.run("logged = {}; function log(word) logged[#logged + 1] = tostring(word) end");
        game.app.update();
        game
    }

    fn world(&mut self) -> &mut World {
        self.app.world_mut()
    }

    /// Spawns an entity, and makes it a global.
    fn spawn(&mut self, name: &str, bundle: impl Bundle) -> Entity {
        let entity = self.world().spawn(bundle).id();
        self.show(name, entity);
        entity
    }

    fn show(&mut self, name: &str, entity: Entity) {
        with_scripts(self.world(), |lua| {
            object_of(lua, entity).and_then(|it| lua.set_global(name, it))
        })
        .unwrap();
    }

    fn scripted(&mut self, module: &str) -> Entity {
        self.world().spawn((Health::default(), Script::new(module))).id()
    }

    #[track_caller]
    fn run(&mut self, script: &str) {
        with_scripts(self.world(), |lua| {
            lua.exec(script).map(|()| assert_eq!(lua.stack_height(), 0))
        })
        .unwrap();
        assert_eq!(self.take_errors(), [""; 0]);
    }

    #[track_caller]
    fn refuses(&mut self, script: &str, words: &str) {
        let error = with_scripts(self.world(), |lua| lua.exec(script)).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }

    /// Runs a frame, and gives all that was logged since the last.
    fn frame(&mut self) -> String {
        self.app.update();
        let take = "local words = logged; logged = {}; return table.concat(words, ' ')";
        with_scripts(self.world(), |lua| lua.eval(take)).unwrap()
    }

    fn take_errors(&self) -> Vec<String> {
        std::mem::take(&mut self.errors.lock().unwrap())
    }
}
