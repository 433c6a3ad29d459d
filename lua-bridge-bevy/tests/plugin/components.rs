//! Components and resources by name.

use bevy_ecs::prelude::*;
use bevy_reflect::Reflect;
use bevy_transform::components::Transform;
use lua_bridge_bevy::{with_scripts, write_stubs};

use crate::{Game, Health, Order, Rank, Score};

#[test]
fn components_are_read_written_inserted_and_removed() {
    let mut game = Game::new(&[]);
    let (a, b) = (game.spawn("a", Health::default()), game.spawn("b", Transform::default()));
    game.run(
        "assert(a.Order == nil and a.Health.points == 0)
         for _ = 1, 3 do a.Health.points = a.Health.points + 1 end
         a.Order, a.Name, b.Health = { Chase = { b } }, 'Ada', { wounds = { 4 } }
         assert(a.Order[1] == b and a.Name == 'Ada' and b.Health.points == 0)
         b.Transform.translation = b.Transform.translation + Host.Vec3(1, 2, 3) * 2
         for _ = 1, 3 do b.Transform.scale.y = b.Transform.scale.y * 2 end
         local old = b.Health
         b.Health = nil
         assert(b.Health == nil and old.wounds[1] == 4)",
    );
    let world = game.world();
    assert_eq!((world.get::<Health>(a).unwrap().points, world.get::<Health>(b)), (3, None));
    assert_eq!(world.get::<Order>(a), Some(&Order::Chase(b)));
    let transform = world.get::<Transform>(b).unwrap();
    assert_eq!((transform.translation.to_array(), transform.scale.y), ([2.0, 4.0, 6.0], 8.0));
    game.refuses(
        "a.Order = { Chase = { World } }",
        "Entity.Order: Chase[1]: expected Entity, got World",
    );
    game.refuses("a.Health.points = 0.5", "Health.points: ");
    game.refuses("a.Helth = {}", "unknown property 'Helth'");
}

#[test]
fn a_view_follows_its_component_as_the_world_moves_it() {
    let mut game = Game::new(&[]);
    let a = game.spawn("a", Health::default());
    let remove = move |lua: &mut lua_bridge::Lua| {
        lua.data_mut::<World>().map(|it| _ = it.entity_mut(a).remove::<Health>())
    };
    with_scripts(game.world(), |lua| lua.register("remove", remove)).unwrap();
    game.run(
        "health = a.Health
         for i = 1, 300 do
           health.points = health.points + 1
           World:Spawn { Health = { points = -1 } }.Health.points = -2
           a.Rank, a.Order = { level = 1 }, i % 2 == 0 and 'Halt' or nil
         end
         assert(health.points == 300)",
    );
    game.refuses("local _ = health.points; remove(); return health.points", "released");
    game.refuses(
        "a.Health = {}; local it = a.Health; it.points = 1; a:Despawn(); it.points = 2",
        "released",
    );
}

#[test]
fn an_immutable_component_is_only_replaced() {
    let mut game = Game::new(&[]);
    let a = game.spawn("a", Rank { level: 1 });
    for _ in 0..2 {
        game.refuses("assert(a.Rank.level == 1); a.Rank.level = 2", "read-only");
    }
    game.run("a.Rank = { level = 3 }");
    assert_eq!(game.world().get::<Rank>(a), Some(&Rank { level: 3 }));
}

#[test]
fn resources_are_properties_of_the_world() {
    let mut game = Game::new(&[]);
    game.frame();
    game.run("assert(World.Score == nil and World.Time.delta == 0.25); World.Score = { 4 }; World.Score[1] = 5");
    assert_eq!(game.world().resource::<Score>(), &Score(5));
    game.run("World.Score = nil; assert(World.Score == nil)");
    assert!(!game.world().contains_resource::<Score>());
    game.run("World.Score = { 6 }");
    assert_eq!(game.world().resource::<Score>(), &Score(6));
}

#[test]
fn only_writes_count_as_changes() {
    let mut game = Game::new(&[]);
    let a =
        game.spawn("a", (Health { points: 1, wounds: vec![1] }, Transform::default(), Order::Halt));
    game.world().insert_resource(Score(0));
    let mut changes = |script: &str| {
        game.world().clear_trackers();
        // The second time takes the VM's shortcuts.
        game.run(&format!("for _ = 1, 2 do {script} end"));
        let world = &*game.world();
        let ticks = |it: Option<bevy_ecs::change_detection::ComponentTicks>| {
            it.unwrap().is_changed(world.last_change_tick(), world.read_change_tick())
        };
        let it = world.entity(a);
        let all = [
            ("Health", it.get_change_ticks::<Health>()),
            ("Transform", it.get_change_ticks::<Transform>()),
            ("Order", it.get_change_ticks::<Order>()),
            ("Score", world.get_resource_change_ticks::<Score>()),
        ];
        all.into_iter().filter(|it| ticks(it.1)).map(|it| it.0).collect::<String>()
    };
    let reads = "local _ = a.Health.points + a.Health.wounds[1] + #a.Health.wounds + World.Score[1]
        + a.Transform.translation.x + a.Transform.translation:length()
        _ = { tostring(a.Health), a.Health == a.Health:Copy(), Bridge.ToTable(a.Transform), a.Order:Variant() }
        for _ in pairs(a.Health) do end
        assert(not pcall(function() a.Health.points = 'x' end))
        assert(not pcall(function() a.Health.wounds[1] = 256 end))
        assert(not pcall(function() a.Transform.translation.x = {} end))";
    assert_eq!(changes(reads), "");
    assert_eq!(changes("a.Health.points = a.Health.points + 1"), "Health");
    assert_eq!(changes("table.insert(a.Health.wounds, 1)"), "Health");
    assert_eq!(changes("a.Transform.translation.x = 1"), "Transform");
    assert_eq!(changes("a.Order = 'Halt'; World.Score[1] = 1"), "OrderScore");
}

