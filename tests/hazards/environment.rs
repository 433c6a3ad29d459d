//! An `Env`'s options, chunks and errors.

use std::error::Error as _;
use std::num::ParseIntError;

use lua_bridge::{ErrorKind::*, *};

use crate::heap::Heap;
use crate::support::*;

#[test]
fn only_the_chosen_libraries_are_open() -> Result<()> {
    let all = [
        (Libraries::PACKAGE, "package"),
        (Libraries::COROUTINE, "coroutine"),
        (Libraries::TABLE, "table"),
        (Libraries::IO, "io"),
        (Libraries::OS, "os"),
        (Libraries::STRING, "string"),
        (Libraries::MATH, "math"),
        (Libraries::UTF8, "utf8"),
    ];
    for (one, _) in all {
        for chosen in [one, Libraries::ALL - one] {
            let mut env = Env::builder().libraries(chosen).build()?;
            for (library, name) in all {
                assert_eq!(env.global::<Option<Table>>(name)?.is_some(), chosen.contains(library));
            }
            env.exec("assert(debug.traceback and not debug.getregistry and Host.Point(1).x == 1)")?;
        }
    }
    // SAFETY: the script only looks.
    unsafe { Env::builder().allow_debug_library() }.build()?.exec("assert(debug.getregistry)")
}

#[test]
fn the_host_names_and_filters_its_types() -> Result<()> {
    let mut env = Env::builder().namespace("UE").exports(|name| name == "Point").build()?;
    env.exec("assert(Host == nil and UE.Point(2).x == 2 and UE.Actor == nil)")
}

#[test]
fn the_collector_obeys_the_host() -> Result<()> {
    let generational = GcMode::Generational { minor_multiplier: 0, major_multiplier: 0 };
    let (mut env, _) = open_with(Env::builder().gc_mode(generational))?;
    assert_eq!(env.eval::<String>("return collectgarbage('generational')")?, "generational");
    env.set_gc_mode(GcMode::Incremental { pause: 160, step_multiplier: 0, step_size: 0 })?;
    assert_eq!(env.eval::<String>("return collectgarbage('incremental')")?, "incremental");
    assert_eq!(env.eval::<i32>("return collectgarbage('setpause', 200)")?, 160);
    let litter = "on_collect(function() swept = true end) for _ = 1, 50000 do local _ = {} end";
    env.set_gc_running(false)?;
    env.exec(litter)?;
    assert!(!env.global::<bool>("swept")?);
    assert!((0..100_000).any(|_| env.step_gc(0).unwrap()) && env.global::<bool>("swept")?);
    env.set_gc_running(true)?;
    env.exec(format!("swept = false {litter} assert(swept)"))
}

#[test]
fn the_memory_limit_holds_and_leaves_the_env_usable() -> Result<()> {
    const LIMIT: usize = 1 << 20;
    let heap = Heap::default();
    let mut env = Env::builder().allocator(heap.clone()).memory_limit(LIMIT).build()?;
    assert!((heap.bytes()..LIMIT).contains(&env.used_memory()));
    for item in ["{}", "Host.Point(1)", "Host.Actor()"] {
        fails(
            env.exec(format!("local t = {{}} for i = 1, 1e6 do t[i] = {item} end")),
            Memory,
            "memory",
        );
        assert!(heap.bytes() <= LIMIT);
        env.exec("collectgarbage() collectgarbage() assert(#('x'):rep(100000) == 100000)")?;
    }
    env.set_memory_limit(None);
    env.exec("assert(#('x'):rep(4e6) == 4e6)")?;
    fails(Env::builder().memory_limit(100).build(), Memory, "limit");
    Ok(())
}

#[test]
fn output_goes_where_the_host_directs() -> Result<()> {
    let (printed, warned) = (Log::default(), Log::default());
    let sink = |log: Log| move |line: &[u8]| log.push(line.escape_ascii());
    let builder = Env::builder().on_print(sink(printed.clone())).on_warn(sink(warned.clone()));
    let (mut env, errors) = open_with(builder)?;
    env.exec(
        r"print(1, nil, '\255\0') print() warn('a', 'b') warn('@off') warn('muted') warn('@on')",
    )?;
    env.warn("from the host");
    env.exec("on_collect(function() error('late', 0) end) collectgarbage()")?;
    assert_eq!(printed.take(), [r"1\tnil\t\xff\x00", ""]);
    assert_eq!(warned.take(), ["ab", "from the host"]);
    assert_eq!(errors.take(), ["error in __gc (late)"]);
    Ok(())
}

