//! Unwinding and memory. `tests/stack_balance` fails each allocation of every operation.

use lua_bridge::{ErrorKind::*, *};

use crate::heap::Heap;
use crate::probes::{Tracked, boom};
use crate::support::*;

#[test]
fn a_failing_callback_drops_what_it_owns_once() -> Result<()> {
    let mut env = open()?;
    env.register("refuse", |_: Tracked| Err::<(), _>(Error::host("refused")))?;
    env.register("relay", |lua: &mut Lua, _: Tracked| {
        let _local = Tracked::new();
        lua.exec("error('inner')")
    })?;
    env.register("third", |_: Tracked, _: Vec<Tracked>, _: i32| ())?;
    env.register("results", || (Tracked::new(), u64::MAX, Tracked::new()))?;
    for (source, part) in [
        ("refuse(true)", "refused"),
        ("relay(true)", "inner"),
        ("third(true, { true, true }, 'x')", "argument #3"),
        ("third(true, { true, 1 }, 1)", "[2]"),
        ("results()", "out of range"),
    ] {
        env.run("fails", (part, function_of(source)))?;
        assert_eq!(Tracked::live(), 0, "{source}");
    }
    Ok(())
}

/// Source that reaches Lua as a function.
fn function_of(source: &'static str) -> impl IntoLua {
    struct Source(&'static str);
    impl IntoLua for Source {
        fn into_lua(self, lua: &mut Lua) -> Result<Value> {
            lua.load(self.0).map(Value::Function)
        }
    }
    Source(source)
}

#[test]
fn a_panic_reaches_the_host_whatever_catches_it() -> Result<()> {
    let mut env = open()?;
    env.register("panic", |_: Tracked| boom())?;
    for source in [
        "pcall(panic)",
        "xpcall(panic, function() return 1 end)",
        "xpcall(error, function() panic() end)",
        "pcall(call, pcall, panic)",
        "coroutine.resume(coroutine.create(panic))",
        "pcall(function() local _ <close> = setmetatable({}, { __close = function() panic() end }) end)",
        "on_collect(function() panic() end) collectgarbage()",
        "load(panic)",
        "pcall(panic) error('another')",
    ] {
        booms(|| env.exec(source));
        assert_eq!((env.eval::<i32>("return 1")?, env.stack_height(), Tracked::live()), (1, 0, 0));
    }
    Ok(())
}

#[derive(Struct, Clone)]
struct Mine {}

#[derive(Class)]
struct Minefield {
    mine: Mine,
}

impl Drop for Mine {
    fn drop(&mut self) {
        boom();
    }
}

#[test]
fn a_destructor_that_panics_in_the_collector_goes_to_the_error_handler() -> Result<()> {
    let (mut env, log) = open_with(Env::builder())?;
    let plant = |lua: &mut Lua| {
        let mine = Mine {};
        let closure = lua.create_function(move || _ = &mine)?;
        lua.set_global("mines", vec![Value::Function(closure)])?;
        let mines: Table = lua.global("mines")?;
        mines.append(lua, Minefield { mine: Mine {} })?;
        mines.append(lua, Mine {})
    };
    plant(&mut env)?;
    env.exec("mines = nil collectgarbage() collectgarbage()")?;
    assert_eq!(log.take(), ["a destructor panicked: boom"; 3]);
    plant(&mut env)?;
    drop(env);
    assert_eq!(log.take(), ["a destructor panicked: boom"; 3]);
    Ok(())
}

#[test]
fn creating_a_handle_can_run_out_of_memory() -> Result<()> {
    let heap = Heap::default();
    let mut env = Env::builder().allocator(heap.clone()).build()?;
    let mut handles = Vec::new();
    let (error, _) = heap.refusing(0..usize::MAX, || {
        (0..10_000).try_for_each(|_| env.global::<Table>("_G").map(|it| handles.push(it)))
    });
    fails(error, Memory, "memory");
    assert_eq!(env.stack_height(), 0);
    assert!(handles.iter().all(|handle| *handle == env.globals()));
    assert_eq!(env.global::<Table>("_G")?, env.globals());
    drop(env);
    assert_eq!(heap.bytes(), 0);
    Ok(())
}

#[test]
fn many_arguments_and_results_arrive_intact() -> Result<()> {
    let mut env = open()?;
    env.register("echo", |all: Variadic<i64>| all)?;
    let relay: Function = env.eval("return function(...) return echo(coroutine.yield(...)) end")?;
    for count in [37, 300, 40_000] {
        let values = || (0..count).collect::<Variadic<i64>>();
        assert_eq!(env.call::<Variadic<i64>>("echo", values())?.0, values().0);
        let thread = env.create_thread(&relay)?;
        assert_eq!(thread.resume(&mut env, values())?, Resumed::Yielded(values()));
        assert_eq!(thread.resume(&mut env, values())?, Resumed::Returned(values()));
    }
    Ok(())
}

#[test]
fn two_million_arguments_or_results_are_refused_without_growing_the_stack() -> Result<()> {
    let mut env = open()?;
    let values = || Variadic(vec![0_u8; 2_000_000]);
    env.register("flood", values)?;
    let print = env.global("print")?;
    let (thread, before) = (env.create_thread(&print)?, env.used_memory());
    fails(env.run("type", values()), Limit, "overflow");
    fails(env.exec("flood()"), Limit, "overflow");
    fails(thread.resume::<()>(&mut env, values()), Limit, "overflow");
    assert!(env.used_memory() < before + 100_000);
    assert_eq!(thread.status(&mut env)?, ThreadStatus::Suspended);
    fails(env.exec("call(table.unpack, {}, 1, 2e6)"), Runtime, "too many results");
    Ok(())
}

fn recurse_without_end() -> Result<()> {
    let mut env = open()?;
    env.register("resume", |lua: &mut Lua, body: Function| {
        lua.create_thread(&body)?.resume::<()>(lua, ()).map(drop)
    })?;
    env.register("index", |lua: &mut Lua, t: Table| t.get::<Value>(lua, 1))?;
    env.register("show", |lua: &mut Lua, value: Value| lua.display(value))?;
    env.set_source("Echo", "return { hit = function(self, n) return self.Object:hit(n) + 1 end }")?;
    spawn_as(&mut env, "echo", Spawn::new().module("Echo"))?;
    for source in [
        "local function f() call(f) end f()",
        "local function f() resume(f) end f()",
        "local function f() coroutine.wrap(call)(f) end f()",
        "local function f() ('x'):gsub('x', f) end f()",
        "index(setmetatable({}, { __index = index }))",
        "show(setmetatable({}, { __tostring = show }))",
        "echo:hit(1)",
    ] {
        let error = env.exec(source).unwrap_err();
        assert!(error.to_string().contains("overflow"), "{source}: {error}");
        assert_eq!((env.eval::<i32>("return 1")?, env.stack_height()), (1, 0));
    }
    Ok(())
}

#[test]
fn endless_recursion_between_host_and_script_is_an_error() -> Result<()> {
    recurse_without_end()
}

#[test]
fn endless_recursion_is_an_error_on_a_small_thread_too() -> Result<()> {
    on_small_stack(recurse_without_end)
}

/// Runs `source` with an `actor`, and a finalizer that runs `sabotage` during some allocation of
/// `source`, a later one each time.
fn with_eager_finalizers(sabotage: &str, source: &str) -> Result<()> {
    let (mut env, log) = open_with(Env::builder().allocator(Heap::default()))?;
    env.set_gc_mode(GcMode::Incremental { pause: 1, step_multiplier: 1000, step_size: 30 })?;
    env.exec(format!(
        "local function again()
            on_collect(function()
                if armed then armed = armed - 1 end
                if armed == 0 then sabotaged = true; {sabotage} end
                again()
            end)
        end
        again() collectgarbage()
        function attempt(delay) armed = delay; {source}; armed = nil end"
    ))?;
    for delay in 1..12 {
        let actor = spawn_as(&mut env, "actor", Spawn::new())?;
        env.get_mut(actor)?.name = "n".repeat(5000);
        env.get_mut(actor)?.path = vec![Point { x: 7 }; 8];
        if let Err(error) = env.run("attempt", delay) {
            assert_eq!(error.kind(), Released, "{error}");
        }
        env.set_global("armed", Value::Nil)?;
    }
    assert!(env.global::<bool>("sabotaged")?);
    assert_eq!(log.take(), [""; 0]);
    Ok(())
}

#[test]
fn no_finalizer_runs_while_a_result_borrows_from_an_object() -> Result<()> {
    let read = "for _ = 1, 3 do
        assert(not actor:title():find('[^nm]') and not actor.name:find('[^nm]')) end";
    with_eager_finalizers("actor.name = ('m'):rep(9000)", read)?;
    with_eager_finalizers("destroy(actor)", read)
}

#[test]
fn a_finalizer_may_destroy_an_object_while_its_parts_are_converted() -> Result<()> {
    let copy = "for _, p in ipairs(Bridge.ToTable(actor.path)) do assert(p.x == 7) end";
    with_eager_finalizers("destroy(actor)", copy)?;
    with_eager_finalizers("destroy(actor)", "for i = 1, 8 do assert(actor.path[i].x == 7) end")?;
    with_eager_finalizers("destroy(actor)", "assert(actor:walk { 'a', 'b' } == 2)")
}

#[test]
fn arguments_are_converted_before_objects_are_borrowed() -> Result<()> {
    struct Scripted;
    impl FromLua for Scripted {
        fn from_lua(value: Value, lua: &mut Lua) -> Result<Self> {
            lua.convert::<Function>(value)?.run(lua, ()).map(|()| Self)
        }
    }
    let mut env = open()?;
    spawn_as(&mut env, "actor", Spawn::new())?;
    env.register("hp", |actor: &Actor, _: Scripted| actor.hp)?;
    env.exec("assert(hp(actor, function() actor.hp = 1 end) == 1)")?;
    fails(env.exec("hp(actor, function() destroy(actor) end)"), Released, "released");
    Ok(())
}

#[test]
fn a_panic_in_an_arrays_copy_and_then_in_its_cleanup_does_not_abort() -> Result<()> {
    thread_local!(static IS_ARMED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    #[derive(lua_bridge::Struct, Default)]
    struct Sapling {
        is_live: bool,
    }
    impl Clone for Sapling {
        fn clone(&self) -> Self {
            IS_ARMED.set(self.is_live);
            assert!(!self.is_live);
            Self::default()
        }
    }
    impl Drop for Sapling {
        fn drop(&mut self) {
            assert!(!IS_ARMED.take());
        }
    }
    #[derive(lua_bridge::Class, Default)]
    struct Orchard {
        a: [Sapling; 2],
        b: [Sapling; 2],
    }
    let mut env = Env::new()?;
    env.register("Field", Orchard::default)?;
    let copy = || env.exec("local f = Field(); f.a[2].is_live = true; f.b = f.a");
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(copy)).is_err());
    assert!(!IS_ARMED.get());
    env.exec("Field()")
}
