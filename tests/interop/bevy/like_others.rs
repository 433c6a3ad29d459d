//! What reflected types share with the bridge's own: extensions, plain data, saves and stubs.

use std::collections::HashMap;
use std::time::Duration;

use lua_bridge::bevy_reflect::func::FunctionRegistryArc;
use lua_bridge::bevy_reflect::{self, Reflect};
use lua_bridge::{Env, FunctionDef, Operator, PropertyDef, Reflected, Serde, TypeDef};

use crate::{Game, Hero, Spot, Team, types};

#[test]
fn the_host_and_scripts_extend_a_type_by_any_of_its_names() {
    let mut game = Game::new();
    game.run("early = h.at");
    let add = |a: &Spot, b: &Spot| Reflected(Spot { x: a.x + b.x, y: a.y + b.y });
    for extension in [
        TypeDef::extension("Spot")
            .function(FunctionDef::method("grow", |it: &mut Spot| it.x += 1.0)),
        TypeDef::extension("bevy::Spot")
            .property(PropertyDef::getter("sum", |it: &Spot| it.x + it.y)),
        TypeDef::extension_of::<Spot>().operator(Operator::Add, FunctionDef::new("add", add)),
        TypeDef::extension_of::<Team>().function(FunctionDef::new("Count", || 2)),
        TypeDef::extension("Order").function(FunctionDef::new("kind", || "order")),
    ] {
        game.env.define(extension).unwrap();
    }
    game.run(
        "Bridge.Extend(Host.Spot, { twice = function(self) return self + self end })
         early:grow()
         assert(h.at:twice().sum == 2 and (early + { y = 4 }).y == 4)
         assert(Host.Team.Count() == 2 and h.order.kind() == 'order' and Host.Spot == Host['bevy::Spot'])",
    );
    assert_eq!(game.hero().at.x, 1.0);
}

#[test]
fn a_borrow_never_loses_an_ignored_field() {
    #[derive(Reflect)]
    struct Vault {
        open: bool,
        #[reflect(ignore)]
        _code: u8,
    }
    let mut game = Game::new();
    game.env.register("open", |it: &mut Vault| it.open = true).unwrap();
    game.env.set_global("vault", Reflected(Vault { open: false, _code: 7 })).unwrap();
    game.refuses("open(vault)", "#[reflect(Clone)]");
}

#[test]
fn values_become_plain_data_that_passes_for_them() {
    let mut game = Game::new();
    game.run(
        "h.goal, h.order, h.level, h.pair = { x = 1 }, { Go = { { y = 2 }, 3 } }, { 4 }, { 5, { 6 } }
         h.camps.north, h.tags.fast, h.grid[{ 1, 2 }], h.items = { x = 7 }, true, 8, { { name = 'axe' } }
         local plain = Bridge.ToTable(h)
         assert(type(plain.order.Go[1]) == 'table' and plain.order.Go[2] == 3 and plain.pair[2][1] == 6)
         assert(Bridge.ToTable(Host.Order 'Halt') == 'Halt' and Host.Hero(plain) == h)
         local restored = Bridge.Restore(Bridge.Save { h, h.order, h.level, Host.Order 'Halt' })
         assert(restored[1] == h and restored[2] == h.order and restored[3] == h.level)
         assert(restored[4]:Variant() == 'Halt' and h.path == Host.Hero().path)
         spot = h.goal:Copy()",
    );
    assert_eq!(game.env.global::<Serde<HashMap<String, f32>>>("spot").unwrap().0["x"], 1.0);
    game.env.set_global("opaque", Reflected(Duration::ZERO)).unwrap();
    game.refuses("Bridge.Save { opaque }", "[1]: a Duration cannot be saved");
}

#[test]
fn each_key_has_its_own_view() {
    #[derive(Reflect, Default)]
    struct Atlas(HashMap<Duration, Spot>, HashMap<(u8, u8), Spot>);
    let (mut env, types) = (Env::new().unwrap(), types());
    types.write().register::<Atlas>();
    env.add_reflected_types(types, Default::default()).unwrap();
    let spots = (0..50).map(|n| (n, Spot { x: n.into(), y: 0.0 }));
    let by_time = spots.clone().map(|(n, it)| (Duration::from_secs(n.into()), it)).collect();
    env.set_global("atlas", Reflected(Atlas(by_time, spots.map(|(n, it)| ((n, 0), it)).collect())))
        .unwrap();
    env.exec(
        "for _, map in pairs(atlas) do
           local views, sum = {}, 0
           for key, view in pairs(map) do views[key] = view end
           for key, view in pairs(views) do assert(rawequal(map[key], view)); sum = sum + view.x end
           assert(sum == 49 * 25)
         end
         assert(rawequal(atlas[2][{ 3, 0 }], atlas[2][{ 3, 0 }]))",
    )
    .unwrap();
}

#[test]
fn a_field_hides_a_function_of_its_name_only_on_values() {
    let functions = FunctionRegistryArc::default();
    functions.write().register_with_name("Hero::hp", |it: &Hero| it.hp + 1).unwrap();
    functions.write().register_with_name("Order::text", |_: &crate::Order| 5).unwrap();
    Game::with(functions).run(
        "assert(h.hp == 0 and Host.Hero.hp(h) == 1 and h.order:text() == 5)
         h.order = { Say = { text = 'hi' } }
         assert(h.order.text == 'hi')",
    );
}

#[test]
fn what_scripts_add_counts_towards_the_memory_limit() {
    let mut env = Env::builder().memory_limit(1 << 20).build().unwrap();
    env.add_reflected_types(types(), Default::default()).unwrap();
    let script = "local h, name = Host.Hero(), ('x'):rep(1e4) for i = 1, 1e3 do h.items[i] = { name = name } end";
    assert_eq!(env.exec(script).unwrap_err().kind(), lua_bridge::ErrorKind::Memory);
}

#[test]
fn stubs_describe_fields() {
    let (mut game, folder) = (Game::new(), tempfile::tempdir().unwrap());
    game.env.find_type("Hero").and_then(|_| game.env.write_stubs(folder.path())).unwrap();
    let stubs = std::fs::read_to_string(folder.path().join("host.meta.lua")).unwrap();
    for text in [
        "---@type Host.Spot[]\nvalue.path",
        "---@type Host.Spot|nil\nvalue.goal",
        "---@enum Host.Team",
    ] {
        assert!(stubs.contains(text), "{text} is not in {stubs}");
    }
}
