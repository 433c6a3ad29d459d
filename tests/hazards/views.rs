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

#[derive(Class, Default)]
struct Grudges {
    enemies: HashSet<Obj<Actor>>,
    last_seen: HashMap<Obj<Actor>, Point>,
}

#[test]
fn a_walk_goes_on_past_keys_whose_objects_have_died() -> Result<()> {
    let mut env = open()?;
    let [dead, alive] = [env.spawn(Actor::new(1))?, env.spawn(Actor::new(2))?];
    let last_seen = [(dead, Point { x: 1 }), (alive, Point { x: 10 })].into();
    env.set_global("g", Grudges { enemies: [dead, alive].into(), last_seen })?;
    env.destroy(dead)?;
    let totals: (i64, i64, i64) = env.eval(
        "local all, valid, sum = 0, 0, 0
        for enemy in pairs(g.enemies) do
            all, valid = all + 1, valid + (enemy:IsValid() and 1 or 0)
        end
        for _, at in pairs(g.last_seen) do sum = sum + at.x end
        return all, valid, sum",
    )?;
    assert_eq!(totals, (2, 1, 11));
    Ok(())
}

#[test]
fn the_iterator_of_a_map_keeps_to_that_map_and_can_be_released() -> Result<()> {
    let (mut env, errors) = open_with(Env::builder())?;
    env.set_global("s", Store::default())?;
    env.exec(
        "s.scores, s.places = { a = 1 }, { {} }
        local step = pairs(s.scores)
        local key, value = step(s.places, 1)
        assert(key == 'a' and value == 1 and step() == nil and step() == nil)
        do
            local doomed = pairs(s.scores)
            on_collect(function() rescued = doomed end)
        end
        collectgarbage() collectgarbage()
        fails('released', rescued)",
    )?;
    assert_eq!(errors.take(), [""; 0]);
    Ok(())
}

#[test]
fn what_a_reference_takes_does_not_depend_on_what_was_used_before() -> Result<()> {
    let mut env = open()?;
    env.set_global("s", Store::default())?;
    env.register("grow", |numbers: &mut Vec<i64>| numbers.push(7))?;
    env.register("bump", |number: &mut i64| *number += 1)?;
    fails(env.exec("bump(1)"), Unknown, "bump: argument #1: cannot borrow i64");
    for _ in 0..2 {
        fails(env.exec("grow({})"), Unknown, "take it by value");
        env.exec("grow(s.numbers)")?;
    }
    assert_eq!(env.eval::<Vec<i64>>("return s.numbers")?, [7, 7]);
    Ok(())
}
