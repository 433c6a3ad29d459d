//! Structs, enums, containers and their views.

use std::collections::HashMap;

use lua_bridge::{Env, ErrorKind, Reflected};

use crate::{Game, Hero, Item, Level, Order, Spot, Team, types};

const fn spot(x: f32) -> Spot {
    Spot { x, y: 0.0 }
}

#[test]
fn nested_fields_write_through() {
    let mut game = Game::new();
    game.run("h.hp = 7; h.initial = 'é'; h.at.x = 2; h.level[1] = 3; h.corners[2].x = 4");
    let hero = game.hero();
    assert_eq!((hero.hp, hero.initial, hero.at, &hero.level), (7, 'é', spot(2.0), &Level(3)));
    assert_eq!(hero.corners[1], spot(4.0));
    game.run("at = h.at; assert(rawequal(at, h.at) and h.initial == 'é')");
    game.hero().at.x = 9.0;
    game.run("assert(at.x == 9)");
}

#[test]
fn lists_act_like_tables() {
    let mut game = Game::new();
    game.run(
        "for _, x in ipairs { 3, 1, 4, 2 } do table.insert(h.path, { x = x }) end
         table.insert(h.path, 1, { x = 9 })
         table.sort(h.path, function(a, b) return a.x < b.x end)
         assert(table.remove(h.path, 1).x == 1)
         h.path[1], h.path[2] = h.path[2], h.path[1]
         assert(#h.path == 4 and h.path[0] == nil and h.path[5] == nil and h.path.x == nil)
         local sum = 0
         for index, at in pairs(h.path) do sum = sum + index * at.x end
         assert(sum == 3 + 4 + 12 + 36)",
    );
    assert_eq!(game.hero().path, [3.0, 2.0, 4.0, 9.0].map(spot));
    game.refuses("h.path[6] = {}", "out of range");
    game.refuses("h.path[math.mininteger] = {}", "out of range");
    game.refuses("h.corners[3] = {}", "out of range");
    game.run("h.path = {}; assert(table.remove(h.path) == nil and #h.path == 0)");
}

#[test]
fn maps_and_sets_act_like_tables() {
    let mut game = Game::new();
    game.run(
        "h.camps = { north = { x = 1 }, Copy = {} }
         h.camps.south = { x = 2 }
         h.camps.north.x = 5
         assert(#h.camps == 3 and h.camps.east == nil and h.camps[1] == nil)
         for name, at in pairs(h.camps) do if at.x == 0 then h.camps[name] = nil end end
         h.tags.fast, h.tags.slow = true, true
         h.tags.slow = nil
         assert(h.tags.fast == true and h.tags.slow == nil and pairs(h.tags)(h.tags) == 'fast')
         h.grid[{ 1, 2 }] = 3
         h.grid[{ 1, 2 }] = h.grid[{ 1, 2 }] + 1
         for cell, n in pairs(h.grid) do assert(cell[2] == 2 and n == 4) end",
    );
    let hero = game.hero();
    assert_eq!(hero.camps, [("north".into(), spot(5.0)), ("south".into(), spot(2.0))].into());
    assert_eq!((&hero.tags, &hero.grid), (&["fast".into()].into(), &[((1, 2), 4)].into()));
}

#[test]
fn assignment_replaces_and_detaches() {
    let mut game = Game::new();
    game.run(
        "h.at.x = 1
         local old = h.at
         h.at = h.at
         old.x = 2
         assert(h.at.x == 2)
         h.at = { y = 5 }
         old.y = 8
         assert(old.x == 2 and h.at.x == 0 and h.at.y == 5)

         h.path = { { x = 1 } }
         local first = h.path[1]
         h.path = { { x = 2 } }
         assert(first.x == 1)

         h.pair = { 1, { 1, 2, 3 } }
         h.pair = { 2, { 4 } }
         h.corners = { old, old }",
    );
    assert_eq!(game.hero().pair, (2, vec![4]));
    assert_eq!(game.hero().corners, [Spot { x: 2.0, y: 8.0 }; 2]);
}

#[test]
fn an_option_is_its_value_or_nil() {
    let mut game = Game::new();
    game.run("assert(h.goal == nil); h.goal = { x = 1 }; h.goal.x = 2; goal = h.goal");
    assert_eq!(game.hero().goal, Some(spot(2.0)));
    game.run("h.goal = nil; assert(h.goal == nil and goal.x == 2)");
}

#[test]
fn enums_are_integers_or_have_fields() {
    let mut game = Game::new();
    game.run("h.team = 'Blue'; assert(h.team == Host.Team.Blue); h.team = h.team");
    assert_eq!(game.hero().team, Team::Blue);
    game.run("h.order = { Go = { { x = 1 }, 2 } }; to = h.order[1]; to.x = 3");
    assert_eq!(game.hero().order, Order::Go(spot(3.0), 2));
    game.hero().order = Order::Say { text: "hi".into() };
    game.run("assert(h.order:Variant() == 'Say' and h.order.text == 'hi')");
    game.refuses("return to.x", "released");
    game.run("h.order = 'Halt'; assert(h.order == Host.Order 'Halt')");
    game.refuses("h.team = 2", "unknown Team entry");
    game.refuses("h.order = 'Go'", "[1]: the field is missing");
    game.refuses("h.order = { Say = { text = 1 } }", "Hero.order.Say.text: expected");
    game.refuses("h.order = {}", "expected { Variant");
}

#[test]
fn scripts_construct_copy_compare_and_show_values() {
    let mut game = Game::new();
    game.run(
        "local a = Host.Spot { x = 1 }
         local b = a:Copy()
         assert(a == b and a ~= Host.Spot() and a ~= h.level)
         b.y = 1
         assert(a ~= b and a.y == 0 and tostring(a):find('x: 1.0'))
         assert(Host['bevy::Spot']().x == 0 and Host.Missing == nil and Host.u8 == nil)
         local fields = {}
         for name, value in pairs(b) do fields[#fields + 1] = name .. value end
         assert(table.concat(fields) == 'x1.0y1.0')
         item = Host.Item { name = 'axe' }",
    );
    let item: Reflected<Item> = game.env.global("item").unwrap();
    assert_eq!(item.0, Item { name: "axe".into(), owner: None, secret: 0 });
    game.refuses("Host.Item()", "name: the field is missing");
}

#[test]
fn copies_keep_what_reflection_ignores() {
    let mut game = Game::new();
    game.env.set_global("item", Reflected(Item { secret: 7, ..Item::default() })).unwrap();
    game.run("h.items = Host.Hero { items = { item } }.items");
    assert_eq!(game.hero().items[0].secret, 7);
}

#[test]
fn a_failed_assignment_names_the_place_and_changes_nothing() {
    let mut game = Game::new();
    game.run("h.path = { { x = 1 } }; first = h.path[1]");
    game.refuses("h.path = { {}, { x = 'a' } }", "Hero.path[2].x: expected f32, got string");
    game.refuses("h.hp = -1", "out of range");
    game.refuses("h.at = h.level", "expected Spot, got Level");
    game.refuses("h.at = { z = 1 }", "unknown Spot field 'z'");
    game.refuses("return h.mana", "unknown Hero field 'mana'");
    game.refuses("h.mana = 1", "unknown Hero field 'mana'");
    game.refuses("h.corners = { {} }", "expected 2 elements");
    game.refuses("h.camps[1] = {}", "key: expected");
    game.refuses("h.at.Copy(42)", "call methods with ':'");
    game.run("first.x = 2");
    assert_eq!(game.hero().path, [spot(2.0)]);
}

#[test]
fn a_view_lasts_only_while_its_place_does() {
    let mut game = Game::new();
    game.run("h.path = { {} }; first = h.path[1]");
    game.hero().path.clear();
    game.refuses("first.x = 1", "released");
    assert_eq!(game.env.exec("return h.hp").unwrap_err().kind(), ErrorKind::Usage);
    game.hero = None;
    game.refuses("return h.hp", "this Hero was released");
    game.run("assert(tostring(h) == 'Hero (released)')");
}

#[test]
fn a_view_keeps_its_owner_alive_and_a_rescued_one_is_released() {
    let mut game = Game::new();
    game.run(
        "local at = Host.Hero { at = { x = 4 } }.at
         setmetatable({ Host.Spot() }, { __gc = function(t) rescued = t[1] end })
         collectgarbage() collectgarbage()
         assert(at.x == 4)",
    );
    game.refuses("return rescued.x", "released");
}

#[test]
fn nesting_is_limited() {
    let mut game = Game::new();
    for script in [
        "local t = {} t.children = { t } h.tree = t",
        "for _ = 1, 1e5 do h.tree = { children = { h.tree } } end",
        "local t = h.tree for _ = 1, 1e5 do t.children = { { children = {} } } t = t.children[1] end",
    ] {
        assert_eq!(game.attempt(script).unwrap_err().kind(), ErrorKind::Limit, "{script}");
    }
}

#[test]
fn the_filter_of_exports_applies() {
    let mut env = Env::builder().exports(|name| name == "Spot").build().unwrap();
    env.add_reflected_types(types(), Default::default()).unwrap();
    env.exec("assert(Host.Spot and Host.Hero == nil and Host['bevy::Hero'] == nil)").unwrap();
}

#[test]
fn a_host_mistake_is_explained() {
    let mut env = Env::new().unwrap();
    let error = env.set_global("a", Reflected(spot(1.0))).unwrap_err();
    assert!(error.to_string().contains("add_reflected_types"), "{error}");
    env.add_reflected_types(Default::default(), Default::default()).unwrap();
    let error = env.eval::<Reflected<Hero>>("return {}").unwrap_err();
    assert!(error.to_string().contains("bevy::Hero is not in the TypeRegistry"), "{error}");
    assert!(env.add_reflected_types(types(), Default::default()).is_err());
    assert!(env.create_reflected_view(Option::<u8>::as_mut).is_err());
}

#[test]
fn a_tuple_may_hold_a_map_whose_keys_have_no_reflected_hash() {
    type Grid = (u8, HashMap<(u8, u8), u8>);
    let (mut env, types) = (Env::new().unwrap(), types());
    types.write().register::<Option<Grid>>();
    env.add_reflected_types(types, Default::default()).unwrap();
    let grid = env.eval::<Reflected<Option<Grid>>>("return { 1, { [{ 2, 3 }] = 4 } }").unwrap();
    assert_eq!(grid.0, Some((1, [((2, 3), 4)].into())));
}
