//! Who keeps whom alive, casts, borrows, and hosts with their own storage.

use std::collections::HashMap;

use lua_bridge::{ErrorKind::*, *};

use crate::probes::{Tracked, boom};
use crate::support::*;

const COLLECT: &str = "collectgarbage() collectgarbage()";

#[test]
fn casts_are_checked() -> Result<()> {
    let mut env = open()?;
    let (guard, actor) = (env.spawn(Guard::default())?, env.spawn(Actor::new(1))?);
    assert_eq!(env.downcast::<Guard>(guard.upcast::<Actor>())?, Some(guard));
    assert_eq!(env.downcast::<Actor>(guard.erase())?, Some(guard.upcast()));
    assert_eq!(env.downcast::<Guard>(actor)?, None);
    assert_eq!(env.class_of(guard.upcast::<Actor>())?, env.type_of::<Guard>()?);
    fails(env.convert::<Obj<Guard>>(actor), Conversion, "expected Guard, got Actor");
    let bits = guard.erase().to_bits();
    assert!(env.is_alive(Obj::from_bits(bits)));
    for index in 0..3 {
        let mut forged = bits;
        forged[index] ^= 1 << 20;
        assert!(!env.is_alive(Obj::from_bits(forged)));
    }
    Ok(())
}

#[test]
fn a_host_object_lives_until_the_host_ends_it() -> Result<()> {
    let mut env = open()?;
    let actor = spawn_as(&mut env, "a", Spawn::new())?;
    assert!(!env.is_referenced(actor));
    env.exec(format!("a = nil {COLLECT}"))?;
    env.set_global("a", actor)?;
    assert_eq!((env.eval("return a.hp")?, Tracked::live()), (100, 1));
    env.destroy(actor)?;
    assert_eq!(Tracked::live(), 0);
    fails(env.exec("return a.hp"), Released, "Actor.hp");
    assert_eq!(env.convert::<Value>(Some(actor))?, Value::Nil);
    Ok(())
}

#[test]
fn a_lua_owned_object_lives_while_a_script_or_a_root_holds_it() -> Result<()> {
    let mut env = open()?;
    let root = env.create_object(Actor::new(1))?;
    let actor = root.obj();
    env.exec(COLLECT)?;
    env.set_global("a", root)?;
    env.exec(COLLECT)?;
    assert_eq!(env.ownership_of(actor)?, Ownership::Lua);
    env.exec(format!(
        "do local own = a; a.on_hit:Add(function() return own end) end a = nil {COLLECT}"
    ))?;
    assert_eq!((env.is_alive(actor), Tracked::live()), (false, 0));
    Ok(())
}

#[test]
fn a_counting_host_sees_one_retain_and_one_release_for_each_spell() -> Result<()> {
    struct Counted;
    let (mut env, log) = (open()?, Log::default());
    let note = |word: &'static str| {
        let log = log.clone();
        move |_: &mut Lua, _: Obj| log.push(word)
    };
    env.define(TypeDef::class::<Counted>("Counted").counted(note("retain"), note("release")))?;
    let object = env.spawn_with(Counted, Spawn::new().shared())?;
    assert_eq!((log.take(), env.referenced()), (vec![], vec![]));
    env.set_global("a", object)?;
    env.set_global("b", object)?;
    env.exec(format!("pin = Bridge.Ref(a) a, b = nil {COLLECT}"))?;
    assert_eq!((log.take(), env.referenced()), (vec!["retain".into()], vec![object.erase()]));
    env.exec(format!("Bridge.Unref(pin) {COLLECT}"))?;
    assert_eq!((log.take(), env.referenced()), (vec!["release".into()], vec![]));
    env.set_global("a", object)?;
    drop(env);
    assert_eq!(log.take(), ["retain", "release"]);
    Ok(())
}

