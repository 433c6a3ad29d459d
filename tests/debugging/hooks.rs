//! What a hook hears, and what it may do.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;
use std::time::Duration;

use lua_bridge::HookEvent::{Call, Line, Return, TailCall};
use lua_bridge::{
    Chunk, Env, Error, ErrorKind, Function, HookEvent, HookOn, Lua, Result, Thread, sys,
};

use crate::envs;

type Log = Rc<RefCell<Vec<HookEvent>>>;

fn record(lua: &mut Lua, events: HookOn) -> Log {
    let (log, sink) = shared(RefCell::new(Vec::new()));
    lua.set_hook(events, move |_, event| {
        sink.borrow_mut().push(event);
        Ok(())
    });
    log
}

fn shared<T>(value: T) -> (Rc<T>, Rc<T>) {
    let first = Rc::new(value);
    (first.clone(), first)
}

fn at_line(lua: &mut Lua, line: u32, mut hook: impl FnMut(&mut Lua) -> Result<()> + 'static) {
    lua.set_hook(HookOn::Lines, move |lua, event| match event {
        Line(it) if it == line => hook(lua),
        _ => Ok(()),
    });
}

#[test]
fn lines_come_in_order_and_end_with_the_hook() -> Result<()> {
    for mut env in envs() {
        let log = record(&mut env, HookOn::Lines);
        env.exec("local n = 0\nfor i = 1, 2 do\nn = n + i\nend\nreturn n")?;
        assert_eq!(log.take(), [1, 2, 3, 2, 3, 2, 5].map(Line));
        env.remove_hook();
        env.exec("local n = 0")?;
        assert_eq!((log.take(), Rc::strong_count(&log)), (vec![], 1));
    }
    Ok(())
}

#[test]
fn calls_are_those_of_script_functions() -> Result<()> {
    for mut env in envs() {
        env.register("host", |text: String| text)?;
        let log = record(&mut env, HookOn::Calls);
        let results: (i32, i32) = env.eval(
            "local function last(...) host('x') return ... end
             local function first(n) return last(n, 2) end
             local a, b = first(1) return a, b",
        )?;
        assert_eq!((results, log.take()), ((1, 2), vec![Call, Call, TailCall, Return, Return]));
        let log = record(&mut env, HookOn::LinesAndCalls);
        env.exec("local n")?;
        assert_eq!(log.take(), [Call, Line(1), Return]);
    }
    Ok(())
}

#[test]
fn coroutines_older_than_the_hook_get_it_and_lose_it() -> Result<()> {
    let source = "local function body()
          local _ <close> = setmetatable({}, { __close = function()
            closed = true end })
          while true do coroutine.yield()
            turns = 1 end
        end
        local resume, made, wrapped = coroutine.resume, coroutine.create(body), coroutine.wrap(body)
        resume(made) wrapped()
        local hosts = coroutine.create(body) resume(hosts)
        return hosts, function() resume(made) end, wrapped, function() coroutine.close(made) end";
    for mut env in envs() {
        let (thread, resume, wrapped, close): (Thread, Function, Function, Function) =
            env.eval(source)?;
        let log = record(&mut env, HookOn::Lines);
        thread.resume::<()>(&mut env, ())?;
        assert!(log.take().contains(&Line(5)));
        for (function, line) in [(&resume, 5), (&wrapped, 5), (&close, 3)] {
            function.run(&mut env, ())?;
            assert!(log.take().contains(&Line(line)));
        }
        env.exec(
            "coroutine.wrap(function()\nnew = true\nend)() Bridge.Task(function()\n\nx = 1\nend)",
        )?;
        assert!(log.borrow().contains(&Line(2)) && log.take().contains(&Line(5)));
        env.remove_hook();
        wrapped.run(&mut env, ())?;
        assert_eq!(log.take(), []);
    }
    Ok(())
}