#[test]
fn scripts_query_spawn_and_despawn() {
    let mut game = Game::new(&[]);
    game.run(
        "local a, b = World:Spawn { Health = {} }, World:Spawn { Health = {}, Order = 'Halt' }
         local child = World:Spawn { ChildOf = { a }, Order = 'Halt' }
         a.Rank = { level = 1 }
         local found = World:Query('Health')
         assert(#found == 2 and found[1] == a and found[2] == b)
         assert(World:Query('Order', '!Health')[1] == child and #World:Query('plugin::Order', 'Health') == 1)
         a:Despawn()
         assert(not a:IsValid() and not child:IsValid() and #World:Query('Order') == 1)",
    );
    let before = game.world().entities().count_spawned();
    game.refuses("World:Spawn { Health = {}, Rank = { level = -1 } }", "Rank.level: ");
    game.refuses("World:Spawn { Helth = {} }", "unknown component 'Helth'");
    game.refuses("World:Query('!Health')", "name a component");
    assert_eq!(game.world().entities().count_spawned(), before);
}

#[test]
fn a_type_may_be_registered_late_and_may_have_a_taken_name() {
    #[derive(Component, Reflect)]
    #[reflect(Component)]
    struct Despawn {
        after: f32,
    }
    let mut game = Game::new(&[]);
    game.spawn("a", Despawn { after: 2.0 });
    game.app.register_type::<Despawn>();
    game.run("assert(a['plugin::components::Despawn'].after == 2); a:Despawn()");
}

#[test]
fn another_world_is_never_taken_for_the_plugins_own() {
    let (mut game, mut other) = (Game::new(&[]), World::new());
    let a = game.spawn("a", Health::default());
    while other.spawn(Transform::default()).id().index() < a.index() {}
    let read = |lua: &mut lua_bridge::Lua| {
        lua.lend(&mut other, |lua| lua.eval::<bool>("return a.Health == nil"))
    };
    assert!(with_scripts(game.world(), read).unwrap());
}

#[test]
fn stubs_cover_the_registry() {
    let (mut game, folder) = (Game::new(&[]), tempfile::tempdir().unwrap());
    write_stubs(game.world(), folder.path()).unwrap();
    let read = |name| std::fs::read_to_string(folder.path().join(name)).unwrap();
    let host = read("host.meta.lua");
    for line in [
        "---@field Health Host.Health",
        "---@field Score Host.Score",
        "---@class Host.Hit :",
        "value.wounds",
    ] {
        assert!(host.contains(line), "{line} is not in {host}");
    }
    assert!(read("bevy.meta.lua").contains("---@type Host.World\nWorld"));
}

#[test]
fn a_despawned_entity_is_still_found_in_lists_and_sets() {
    #[derive(Component, Reflect)]
    #[reflect(Component)]
    struct Squad {
        line: Vec<Entity>,
        seen: std::collections::BTreeMap<Entity, u8>,
        beds: Vec<Option<u8>>,
    }
    let mut game = Game::new(&[("Recruit", "return {}")]);
    game.app.register_type::<Squad>();
    let b = game.spawn("b", ());
    let squad = Squad { line: vec![], seen: [].into(), beds: vec![Some(1), None, Some(3)] };
    let holder = game.spawn("holder", squad);
    game.run(
        "a, c, squad = World:Spawn { Script = 'Recruit' }, World:Spawn(), holder.Squad
         squad.line, squad.seen = { c, a, b }, { [a] = 1, [b] = 2 }
         a:Despawn()",
    );
    game.world().despawn(b);
    game.frame();
    game.run(
        "assert(table.remove(squad.line, 1) == c and squad.line[1] == a and squad.line[2] == b)
         squad.seen[a] = nil
         assert(#squad.seen == 1 and squad.seen[b] == 2 and not squad.line[2]:IsValid())
         for n, bed in pairs(squad.beds) do log(n .. '=' .. bed) end",
    );
    assert_eq!(game.frame(), "1=1 3=3");
    assert_eq!(game.world().get::<Squad>(holder).unwrap().line[1], b);
}
