//! Views of the host's containers act as plain tables do.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use lua_bridge::{ErrorKind::*, *};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::support::*;

#[derive(Class, Default)]
struct Store {
    numbers: Vec<i64>,
    queue: VecDeque<i64>,
    points: Vec<Point>,
    scores: HashMap<String, i64>,
    places: BTreeMap<i64, Point>,
    tags: HashSet<String>,
    #[lua(read_only)]
    frozen: Vec<Point>,
}

/// Applies each step to a view of `field` and to a table, and compares them after each.
fn compare(field: &str, steps: Vec<[i64; 4]>) -> Result<()> {
    let mut env = open()?;
    let run: Function = env.eval(Chunk::new(include_str!("views.lua")).name("views.lua"))?;
    run.run(&mut env, (Store::default(), field, steps))
}

proptest! {
    #![proptest_config(Config {
        cases: 240,
        rng_seed: RngSeed::Fixed(0x1688),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn views_match_tables_under_random_operations(
        field in prop::sample::select(&["numbers", "queue", "points", "scores", "places", "tags"][..]),
        steps in prop::collection::vec(prop::array::uniform4(0..840_i64), 1..50),
    ) {
        prop_assert_eq!(compare(field, steps).map_err(|error| error.to_string()), Ok(()));
    }
}

#[test]
fn a_view_follows_the_host_until_its_element_is_gone() -> Result<()> {
    let mut env = open()?;
    let actor = spawn_as(&mut env, "a", Spawn::new())?;
    env.exec("a.path = { { x = 1 }, { x = 2 } } first, second = a.path[1], a.path[2]")?;
    env.get_mut(actor)?.path = vec![Point { x: 5 }; 10_000];
    env.exec("assert(second.x == 5) second.x = 6")?;
    assert_eq!(env.get(actor)?.path[1].x, 6);
    env.get_mut(actor)?.path.truncate(1);
    env.exec("assert(first.x == 5)")?;
    fails(env.exec("second.x = 1"), Released, "");
    Ok(())
}

#[test]
fn a_view_keeps_a_lua_owned_object_alive() -> Result<()> {
    open()?.exec(
        "local at = Host.Actor().at collectgarbage() collectgarbage() at.x = 3 assert(at.x == 3)",
    )
}

#[test]
fn a_failed_assignment_changes_nothing() -> Result<()> {
    open()?.exec(
        "local a = Host.Actor()
        a.path = { { x = 1 } }
        local first = a.path[1]
        fails('[2]', function() a.path = { { x = 2 }, { x = 'x' } } end)
        first.x = 3
        assert(#a.path == 1 and a.path[1].x == 3)",
    )
}

#[test]
fn read_only_reaches_all_the_way_down() -> Result<()> {
    let mut env = open()?;
    env.set_global("s", Store { frozen: vec![Point { x: 1 }], ..Store::default() })?;
    env.register("clear", |point: &mut Point| point.x = 0)?;
    for source in [
        "s.frozen = {}",
        "s.frozen[2] = {}",
        "s.frozen[1] = nil",
        "s.frozen[1].x = 2",
        "clear(s.frozen[1])",
    ] {
        fails(env.exec(source), Usage, "read-only");
    }
    env.exec("assert(#s.frozen == 1 and s.frozen[1].x == 1)")
}
