//! What a script can do with a delegate.

use crate::{Scene, run};

#[test]
fn listeners_run_once_each_in_the_order_added() {
    run("local a, b = noter 'a', noter 'b'
         assert(not bell.OnRing:IsBound() and #bell.OnRing == 0)
         for _, f in ipairs { b, note, a, b } do bell.OnRing:Add(f) end
         bell.OnRing:Broadcast(7, 'extra')
         logged 'b 7 a'
         assert(bell.OnRing:IsBound() and #bell.OnRing == 3 and #bell.OnMove == 0)
         bell.OnRing:Remove(b)
         bell.OnRing:Remove(b)
         bell.OnRing:Add(b)
         bell.OnRing:Broadcast(8)
         logged '8 a b'
         bell.OnRing:Clear()
         bell.OnRing:Broadcast(9)
         logged ''");
}

#[test]
fn a_broadcast_skips_the_removed_and_leaves_the_added_for_later() {
    run("local late, removed, moved = noter 'late', noter 'removed', noter 'moved'
         local d = bell.OnRing
         d:Add(function(n)
           if n == 1 then d:Add(late) d:Remove(removed) d:Remove(moved) d:Add(moved) end
         end)
         d:Add(removed) d:Add(moved) d:Add(noter 'last')
         d:Broadcast(1)
         logged 'last'
         d:Broadcast(2)
         logged 'last late moved'");
}

#[test]
fn a_broadcast_keeps_its_place_while_most_listeners_leave() {
    run("local subscriptions = {}
         for i = 1, 100 do
           subscriptions[i] = bell.OnRing:Add(function()
             if i == 50 then for j = 1, 97 do subscriptions[j]:Cancel() end end
             if i >= 50 then note(i) end
           end)
         end
         bell.OnRing:Broadcast(1)
         logged '50 98 99 100'");
}

#[test]
fn clearing_ends_a_broadcast_even_if_the_list_fills_again() {
    run("bell.OnRing:Add(function()
           bell.OnRing:Clear()
           for i = 1, 3 do bell.OnRing:Add(noter(i)) end
         end)
         bell.OnRing:Add(noter 'cleared')
         bell.OnRing:Broadcast(1)
         logged ''
         bell.OnRing:Broadcast(1)
         logged '1 2 3'");
}

#[test]
fn broadcasts_nest() {
    run("bell.OnRing:Add(function(n) if n > 1 then bell.OnRing:Broadcast(n - 1) end end)
         bell.OnRing:Add(note)
         bell.OnRing:Broadcast(3)
         logged '1 2 3'");
}

#[test]
fn endless_broadcasting_reports_an_overflow() {
    let errors = Scene::new().errors_of(
        "bell.OnRing:Add(function() bell.OnRing:Broadcast(1) end) bell.OnRing:Broadcast(1)",
    );
    assert!(matches!(&errors[..], [only] if only.contains("overflow")), "{errors:?}");
}

#[test]
fn a_failing_listener_is_reported_and_the_rest_run() {
    let errors = Scene::new().errors_of(
        "bell.OnRing:Add(function() error('boom', 0) end)
         bell.OnRing:Add(coroutine.yield)
         bell.OnRing:Add(note)
         apart(function() bell.OnRing:Broadcast(1) end)
         logged '1'",
    );
    assert!(matches!(&errors[..], [a, b] if a == "boom" && b.contains("yield")), "{errors:?}");
}

#[test]
fn destroying_the_object_ends_its_broadcast_quietly() {
    run("for _, source in ipairs { spawn(), create() } do
           source.OnRing:Add(note)
           source.OnRing:Add(function() destroy(source) end)
           source.OnRing:Add(noter 'too late')
           source.OnRing:Broadcast(1)
           logged '1'
         end
         assert(listeners() == 0)");
}

#[test]
fn each_listener_gets_its_own_struct() {
    run("for _ = 1, 2 do bell.OnMove:Add(function(to) note(to.x) to.x = 99 end) end
         bell.OnMove:Broadcast { x = 1 }
         logged '1.0 1.0'");
}

#[test]
fn a_subscription_ends_only_its_own_listener() {
    run("local first = bell.OnRing:Add(note)
         first:Cancel()
         bell.OnRing:Add(note)
         first:Cancel()
         do local _ <close> = bell.OnRing:Add(noter 'scoped') bell.OnRing:Broadcast(1) end
         collect()
         bell.OnRing:Broadcast(2)
         logged '1 scoped 2'
         bell.OnRing:Add(note):Cancel()
         assert(#bell.OnRing == 0)");
}

#[test]
fn a_single_delegate_has_one_listener_and_returns_its_result() {
    run("local d, rules = bell.MayRing, { limit = 5 }
         function rules:Allow(times) return times < self.limit end
         assert(select('#', d:Execute(1)) == 0 and not d:IsBound())
         local replaced = d:Bind(function() return false end)
         d:Bind(rules, 'Allow')
         d:Bind(rules, 'Allow')
         replaced:Cancel()
         assert(d:Execute(4) == true and d:Execute(5) == false and d:IsBound() and #d == 1)
         d:Unbind()
         assert(select('#', d:Execute(1)) == 0)
         bell.OnCrack:Bind(function() note 'crack' return 'ignored' end)
         assert(select('#', bell.OnCrack:Execute()) == 0)
         logged 'crack'");
}

#[test]
fn a_single_delegates_errors_go_to_its_caller() {
    run("local d, thrown = bell.MayRing, {}
         d:Bind(function() error(thrown) end)
         assert(select(2, pcall(d.Execute, d, 1)) == thrown)
         d:Bind(function() end)
         raises(function() d:Execute(1) end, 'Bell.MayRing', 'no value')
         d:Bind(function() return 'yes' end)
         raises(function() d:Execute(1) end, 'Bell.MayRing', 'result #1', 'got string')");
}

#[test]
fn mistakes_name_the_delegate_and_the_argument() {
    run("local d = bell.OnRing
         raises(function() d:Broadcast 'x' end, 'Bell.OnRing.Broadcast: argument #1 (times): expected i32')
         raises(function() d:Broadcast() end, 'argument #1 (times)', 'no value')
         raises(function() bell.MayRing:Execute(0.5) end, 'Bell.MayRing.Execute', 'fraction')
         raises(function() d:Add() end, 'Bell.OnRing.Add: argument #1', 'expected')
         raises(function() d:Add(5, note) end, 'argument #1', 'got number')
         raises(function() d:Add(nil, note) end, 'argument #1', 'got nil')
         raises(function() d:Add(create()) end, 'argument #2', 'expected')
         raises(function() d:Remove({}, 5) end, 'Remove: argument #2', 'got number')
         raises(function() d:Add({}, 'Nope') end, 'argument #2', \"unknown method 'Nope'\")
         raises(function() d.Add(note) end, 'self', \"':'\")
         raises(function() d.Add(bell.MayRing, note) end, 'self', 'got single delegate')
         raises(function() bell.OnRing = note end, 'read-only')
         assert(#d == 0)
         raises(function() d:Add(note).Cancel() end, 'self', 'subscription')");
}

#[test]
fn a_dead_objects_delegates_raise_released() {
    run("local many, one = bell.OnRing, bell.MayRing
         local subscription = many:Add(note)
         destroy(bell)
         for _, name in ipairs { 'Add', 'Remove', 'Broadcast', 'Clear', 'IsBound' } do
           raises(function() many[name](many, note) end, 'Bell', 'released')
         end
         for _, name in ipairs { 'Bind', 'Unbind', 'Execute', 'IsBound' } do
           raises(function() one[name](one, note) end, 'Bell', 'released')
         end
         raises(function() return #many end, 'released')
         raises(function() return bell.OnRing end, 'released')
         local heir = spawn()
         heir.OnRing:Add(note)
         subscription:Cancel()
         assert(#heir.OnRing == 1)");
}

#[test]
fn delegates_are_equal_if_object_and_name_are() {
    run("assert(bell.OnRing == bell.OnRing)
         assert(bell.OnRing ~= bell.OnMove and bell.OnRing ~= spawn().OnRing and bell.OnRing ~= bell)");
}
