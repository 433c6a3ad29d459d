//! Lua values that objects hold.

use lua_bridge::{ErrorKind, Key, SlotRef};

use crate::{Bell, Point, Scene, run};

#[test]
fn the_host_and_scripts_see_the_same_slot() {
    let mut scene = Scene::new();
    let home = Bell::home(scene.bell);
    assert_eq!(home.get(&mut scene.env).unwrap(), None);
    home.set(&mut scene.env, Point { x: 1.0, y: 2.0 }).unwrap();
    scene.run("assert(bell.Home.y == 2 and spawn().Home == nil) bell.Home = { x = 5 }");
    assert_eq!(home.get(&mut scene.env).unwrap(), Some(Point { x: 5.0, y: 0.0 }));
    home.clear(&mut scene.env).unwrap();
    scene.run("assert(bell.Home == nil)");
}

#[test]
fn a_slot_takes_only_its_type_or_nil() {
    run("bell.Callback, bell.Anything = note, false
         raises(function() bell.Callback = 5 end, 'Bell.Callback', 'expected function')
         raises(function() bell.Notes = {} end, 'read-only')
         assert(bell.Callback == note and bell.Anything == false)
         bell.Callback = nil
         assert(bell.Callback == nil)");
}

#[test]
fn a_slot_holds_its_value_until_the_object_dies() {
    run("local weak = setmetatable({}, { __mode = 'v' })
         apart(function() weak[1] = {} bell.Anything = weak[1] end)
         collect()
         assert(weak[1])
         destroy(bell)
         collect()
         assert(not weak[1])
         raises(function() return bell.Anything end, 'released')");
}

#[test]
fn a_cycle_through_a_slot_is_collected() {
    run("local weak = setmetatable({}, { __mode = 'k' })
         apart(function()
           local a, b = create(), create()
           weak[a], a.Anything, b.Callback = true, b, function() return a end
         end)
         collect()
         assert(next(weak) == nil)");
}

#[test]
fn a_name_that_is_no_slot_is_an_error() {
    static NAMES: [Key; 3] = [Key::new("Nope"), Key::new("Volume"), Key::new("OnRing")];
    let Scene { mut env, bell, .. } = Scene::new();
    for name in &NAMES {
        let slot = SlotRef::<i32>::new(bell, name);
        assert_eq!(slot.set(&mut env, 1).unwrap_err().kind(), ErrorKind::Unknown);
        assert_eq!(slot.get(&mut env).unwrap_err().kind(), ErrorKind::Unknown);
    }
}