#[test]
fn a_chunk_has_its_own_name_and_environment() -> Result<()> {
    let mut env = open()?;
    let scope = env.create_map([("x", 1)])?;
    env.exec(Chunk::new("y = x + 1; seen = print").environment(&scope))?;
    assert_eq!(scope.get::<i32>(&mut env, "y")?, 2);
    assert_eq!((scope.get(&mut env, "seen")?, env.global("y")?), (Value::Nil, Value::Nil));
    let error = fails(env.load(Chunk::new("\n\nx = = 1").name("bad.lua")), Syntax, "bad.lua:3:");
    assert_eq!((error.chunk(), error.line()), (Some("bad.lua"), Some(3)));

    let folder = tempfile::tempdir()?;
    let path = folder.path().join("file.lua");
    std::fs::write(&path, "\u{feff}#!/usr/bin/lua\r\nlocal x\r\nerror('third')")?;
    let error = fails(env.exec_file(&path), Runtime, "file.lua:3: third");
    assert_eq!((error.chunk(), error.line()), (path.to_str(), Some(3)));
    fails(env.exec_file(folder.path().join("absent.lua")), Io, "absent.lua");
    Ok(())
}

#[test]
fn a_host_error_keeps_its_kind_and_source_through_a_script() -> Result<()> {
    fn is_portable<T: Send + Sync + 'static>(_: &T) {}
    let mut env = open()?;
    env.register("parse", |text: &str| text.parse::<i32>().map_err(Error::host))?;
    let source = "local function inner()\n parse('x')\nend\ncall(inner)";
    let error = fails(env.exec(Chunk::new(source).name("boss.lua")), Host, "invalid digit");
    is_portable(&error);
    assert_eq!(error.to_string(), "boss.lua:2: parse: invalid digit found in string");
    assert_eq!((error.chunk(), error.line()), (Some("boss.lua"), Some(2)));
    assert!(error.source().unwrap().is::<ParseIntError>());
    let traceback = error.traceback().unwrap();
    assert!(traceback.contains("boss.lua:4") && format!("{error:#}").contains(traceback));

    let rethrown = fails(env.exec("error(select(2, pcall(parse, 'x')), 0)"), Host, "invalid digit");
    assert!(rethrown.source().is_some());
    assert!(fails(env.exec("pcall(parse, 'x') error('own')"), Runtime, "own").source().is_none());
    Ok(())
}

fn count_alone(start: i64) -> Result<i64> {
    let mut env = open()?;
    let actor = spawn_as(&mut env, "a", Spawn::new())?;
    env.get_mut(actor)?.hp = start;
    env.exec("for _ = 1, 1000 do a:hit(-Host.Point(1).x) end")?;
    Ok(env.get(actor)?.hp)
}

#[test]
fn envs_on_one_thread_share_nothing_and_may_nest() -> Result<()> {
    static KEY: Key = Key::new("key");
    let (mut first, mut second) = (open()?, open()?);
    first.define(TypeDef::extension("Point").constant(ConstantDef::new("EXTRA", 1)))?;
    first.set_global(&KEY, 1)?;
    second.set_global(&KEY, 2)?;
    first.exec("assert(key == 1 and Host.Point.EXTRA == 1)")?;
    drop(first);
    second.register("count_alone", count_alone)?;
    second.exec("assert(key == 2 and not Host.Point.EXTRA and count_alone(5) == 1005)")
}

#[test]
fn envs_run_side_by_side_on_many_threads() -> Result<()> {
    let threads: Vec<_> = (0..8).map(|n| std::thread::spawn(move || count_alone(n))).collect();
    for (n, thread) in (0..).zip(threads) {
        assert_eq!(thread.join().unwrap()?, 1000 + n);
    }
    Ok(())
}

/// The host's exit handlers and thread-local destructors run after `os.exit`, and may use the `Env`.
#[test]
fn a_script_that_exits_leaves_the_state_open() -> Result<()> {
    const CHILD: &str = "LUA_BRIDGE_TEST_EXIT";
    if std::env::var_os(CHILD).is_some() {
        return open()?.exec("on_collect(function() os.exit(9) end) os.exit(7, true)");
    }
    let mut child = crate::runner::target_command(std::env::current_exe()?);
    child.args(["a_script_that_exits_leaves_the_state_open"]).env(CHILD, "1");
    assert_eq!(child.output()?.status.code(), Some(7));
    Ok(())
}
