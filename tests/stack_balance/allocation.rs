//! Fails allocation number N, for every N.

use std::ops::Range;

use lua_bridge::{Env, ErrorKind};

use crate::bench::{Bench, NONE, PLACES, Place, Verdict, check_all};
use crate::heap::Heap;
use crate::operation::Operation;
use crate::operations;
use crate::probes::Tracked;
use crate::scene::{self, Scene};

/// Which requests fail, given the first.
type Shortage = fn(usize) -> Range<usize>;

/// Lua collects in an emergency, and its second try succeeds.
const ONCE: Shortage = |first| first..first + 1;
/// The second try fails too, but the error's handling has memory.
const TWICE: Shortage = |first| first..first + 2;
const FOR_GOOD: Shortage = |first| first..usize::MAX;

/// Tries each shortage until `attempt`, which returns its count of requests, never meets one.
fn sweep(shortage: Shortage, mut attempt: impl FnMut(Range<usize>) -> Verdict<usize>) -> Verdict {
    for first in 0.. {
        let refused = shortage(first);
        if attempt(refused.clone()).map_err(|fault| format!("refusing {refused:?}: {fault}"))?
            <= first
        {
            break;
        }
    }
    Ok(())
}

fn sweep_in_one_env(op: &Operation, shortage: Shortage, place: Place) -> Verdict {
    let mut bench = Bench::new(op.sandboxed);
    bench.run(op, place, NONE)?;
    let census = bench.census();
    sweep(shortage, |refused| {
        let requests = bench.run(op, place, refused)?;
        bench.holds(&census).map(|()| requests)
    })?;
    bench.close()
}

#[test]
fn operations_survive_an_emergency_collection_at_each_allocation() {
    check_all(operations::all(), |op| sweep_in_one_env(op, ONCE, Place::Callback));
}

#[test]
fn operations_survive_the_failure_of_each_allocation() {
    check_all(operations::all(), |op| sweep_in_one_env(op, TWICE, Place::Coroutine));
}

#[test]
fn operations_survive_memory_running_out_at_each_allocation() {
    check_all(operations::all(), |op| sweep_in_one_env(op, FOR_GOOD, Place::TopLevel));
}

/// A first use builds metatables and caches, and must not leave one half-built.
#[test]
fn a_first_use_that_runs_out_of_memory_can_be_repeated() {
    check_all(operations::all(), |op| {
        let mut bench = Bench::new(op.sandboxed);
        let first_use = bench.run(op, Place::TopLevel, NONE)?;
        let census = bench.census();
        let later_use = bench.run(op, Place::TopLevel, NONE)?;
        bench.close()?;
        if first_use <= later_use {
            return Ok(());
        }
        sweep(FOR_GOOD, |refused| {
            let (mut bench, place) =
                (Bench::new(op.sandboxed), PLACES[refused.start % PLACES.len()]);
            let requests = bench.run(op, place, refused)?;
            bench.run(op, place, NONE)?;
            bench.holds(&census)?;
            bench.close().map(|()| requests)
        })
    });
}

#[test]
fn opening_fails_cleanly_at_each_allocation() {
    let (plain, sandbox) =
        (Env::builder as fn() -> _, || Env::builder().sandbox().exports(|_| true));
    for (shortage, start) in [(ONCE, plain), (TWICE, plain), (FOR_GOOD, plain), (FOR_GOOD, sandbox)]
    {
        let mut failures = 0;
        let verdict = sweep(shortage, |refused| {
            let (heap, capture) = (Heap::default(), Tracked::new());
            let builder = start().allocator(heap.clone()).on_print(move |_| _ = &capture);
            let (opened, requests) =
                heap.refusing(refused, || builder.on_error(|_| ()).hot_reload().build());
            match opened {
                Ok(mut env) => assert_eq!(env.eval::<i32>("return Host.Point(3).x").unwrap(), 3),
                Err(error) if error.kind() == ErrorKind::Memory => failures += 1,
                Err(error) => return Err(format!("{:?}: {error}", error.kind())),
            }
            assert_eq!((heap.bytes(), Tracked::live()), (0, 0));
            Ok(requests)
        });
        assert_eq!(verdict, Ok(()));
        assert!(failures > 0);
    }
}

#[test]
fn closing_frees_everything_whichever_allocation_fails() {
    for shortage in [ONCE, TWICE, FOR_GOOD] {
        let mut attempts = 0;
        let verdict = sweep(shortage, |refused| {
            let heap = Heap::default();
            let mut env = Env::builder().allocator(heap.clone()).on_error(|_| ()).build().unwrap();
            scene::install(&mut env).unwrap();
            let scene = Scene::new(&mut env).unwrap();
            let source = "local hero = ...
                Kept = { Host.Guard, Host.Actor(), Host.Point(1), hero.path[1], Bridge.Ref(hero) }
                Bridge.Bind(Kept[2], 'Hero', 'cling')
                hero.on_hit:Add(Kept[2], 'hit')
                Bridge.Task(hero, function() local _ <close> = Hostile; Wait() end)
                Last = setmetatable({}, { __gc = function() Late = { Host.Point(1), Host.Actor() } end })";
            env.load(source).unwrap().run(&mut env, scene.hero).unwrap();
            let ((), requests) = heap.refusing(refused, || drop(env));
            attempts += 1;
            match (heap.bytes(), Tracked::live()) {
                (0, 0) => Ok(requests),
                left => Err(format!("bytes and payloads left: {left:?}")),
            }
        });
        assert_eq!(verdict, Ok(()));
        assert!(attempts > 1);
    }
}
