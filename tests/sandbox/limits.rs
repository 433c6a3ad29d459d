//! Runaway scripts stop, and the `Env` goes on.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use lua_bridge::{CancelHandle, Chunk, Env, ErrorKind, Function, Lua, Result, Table, ThreadStatus};

use crate::runaways::Runaway;
use crate::{SHORT, hurried, register_cancel, sandbox};

const HEALTH_CHECK: &str = "
    local double = setmetatable({}, {__call = function(_, n) return n * 2 end})
    return double(coroutine.wrap(function() return #('x'):rep(1e5) end)())";

#[test]
fn every_runaway_stops_and_the_env_goes_on() -> Result<()> {
    for runaway in Runaway::all()? {
        let (name, (mut env, script)) = (&runaway.name, runaway.prepare()?);
        let error = hurried(&mut env, |env| script.run(env, ()));
        assert_eq!(error.kind(), ErrorKind::TimeLimit, "{name}: {error:?}");
        assert!(error.to_string().contains("time limit"), "{name}: {error}");
        assert!(error.line().is_some(), "{name}: {error:?}");
        assert_eq!(env.stack_height(), 0, "{name}");
        assert_eq!(env.eval::<i64>(HEALTH_CHECK)?, 200_000, "{name}");
        assert!(env.eval::<bool>("return not co or coroutine.status(co) ~= 'normal'")?, "{name}");
    }
    Ok(())
}

#[test]
fn the_error_says_where_the_script_was() -> Result<()> {
    let mut env = sandbox();
    let source = "local function think()\n  while true do end\nend\npcall(think)";
    let script = env.load(Chunk::new(source).name("boss.lua"))?;
    let error = hurried(&mut env, |env| script.run(env, ()));
    assert_eq!(error.to_string(), "boss.lua:2: time limit exceeded");
    assert_eq!((error.chunk(), error.line()), (Some("boss.lua"), Some(2)));
    assert!(error.traceback().unwrap().contains("boss.lua:4: in main chunk"));
    Ok(())
}

#[test]
fn a_call_gets_all_of_its_time() {
    let start = Instant::now();
    hurried(&mut sandbox(), |env| env.exec("while true do end"));
    assert!(start.elapsed() >= SHORT);
}

#[test]
fn the_clock_stands_between_calls() -> Result<()> {
    let mut env = Env::builder().time_limit(Duration::from_millis(300)).build()?;
    env.exec("x = 1")?;
    std::thread::sleep(Duration::from_millis(350));
    env.check_time()?;
    env.exec("for _ = 1, 1000 do x = {} end")
}

#[test]
fn a_time_limit_works_without_the_sandbox() -> Result<()> {
    let mut env = Env::builder().time_limit(SHORT).build()?;
    assert_eq!(env.time_limit(), Some(SHORT));
    let error = env.exec("assert(io); ('a'):rep(40):find(('a*'):rep(20) .. 'b')").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TimeLimit);
    Ok(())
}

#[test]
fn a_time_limit_needs_no_hook_and_a_plain_env_takes_none() -> Result<()> {
    // SAFETY: the script only reads the hook.
    let mut env = unsafe { Env::builder().allow_debug_library() }.cancellable().build()?;
    assert!(env.eval::<bool>("return debug.gethook() == nil")?);
    let mut env = Env::new()?;
    assert_eq!(env.set_time_limit(Some(SHORT)).unwrap_err().kind(), ErrorKind::Usage);
    assert_eq!(env.cancel_handle().unwrap_err().kind(), ErrorKind::Usage);
    Ok(())
}

#[test]
fn a_host_function_cannot_swallow_the_stop_or_renew_the_clock() -> Result<()> {
    let mut env = sandbox();
    env.register("Try", |lua: &mut Lua, body: Function| body.run(lua, ()).is_ok())?;
    for body in ["while true do end", ""] {
        let script = format!("while true do Try(function() {body} end) end");
        assert_eq!(hurried(&mut env, |env| env.exec(script)).kind(), ErrorKind::TimeLimit);
    }
    Ok(())
}

#[test]
fn calling_pcall_from_the_host_still_fails() -> Result<()> {
    let mut env = sandbox();
    let spin = env.load("while true do end")?;
    assert_eq!(hurried(&mut env, |env| env.run("pcall", &spin)).kind(), ErrorKind::TimeLimit);
    Ok(())
}

#[test]
fn once_time_is_up_nothing_large_is_allocated() -> Result<()> {
    let (mut env, seen) = (sandbox(), Rc::new(Cell::new(None)));
    let inner = seen.clone();
    env.register("Wait", move |lua: &mut Lua| {
        while lua.check_time().is_ok() {}
        inner.set(lua.set_global("big", "x".repeat(1 << 20)).err().map(|error| error.kind()));
    })?;
    let error = hurried(&mut env, |env| env.exec("Wait(); after = true"));
    assert_eq!((error.kind(), seen.get()), (ErrorKind::TimeLimit, Some(ErrorKind::TimeLimit)));
    assert!(env.eval::<bool>("return big == nil and after == nil")?);
    Ok(())
}

#[test]
fn a_stopped_coroutine_never_runs_again() -> Result<()> {
    let mut env = sandbox();
    let body = env.load(
        "local x <close> = setmetatable({}, {__close = function() closed = true end})
         while true do end",
    )?;
    let by_host = env.create_thread(&body)?;
    let error = hurried(&mut env, |env| by_host.resume::<()>(env, ()).map(drop));
    assert_eq!((error.kind(), error.line()), (ErrorKind::TimeLimit, Some(2)));
    assert_eq!(by_host.status(&mut env)?, ThreadStatus::Finished);
    by_host.close(&mut env)?;

    env.set_global("body", body)?;
    hurried(&mut env, |env| env.exec("co = coroutine.create(body); coroutine.resume(co)"));
    env.exec(
        "assert(coroutine.status(co) == 'dead' and not coroutine.resume(co))
         assert(coroutine.close(co) and not closed)",
    )
}

#[test]
fn metamethods_and_compiling_for_the_host_are_timed() -> Result<()> {
    let mut env = sandbox();
    let table: Table = env.eval("return setmetatable({}, {__index = load('::a:: goto a')})")?;
    assert_eq!(hurried(&mut env, |env| table.get::<bool>(env, 1).map(drop)).line(), Some(1));
    let source = format!("return {}a", "a or ".repeat(1_000_000));
    assert_eq!(hurried(&mut env, |env| env.load(source).map(drop)).kind(), ErrorKind::TimeLimit);
    Ok(())
}

#[test]
fn a_finalizer_in_a_library_loop_cannot_hold_up_closing() -> Result<()> {
    let reports = Rc::new(Cell::new(0));
    let inner = reports.clone();
    let builder = Env::builder().cancellable().on_error(move |_| inner.update(|count| count + 1));
    let mut env = builder.build()?;
    env.exec("x = setmetatable({}, {__gc = function() table.move({}, 1, 1 << 62, 2) end})")?;
    env.set_time_limit(Some(SHORT))?;
    drop(env);
    assert_eq!(reports.get(), 1);
    Ok(())
}

#[test]
fn another_thread_cancels() -> Result<()> {
    fn shareable<T: Send + Sync + Clone>() {}
    shareable::<CancelHandle>();
    let mut env = sandbox();
    let handle = env.cancel_handle()?;
    env.register("Start", move || {
        let handle = handle.clone();
        std::thread::spawn(move || handle.cancel());
    })?;
    for script in ["while true do pcall(load('::a:: goto a')) end", "table.move({}, 1, 1e18, 2)"] {
        let error = env.exec(format!("Start(); {script}")).unwrap_err();
        assert_eq!((error.kind(), error.line()), (ErrorKind::Cancelled, Some(1)));
        assert_eq!(env.eval::<i64>(HEALTH_CHECK)?, 200_000);
    }
    Ok(())
}

#[test]
fn a_request_between_calls_stops_the_next_one_unless_withdrawn() -> Result<()> {
    let mut env = Env::builder().cancellable().build()?;
    let (handle, script) = (env.cancel_handle()?, env.load("runs = (runs or 0) + 1")?);
    handle.cancel();
    assert_eq!(script.run(&mut env, ()).unwrap_err().kind(), ErrorKind::Cancelled);
    assert!(!handle.reset());
    handle.cancel();
    assert!(handle.reset());
    script.run(&mut env, ())?;
    assert_eq!(env.global::<i64>("runs")?, 1);
    drop(env);
    handle.cancel();
    Ok(())
}

#[test]
fn a_cancelled_call_stays_cancelled_while_it_unwinds() -> Result<()> {
    let mut env = sandbox();
    env.register("Cancel", |lua: &mut Lua| {
        lua.cancel_handle()?.cancel();
        lua.check_time()
    })?;
    let script = "local t = {}; setmetatable(t, {__call = t, __close = t})
        local x <close> = t; Cancel()";
    assert_eq!(env.exec(script).unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(env.eval::<i64>(HEALTH_CHECK)?, 200_000);
    Ok(())
}

#[test]
fn a_stop_has_the_line_that_was_about_to_run() -> Result<()> {
    let growths = ["t()", "table.unpack({}, 1, 1e5)"];
    for (growth, caller) in growths.into_iter().flat_map(|it| [(it, "f"), (it, "wrap(f)")]) {
        let mut env = sandbox();
        register_cancel(&mut env)?;
        let source = format!(
            "local t, wrap = {{}}, coroutine.wrap; setmetatable(t, {{__call = t}})
             local function f()
                 Cancel()
                 {growth}
             end
             {caller}()"
        );
        let error = env.exec(Chunk::new(&source).name("grow.lua")).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Cancelled, "{source}");
        assert_eq!(error.to_string(), "grow.lua:4: cancelled by the host", "{source}");
        assert_eq!(env.eval::<i64>(HEALTH_CHECK)?, 200_000, "{source}");
    }
    Ok(())
}

/// The patch works through long strings in pieces, with a check between.
#[test]
fn long_strings_are_searched_and_ordered_as_short_ones_are() -> Result<()> {
    sandbox().exec(
        r"math.randomseed(1)
        for _ = 1, 300 do
          local wanted = ('a'):rep(math.random(0, 3) == 0 and math.random(5000) or math.random(3)) .. 'b'
          local before = math.random(0, 3) == 0 and 1 << math.random(8, 17) or math.random(0, 9000)
          before = math.max(0, before + math.random(-3, 3))
          local text = ('a'):rep(before) .. wanted .. ('c'):rep(math.random(0, 1) * 2000)
          assert(text:find(wanted, math.random(before + 1), true) == before + 1)
          assert(not text:find(wanted, before + 2, true) and text:find('', before + 1, true) == before + 1)
          local zeros = ('x\0\0'):rep(before // 3)
          assert(zeros .. 'a' < zeros .. 'b' and zeros < zeros .. '\0' and zeros <= zeros .. '')
          assert(not (zeros .. 'b\0a' < zeros .. 'a\0b') and zeros .. '\0z' < zeros .. 'a')
        end",
    )
}