#[test]
fn a_host_function_can_start_stepping_from_a_coroutine() -> Result<()> {
    for mut env in envs() {
        let (log, slot) = shared(Cell::new(None));
        env.register("step", move |lua: &mut Lua| slot.set(Some(record(lua, HookOn::Lines))))?;
        env.exec("coroutine.wrap(function() step()\nx = 1 end)()\n\ny = 2")?;
        let log = log.take().unwrap().take();
        assert!(log.starts_with(&[Line(2)]) && log.ends_with(&[Line(4)]), "{log:?}");
    }
    Ok(())
}

#[test]
fn an_env_without_a_hook_has_none_in_lua() -> Result<()> {
    let mut env = Env::new()?;
    // SAFETY: the state is open, and this only reads it.
    let mask = |env: &Env| unsafe { sys::lua_gethookmask(env.as_raw()) };
    assert_eq!(mask(&env), 0);
    record(&mut env, HookOn::Lines);
    assert_ne!(mask(&env) & sys::LUA_MASKLINE, 0);
    env.remove_hook();
    assert_eq!(mask(&env), 0);
    Ok(())
}

#[test]
fn a_failure_keeps_its_kind_source_and_place() -> Result<()> {
    for mut env in envs() {
        at_line(&mut env, 2, |_| Err(std::io::Error::other("unplugged").into()));
        let error = env.exec(Chunk::new("a = 1\nb = 2").name("x.lua")).unwrap_err();
        assert_eq!(error.to_string(), "x.lua:2: unplugged");
        assert_eq!(
            (error.kind(), error.chunk(), error.line()),
            (ErrorKind::Io, Some("x.lua"), Some(2))
        );
        assert!(std::error::Error::source(&error).is_some());
        env.exec("assert(a == 1 and b == nil)")?;
        assert!(env.exec("coroutine.wrap(function()\nb = 2 end)()").is_err());
        for failing in [Call, TailCall, Return] {
            env.set_hook(HookOn::Calls, move |_, event| match event == failing {
                true => Err(Error::host("no")),
                false => Ok(()),
            });
            let error = env.exec("return (function(...) return ... end)(1)").unwrap_err();
            assert_eq!((error.kind(), env.stack_height()), (ErrorKind::Host, 0));
        }
    }
    Ok(())
}

#[test]
fn only_an_env_without_a_clock_lets_scripts_catch_a_failure() {
    let outcomes = envs().map(|mut env| {
        at_line(&mut env, 2, |_| Err(Error::host("no")));
        env.eval::<bool>("local function f()\nx = 1\nend return (pcall(f))").map_err(|it| it.kind())
    });
    assert_eq!(outcomes, [Ok(false), Err(ErrorKind::Host)]);
}

#[test]
fn a_panic_reaches_the_host_past_pcall() -> Result<()> {
    for mut env in envs() {
        at_line(&mut env, 2, |_| resume_unwind(Box::new("boom")));
        let run = AssertUnwindSafe(|| env.exec("local function f()\nx = 1\nend pcall(f)"));
        assert_eq!(catch_unwind(run).unwrap_err().downcast_ref(), Some(&"boom"));
        let log = record(&mut env, HookOn::Lines);
        env.exec("assert(x == nil)")?;
        assert_eq!((log.take(), env.stack_height()), (vec![Line(1)], 0));
    }
    Ok(())
}

#[test]
fn a_hook_runs_scripts_without_hearing_them() -> Result<()> {
    for mut env in envs() {
        let (count, counter) = shared(Cell::new(0));
        env.set_hook(HookOn::LinesAndCalls, move |lua, _| {
            counter.set(counter.get() + 1);
            assert!(lua.exec("coroutine.yield()").is_err());
            lua.exec(
                "local function deep(n) return n == 0 and 0 or 1 + deep(n - 1) end
                 coroutine.wrap(deep)(3) deep(5000) collectgarbage()",
            )
        });
        let results: (String, i32) =
            env.eval("local t = { 'a' .. 1 }\nreturn t[1], select('#', 1, 2)")?;
        assert_eq!((results, count.get()), (("a1".into(), 2), 4));
    }
    Ok(())
}

