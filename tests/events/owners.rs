//! Who keeps whom alive.

use lua_bridge::Spawn;

use crate::{Bell, Scene, run};

#[test]
fn the_owner_is_the_first_argument_and_part_of_the_identity() {
    run("local owners = { {}, spawn(), create() }
         local function hear(self, times)
           for i, owner in ipairs(owners) do if self == owner then note(i .. ':' .. times) end end
         end
         for _ = 1, 2 do for _, owner in ipairs(owners) do bell.OnRing:Add(owner, hear) end end
         bell.OnRing:Remove(hear)
         bell.OnRing:Broadcast(5)
         logged '1:5 2:5 3:5'
         for i, owner in ipairs(owners) do
           bell.OnRing:Remove(owner, hear)
           assert(#bell.OnRing == 3 - i)
         end");
}

#[test]
fn a_method_is_looked_up_at_each_call() {
    let errors = Scene::new().errors_of(
        "local name = ('long'):rep(20)
         local class = { [name] = noter 'old' }
         local panel = setmetatable({}, { __index = class })
         bell.OnRing:Add(panel, name)
         bell.OnRing:Add(panel, ('long'):rep(20))
         bell.OnRing:Broadcast(1)
         class[name] = noter 'new'
         bell.OnRing:Broadcast(1)
         class[name] = nil
         bell.OnRing:Broadcast(1)
         logged 'old new'
         bell.OnRing:Remove(panel, ('long'):rep(20))
         assert(#bell.OnRing == 0)",
    );
    assert!(matches!(&errors[..], [only] if only.contains("unknown method 'long")), "{errors:?}");
}

#[test]
fn a_bound_owner_arrives_as_its_instance() {
    run("package.preload.Ringer = function()
           return { Hear = function(self, times) note(self.name .. times) end }
         end
         for _, object in ipairs { spawn(), create() } do
           local instance = Bridge.Bind(object, 'Ringer')
           instance.name = 'r'
           instance.OnRing:Add(instance, 'Hear')
           instance.OnRing:Add(object, 'Hear')
           collect()
           object.OnRing:Broadcast(1)
           logged 'r1'
         end");
}

#[test]
fn an_owner_that_its_listener_captures_is_collected() {
    run("local weak = setmetatable({}, { __mode = 'v' })
         apart(function()
           for i, owner in ipairs { {}, create() } do
             weak[i] = owner
             bell.OnRing:Add(owner, function() note(owner) end)
             bell.MayRing:Bind(owner, function() return owner ~= nil end)
           end
         end)
         collect()
         assert(next(weak) == nil)
         bell.OnRing:Broadcast(1)
         logged ''
         assert(select('#', bell.MayRing:Execute(1)) == 0)
         assert(#bell.OnRing == 0 and listeners() == 0)");
}

#[test]
fn no_way_of_asking_counts_a_collected_owner() {
    for question in ["not bell.OnRing:IsBound()", "#bell.OnRing == 0", "listeners() == 0"] {
        run(&format!(
            "apart(function() bell.OnRing:Add({{}}, note) end) collect() assert({question})"
        ));
    }
}

#[test]
fn a_host_owner_outlives_its_userdata_and_takes_its_listeners_with_it() {
    let mut scene = Scene::new();
    let owner = scene.env.spawn(Bell { volume: 3, ..Bell::default() }).unwrap();
    scene.run(
        "weak = setmetatable({}, { __mode = 'v' })
         function Attach(owner)
           local captured = {}
           weak.captured, weak.userdata = captured, owner
           bell.OnRing:Add(owner, function(self) note(captured and self.Volume) end)
         end",
    );
    scene.env.run("Attach", owner).unwrap();
    scene.run("collect() assert(not weak.userdata) bell.OnRing:Broadcast(1) logged '3'");
    scene.env.destroy(owner).unwrap();
    scene.run("collect() assert(not weak.captured) assert(#bell.OnRing == 0)");
}

#[test]
fn a_shared_owner_is_not_held_by_its_listener() {
    let mut scene = Scene::new();
    let owner = scene.env.spawn_with(Bell::default(), Spawn::new().shared()).unwrap();
    scene.run(
        "weak = setmetatable({}, { __mode = 'v' })
         function Attach(owner) weak[1] = owner bell.OnRing:Add(owner, noter 'heard') end",
    );
    scene.env.run("Attach", owner).unwrap();
    scene.run("collect() assert(not weak[1]) bell.OnRing:Broadcast(1) logged 'heard'");
}

#[test]
fn an_owner_destroyed_during_a_broadcast_is_skipped() {
    run("for _, owner in ipairs { spawn(), create() } do
           bell.OnRing:Add(function() destroy(owner) end)
           bell.OnRing:Add(owner, noter 'dead')
           bell.OnRing:Add(note)
           bell.OnRing:Broadcast(1)
           logged '1'
           bell.OnRing:Remove(owner, note)
           raises(function() bell.OnRing:Add(owner, note) end, 'argument #1', 'released')
           bell.OnRing:Clear()
         end");
}

#[test]
fn cycles_through_a_lua_owned_objects_listeners_are_collected() {
    run("local weak = setmetatable({}, { __mode = 'k' })
         apart(function()
           for _ = 1, 100 do
             local it = create()
             weak[it] = true
             kept = it.OnRing:Add(function() return it end)
             it.OnRing:Add(it, function() return it end)
             it.OnRing:Add(bell, function() return it end)
             it.MayRing:Bind(_G, function() return it end)
           end
         end)
         collect()
         assert(next(weak) == nil and listeners() == 0)");
}

#[test]
fn a_delegate_keeps_its_lua_owned_object_alive() {
    run("local d
         apart(function() d = create().OnRing end)
         d:Add(note)
         collect()
         d:Broadcast(1)
         logged '1'");
}

#[test]
fn a_lua_owned_object_can_broadcast_while_it_is_collected() {
    run("package.preload.Parting = function()
           return { Deinitialize = function(self) self.OnRing:Broadcast(9) end }
         end
         apart(function()
           local it = Bridge.Bind(create(), 'Parting')
           it.OnRing:Add(note)
           it.OnRing:Add(it, noter 'itself')
         end)
         collect()
         logged '9 itself'");
}

#[test]
fn a_new_owner_at_a_dead_ones_address_is_a_new_listener() {
    run("for _ = 1, 200 do
           apart(function() kept = {} bell.OnRing:Add(kept, note) end)
           assert(bell.OnRing:IsBound())
           kept = nil
           collectgarbage()
         end
         assert(#bell.OnRing == 0)");
}

#[test]
fn forgotten_listeners_do_not_pile_up_without_a_broadcast() {
    let mut scene = Scene::new();
    let mut used_after = |rounds: usize| {
        for _ in 0..rounds {
            scene.run("for _ = 1, 100 do bell.OnRing:Add({}, note) end collect()");
        }
        scene.env.used_memory()
    };
    let (early, late) = (used_after(5), used_after(100));
    assert!(late < early + 200_000, "{early} grew to {late}");
}
