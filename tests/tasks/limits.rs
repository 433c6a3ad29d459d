//! Tasks in great numbers, at great depth, and short of memory or time.

use std::time::Duration;

use lua_bridge::Env;

use crate::heap::Heap;
use crate::support::Host;

#[test]
fn fifty_thousand_tasks_wait_and_end() {
    let mut host = Host::new();
    host.run(
        "local owner, woken = {}, 0
         for _ = 1, 50000 do Bridge.Task(owner, function() woken = Wait() + woken end) end
         for _ = 1, 25000 do Complete(1) end
         assert(woken == 25000 and Bridge.Stats().tasks == 25000)",
    );
    host.run("collect()");
    assert_eq!((host.task_count(), host.log.take().len()), (0, 25_000));
}

#[test]
fn endless_nesting_of_tasks_is_an_overflow() {
    let mut host = Host::new();
    host.run("local function again() Bridge.Task(again) end again()");
    let lines = host.log.take();
    assert!(!lines.is_empty() && lines.iter().all(|line| line.contains("overflow")), "{lines:?}");
    assert_eq!(host.task_count(), 0);
}

#[test]
fn a_chain_of_completions_too_deep_for_lua_loses_no_task() {
    for padding in 0..4 {
        let mut host = Host::new();
        host.run(&format!(
            "local function nested(n) if n == 0 then Complete(1) else pcall(nested, n - 1) end end
             for _ = 1, 500 do Bridge.Task(function() Wait() Complete(1) end) end
             nested({padding})"
        ));
        assert!(host.log.take().iter().any(|line| line.contains("overflow")));
        assert_eq!(host.task_count(), host.waits.borrow().len());
    }
}

#[test]
fn a_resumed_task_is_held_to_the_time_limit() {
    let mut host = Host::with(Env::builder().time_limit(Duration::from_millis(200)));
    host.run("Bridge.Task(function() Wait() while true do end end) Bridge.Task(sleeper, 'a')");
    host.complete(1);
    let lines = host.log.take();
    assert!(lines.len() == 1 && lines[0].contains("time"), "{lines:?}");
    host.complete(2);
    host.expect(&["a got 2", "a closed"]);
    assert_eq!(host.task_count(), 0);
}

#[test]
fn running_out_of_memory_at_any_point_loses_no_task() {
    for granted in 0.. {
        let heap = Heap::default();
        let mut host = Host::with(Env::builder().allocator(heap.clone()));
        host.run(
            "function scenario()
               owner = {}
               Bridge.Task(sleeper, 'a') Bridge.Task(owner, sleeper, 'b') coroutine.wrap(sleeper)('c')
               Bridge.Task(sleeper, 'd'):Cancel() Bridge.Task(owner, sleeper, 'e')
               Complete(1) Complete(2) Complete(3)
             end",
        );
        let (outcome, requests) =
            heap.refusing(granted..usize::MAX, || host.call::<()>("scenario", ()));
        while !host.waits.borrow().is_empty() {
            host.complete(0);
        }
        host.run("owner = nil collect()");
        assert_eq!(host.task_count(), 0, "with {granted} allocations");
        if requests < granted {
            outcome.unwrap();
            assert!(granted > 20);
            break;
        }
    }
}
