//! Large numbers, finalizers and failing allocations.

use lua_bridge::{Env, ErrorKind, Function};

use crate::heap::{Heap, PerThread};
use crate::{Bell, Scene, run};

#[global_allocator]
static RUST_HEAP: Heap<PerThread> = Heap::RUST;

fn counted_scene() -> (Scene, Heap) {
    let heap = Heap::default();
    (Scene::with(Env::builder().allocator(heap.clone())), heap)
}

#[test]
fn a_broadcast_allocates_nothing() {
    let (mut scene, heap) = counted_scene();
    scene.run(
        "total = 0
         local function count() total = total + 1 end
         owners = { { Count = count }, spawn(), create() }
         for _, owner in ipairs(owners) do bell.OnRing:Add(owner, count) end
         bell.OnRing:Add(count)
         bell.OnRing:Add(owners[1], 'Count')
         collectgarbage 'stop'",
    );
    let on_ring = Bell::on_ring(scene.bell);
    on_ring.broadcast(&mut scene.env, (1,)).unwrap();
    let before = (RUST_HEAP.requests(), heap.requests());
    on_ring.broadcast(&mut scene.env, (1,)).unwrap();
    assert_eq!((RUST_HEAP.requests(), heap.requests()), before);
    scene.run("assert(total == 10)");
}

#[test]
fn a_failed_allocation_adds_a_listener_wholly_or_not_at_all() {
    for owner in ["", "{},", "spawn(),", "create(),"] {
        for allowed in 0.. {
            let (mut scene, heap) = counted_scene();
            scene.run(&format!("args = {{ {owner} noter 'heard' }} source = create()"));
            let add = "return function() source.OnRing:Add(table.unpack(args)) end";
            let add: Function = scene.env.eval(add).unwrap();
            let (outcome, _) = heap.refusing(allowed..usize::MAX, || add.run(&mut scene.env, ()));
            scene.run(&format!("assert(listeners() == {})", u8::from(outcome.is_ok())));
            add.run(&mut scene.env, ()).unwrap();
            scene.run("source.OnRing:Broadcast(1) logged 'heard'");
            let Err(error) = outcome else {
                assert!(allowed > 0, "no allocation failed");
                break;
            };
            assert_eq!(error.kind(), ErrorKind::Memory);
        }
    }
}

#[test]
fn listeners_count_against_the_memory_limit_until_they_are_removed() {
    let mut scene = Scene::new();
    scene.run(
        "owners, functions = {}, {}
         for i = 1, 100 do owners[i], functions[i] = spawn(), noter(i) end
         collect()",
    );
    let limit = scene.env.used_memory() + 500_000;
    scene.env.set_memory_limit(Some(limit));
    let error = scene.env.exec(
        "for _, owner in ipairs(owners) do
           for _, f in ipairs(functions) do bell.OnRing:Add(owner, f) end
         end",
    );
    assert_eq!(error.unwrap_err().kind(), ErrorKind::Memory);
    Bell::on_ring(scene.bell).clear(&mut scene.env).unwrap();
    scene.run("for _, f in ipairs(functions) do bell.OnRing:Add(owners[1], f) end");
}

#[test]
fn finalizers_may_change_a_list_at_any_allocation() {
    run("collectgarbage('incremental', 1, 1000, 1)
         math.randomseed(1)
         local d, owners, calls = bell.OnRing, { {}, {}, create(), spawn() }, {}
         local function count(self) calls[self] = (calls[self] or 0) + 1 end
         local function meddle()
           local owner, dice = owners[math.random(#owners)], math.random(8)
           if dice == 1 then d:Clear() elseif dice < 5 then d:Remove(owner, count) else d:Add(owner, count) end
         end
         local finalized = 0
         local meddler = { __gc = function() finalized = finalized + 1 meddle() end }
         for _ = 1, 1000 do
           setmetatable({}, meddler)
           meddle()
           d:Broadcast(1)
           assert(#d <= #owners)
         end
         assert(finalized > 100)
         collect()
         for _, owner in ipairs(owners) do d:Add(owner, count) end
         calls = {}
         d:Broadcast(1)
         for _, owner in ipairs(owners) do assert(calls[owner] == 1) end");
}

#[test]
fn random_changes_match_a_plain_list() {
    run("math.randomseed(2)
         local d, model, functions = bell.OnRing, {}, {}
         for i = 1, 40 do functions[i] = noter(i) end
         for step = 1, 3000 do
           local i, found = math.random(#functions)
           for position, it in ipairs(model) do if it == i then found = position end end
           if math.random(4) <= (step // 300 % 2 == 0 and 3 or 1) then
             d:Add(functions[i])
             if not found then model[#model + 1] = i end
           else
             d:Remove(functions[i])
             if found then table.remove(model, found) end
           end
           d:Broadcast(1)
           logged(table.concat(model, ' '))
         end");
}

#[test]
fn a_hundred_thousand_listeners_come_and_go() {
    run("local d, owners, calls = bell.OnRing, {}, 0
         local function count() calls = calls + 1 end
         for i = 1, 100000 do owners[i] = {} d:Add(owners[i], count) end
         d:Broadcast(1)
         assert(calls == 100000 and #d == 100000)
         for _, owner in ipairs(owners) do d:Remove(owner, count) end
         assert(not d:IsBound())");
}