#[test]
fn a_hook_removes_or_replaces_itself() -> Result<()> {
    for mut env in envs() {
        let (alive, capture) = shared(());
        at_line(&mut env, 1, move |lua| {
            lua.remove_hook();
            assert_eq!(Rc::strong_count(&capture), 2);
            Ok(())
        });
        env.exec("for i = 1, 3 do x = i end")?;
        assert_eq!(Rc::strong_count(&alive), 1);

        let (log, slot) = shared(Cell::new(None));
        at_line(&mut env, 1, move |lua| {
            slot.set(Some(record(lua, HookOn::Lines)));
            lua.exec("unheard = true")
        });
        env.exec("x = 1\nx = 2")?;
        assert_eq!(log.take().unwrap().take(), [Line(2)]);
    }
    Ok(())
}

#[test]
fn a_hook_at_the_limit_of_nested_calls_fails_cleanly() -> Result<()> {
    for mut env in envs() {
        record(&mut env, HookOn::LinesAndCalls);
        env.register("again", |lua: &mut Lua| lua.run("dive", ()))?;
        let error = env.exec("function dive() again() end dive()").unwrap_err();
        assert!(error.to_string().contains("stack overflow"), "{error}");
        assert_eq!(env.eval::<i32>("return 1")?, 1);
    }
    Ok(())
}

#[test]
fn an_env_closes_with_its_hook() -> Result<()> {
    for mut env in envs() {
        let log = record(&mut env, HookOn::LinesAndCalls);
        env.exec(
            "last = setmetatable({}, { __gc = function() coroutine.wrap(function() end)() end })",
        )?;
        drop(env);
        assert_eq!(Rc::strong_count(&log), 1);
    }
    Ok(())
}

#[test]
fn the_time_limit_holds_beside_and_inside_a_hook() -> Result<()> {
    let mut env = Env::builder().sandbox().time_limit(Duration::from_millis(20)).build()?;
    let forever = "while true do pcall(function() while true do end end) end";
    env.set_hook(HookOn::LinesAndCalls, |_, _| Ok(()));
    for script in [forever.into(), format!("coroutine.wrap(function() {forever} end)()")] {
        assert_eq!(env.exec(script).unwrap_err().kind(), ErrorKind::TimeLimit);
    }
    // The hook swallows the error, too.
    at_line(&mut env, 2, move |lua| lua.exec(forever).or(Ok(())));
    assert_eq!(env.exec("\nreached = true").unwrap_err().kind(), ErrorKind::TimeLimit);
    env.remove_hook();
    assert_eq!(env.exec(forever).unwrap_err().kind(), ErrorKind::TimeLimit);
    env.set_time_limit(None)?;
    env.exec("assert(not reached)")
}

#[test]
fn a_failure_lets_no_script_run_where_the_clock_cannot_see() {
    let mut env = Env::builder().cancellable().build().unwrap();
    at_line(&mut env, 2, |_| Err(Error::host("no")));
    let start = "local function escape() escaped = true end local function f()\nx = 1\nend ";
    for rest in [
        "xpcall(f, escape)",
        "coroutine.wrap(function() local _ <close> = setmetatable({}, { __close = escape }) f() end)()",
    ] {
        assert_eq!(env.exec(format!("{start}{rest}")).unwrap_err().kind(), ErrorKind::Host);
        assert!(!env.global::<bool>("escaped").unwrap());
    }
}

#[test]
fn cancelling_in_a_hook_stops_before_the_line() -> Result<()> {
    let mut env = Env::builder().cancellable().build()?;
    at_line(&mut env, 2, |lua| lua.cancel_handle().map(|handle| handle.cancel()));
    let error = env.exec("a = 1\nb = 2").unwrap_err();
    assert_eq!((error.kind(), error.line()), (ErrorKind::Cancelled, Some(2)));
    env.exec("assert(a and not b)")
}