#[test]
fn the_leak_report_names_classes_and_the_lines_that_pin() -> Result<()> {
    let mut env = open()?;
    env.set_source("Plain", "return {}")?;
    spawn_as(&mut env, "a", Spawn::new())?;
    spawn_as(&mut env, "b", Spawn::new().module("Plain"))?;
    spawn_as(&mut env, "c", Spawn::new().shared())?;
    env.exec(Chunk::new("\npins = { Bridge.Ref(a), Bridge.Ref(a) }").name("greedy.lua"))?;
    let report = env.leak_report();
    let [ClassUsage { class, live: 3, bound: 1, referenced: 2, pinned: 1, .. }] =
        &report.classes[..]
    else {
        panic!("{report}");
    };
    let [PinSite { place, count: 2, .. }] = &report.pins[..] else { panic!("{report}") };
    assert_eq!((class.as_str(), place.as_str()), ("Actor", "greedy.lua:2"));
    assert!(report.to_string().contains("greedy.lua:2"));
    env.exec(format!("pins = nil {COLLECT}"))?;
    assert_eq!(env.leak_report().pins, []);
    Ok(())
}

#[test]
fn one_object_is_not_borrowed_twice_if_once_mutably() -> Result<()> {
    let mut env = open()?;
    let guard = env.spawn(Guard::default())?;
    env.set_global("guard", guard)?;
    env.register("both", |_: &Guard, _: &mut Actor| ())?;
    env.register("swap", |a: &mut Point, b: &mut Point| std::mem::swap(a, b))?;
    env.register("shift", |actor: &mut Actor, by: &Point| actor.at.x += by.x)?;
    fails(env.exec("guard:attack(guard)"), Usage, "twice");
    fails(env.exec("both(guard, guard)"), Usage, "twice");
    fails(env.exec("local p = Host.Point(1) swap(p, p)"), Usage, "twice");
    env.exec("assert(guard:compare(guard) == 0) guard.at.x = 2 shift(guard, guard.at) assert(guard.at.x == 4)")
}

type Level = HashMap<u64, Crate>;

#[derive(Class, Default)]
#[lua(locate = find_mut, locate_shared = find)]
struct Crate {
    at: Point,
}

fn find_mut(level: &mut Level, id: u64) -> Option<&mut Crate> {
    level.get_mut(&id)
}

fn find(level: &Level, id: u64) -> Option<&Crate> {
    level.get(&id)
}

fn level_with_crates(lua: &mut Lua) -> Result<Level> {
    for (id, name) in [(1, "one"), (2, "two")] {
        let object = lua.expose::<Crate>(id, Spawn::new())?;
        assert_eq!(lua.expose::<Crate>(id, Spawn::new())?, object);
        lua.set_global(name, object)?;
    }
    Ok([1, 2].map(|id| (id, Crate::default())).into())
}

#[test]
fn located_objects_follow_their_storage_and_need_it_lent() -> Result<()> {
    let mut env = open()?;
    let mut level = level_with_crates(&mut env)?;
    env.lend(&mut level, |lua| lua.exec("at = one.at at.x = 1"))?;
    fails(env.exec("at.x = 2"), Usage, "lent");
    level.extend((3..1000).map(|id| (id, Crate::default())));
    env.lend(&mut level, |lua| lua.exec("at.x = at.x + 1"))?;
    assert_eq!(level.remove(&1).unwrap().at.x, 2);
    fails(env.lend(&mut level, |lua| lua.exec("return at.x")), Released, "Crate");
    assert_eq!(
        env.lend(&mut level, |lua| lua.eval::<String>("return tostring(one)"))?,
        "Crate (released)"
    );
    assert!(env.eval::<String>("return tostring(two)")?.starts_with("Crate: 0x"));
    env.set_data(level);
    env.exec("assert(two.at.x == 0)")
}

#[test]
fn a_panic_ends_a_loan() -> Result<()> {
    let mut env = open()?;
    let mut level = level_with_crates(&mut env)?;
    booms(|| env.lend(&mut level, |_| boom()));
    fails(env.exec("return two.at.x"), Usage, "lent");
    Ok(())
}

#[test]
fn a_mutable_borrow_from_a_world_excludes_all_others() -> Result<()> {
    let mut env = open()?;
    let mut level = level_with_crates(&mut env)?;
    env.register("gap", |a: &Crate, b: &Crate| a.at.x - b.at.x)?;
    env.register("stack", |a: &mut Crate, b: &Crate| a.at = b.at)?;
    assert_eq!(
        env.lend(&mut level, |lua| lua.eval::<i64>("two.at.x = 3 return gap(one, two)"))?,
        -3
    );
    fails(env.lend(&mut level, |lua| lua.exec("stack(one, two)")), Usage, "world");
    Ok(())
}
