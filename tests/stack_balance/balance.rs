//! Each operation alone, in random mixtures, and some that leak on purpose.

use std::collections::HashSet;

use lua_bridge::sys;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use crate::bench::{Bench, NONE, PLACES, Place, Verdict, check_all};
use crate::operation::Expected::Gives;
use crate::operation::{Operation, host};
use crate::operations;
use crate::probes::Tracked;

/// The first run fills the caches of types and members; later ones may keep nothing.
fn check(op: &Operation, place: Place) -> Verdict {
    let mut bench = Bench::new(op.sandboxed);
    bench.run(op, place, NONE)?;
    let census = bench.census();
    for _ in 0..2 {
        bench.run(op, place, NONE)?;
        bench.holds(&census)?;
    }
    bench.close()
}

#[test]
fn every_operation_is_balanced_at_the_top_level() {
    check_all(operations::all(), |op| check(op, Place::TopLevel));
}

#[test]
fn every_operation_is_balanced_in_a_callback() {
    check_all(operations::all(), |op| check(op, Place::Callback));
}

#[test]
fn every_operation_is_balanced_in_a_coroutine() {
    check_all(operations::all(), |op| check(op, Place::Coroutine));
}

#[test]
fn operations_have_distinct_names() {
    let mut names = HashSet::new();
    for op in operations::all() {
        assert!(names.insert((op.name, op.sandboxed)), "two operations are called {op:?}");
    }
}

fn check_mixture(steps: &[(Operation, Place)]) -> Verdict {
    let mut bench = Bench::new(false);
    let run = |bench: &mut Bench, (op, place): &(Operation, Place)| {
        bench.run(op, *place, NONE).map(drop).map_err(|fault| format!("{op:?}: {fault}"))
    };
    steps.iter().try_for_each(|step| run(&mut bench, step))?;
    let census = bench.census();
    steps.iter().rev().try_for_each(|step| run(&mut bench, step))?;
    bench.holds(&census)?;
    bench.close()
}

proptest! {
    #![proptest_config(Config {
        cases: 48,
        rng_seed: RngSeed::Fixed(0x1688),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn mixtures_of_operations_are_balanced(
        steps in prop::collection::vec((select(operations::unconfined()), select(&PLACES[..])), 1..80),
    ) {
        prop_assert_eq!(check_mixture(&steps), Ok(()));
    }
}

#[test]
fn the_check_catches_each_kind_of_fault() {
    // The name of each is the fault that it must cause.
    let faulty = host! { |lua, scene|
        "the stack went": lua.push_to_stack(1) => Gives("()");
        "the stack went": {
            // SAFETY: the sentinels are there to pop.
            unsafe { sys::lua_pop(lua.as_raw(), 1) };
            Ok(())
        } => Gives("()");
        "the stack went": {
            // SAFETY: the sentinels are there to swap.
            unsafe { sys::lua_insert(lua.as_raw(), -2) };
            Ok(())
        } => Gives("()");
        "leak": lua.create_table().map(std::mem::forget) => Gives("()");
        "leak": {
            // SAFETY: the frame holds the value, and the slot is one that nobody has.
            unsafe { lua.with_raw::<()>("kept", |state| _ = sys::luaL_ref(state, sys::LUA_REGISTRYINDEX)) }
        } => Gives("()");
        "leak": lua.convert::<Tracked>(true).map(std::mem::forget) => Gives("()");
        "expected": lua.eval::<i32>("return 1") => Gives("2");
    };
    for op in &faulty {
        for place in PLACES {
            let fault = check(op, place).unwrap_err();
            assert!(fault.starts_with(op.name), "{op:?} at {place:?}: {fault}");
        }
    }
}
