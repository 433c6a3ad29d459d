//! What keeps a script from making Bevy panic or hang.

use bevy_ecs::prelude::*;
use bevy_ecs::resource::IsResource;
use bevy_reflect::prelude::*;
use lua_bridge_bevy::ScriptPlugin;

use crate::{Dawn, Game, Health, Rank, Score};

#[test]
fn the_host_hides_types_and_makes_them_read_only() {
    let plugin = ScriptPlugin::default().hide::<Rank>().hide::<Dawn>();
    let mut game = Game::with(plugin.read_only::<Health>().read_only::<Score>(), &[]);
    game.spawn("a", (Health::default(), Rank { level: 1 }));
    game.world().insert_resource(Score(3));
    game.run("assert(a.Health.points == 0 and World.Score[1] == 3 and a.Rank == nil and World.Dawn == nil)");
    let writes = ["a.Health.points = 1", "a.Health = {}", "a.Health = nil", "World.Score = nil"];
    for script in writes.into_iter().chain(["World:Spawn { Health = {} }"]) {
        game.refuses(script, "read-only");
    }
    game.refuses("World:Query 'Rank'", "unknown component");
}

#[test]
fn bevys_bookkeeping_is_safe() {
    let mut game = Game::new(&[]);
    game.app.register_type::<(Children, IsResource)>();
    let mut holders = game.world().query_filtered::<Entity, With<IsResource>>();
    let holder = holders.iter(game.world()).next().unwrap();
    game.show("holder", holder);
    game.run("a = World:Spawn(); b = World:Spawn { ChildOf = { a } }; assert(#a.Children[1] == 1)");
    for script in ["World.Time = nil", "World.Time.wrap_period = 0", "a.Children = { { b, b } }"] {
        game.refuses(script, "read-only");
    }
    game.refuses("World:Query 'IsResource'", "unknown component");
    game.refuses("holder:Despawn()", "holds a resource");
    game.refuses("World:Spawn { Health = {}, ['plugin::Health'] = {} }", "Health is given twice");
}

#[test]
fn a_hierarchy_has_no_cycle_and_a_limited_depth() {
    let mut game = Game::new(&[]);
    game.run(
        "root = World:Spawn(); leaf = root
         for _ = 2, 100 do leaf = World:Spawn { ChildOf = { leaf } } end",
    );
    game.refuses("root.ChildOf = { leaf }", "its own ancestor");
    game.refuses("root.ChildOf = { root }", "its own ancestor");
    game.refuses("World:Spawn { ChildOf = { leaf } }", "at most 100 levels");
    game.refuses("root.ChildOf = { World:Spawn() }", "at most 100 levels");
    game.run("root:Despawn(); assert(not leaf:IsValid())");
    game.refuses("World:Spawn { ChildOf = { root } }", "the parent: this Entity was released");
}

#[test]
fn a_value_is_moved_into_the_world_whole() {
    #[derive(Component, Reflect)]
    #[reflect(Component, Default, from_reflect = false)]
    struct Deck {
        cards: Vec<String>,
    }
    impl Default for Deck {
        fn default() -> Self {
            Self { cards: vec!["joker".into(); 3] }
        }
    }
    let mut game = Game::new(&[]);
    game.app.register_type::<Deck>();
    // This needs the other component, and an unlocked registry.
    game.app.add_observer(|it: On<Add<Deck>>, all: Query<&Health>, types: Res<AppTypeRegistry>| {
        assert!(all.contains(it.entity) && types.internal.try_write().is_ok());
    });
    game.run("local a = World:Spawn { Deck = { cards = { 'ace' } }, Health = {} }; assert(#a.Deck.cards == 1)");
}
