//! Coroutines that the host resumes, and those that wait on it.

use lua_bridge::{ErrorKind::*, *};

use crate::heap::Heap;
use crate::support::*;

fn thread(lua: &mut Lua, source: &str) -> Result<Thread> {
    let body = lua.load(source)?;
    lua.create_thread(&body)
}

#[test]
fn resuming_a_dead_or_running_coroutine_without_memory_is_an_error() -> Result<()> {
    let heap = Heap::default();
    let (mut env, _) = open_with(Env::builder().allocator(heap.clone()))?;
    let (returned, failed) = (thread(&mut env, "")?, thread(&mut env, "error('x')")?);
    returned.resume::<()>(&mut env, ())?;
    failed.resume::<()>(&mut env, ()).unwrap_err();
    let main: Thread = env.eval("return coroutine.running()")?;
    let starved = move |lua: &mut Lua, thread: Thread| {
        heap.refusing(0..usize::MAX, || thread.resume::<()>(lua, ())).0.unwrap_err().to_string()
    };
    assert!(starved(&mut env, returned).contains("dead"));
    assert!(starved(&mut env, failed).contains("dead"));
    assert!(starved(&mut env, main).contains("running"));
    env.register("starved", starved)?;
    env.exec("assert(coroutine.wrap(function() return starved(coroutine.running()) end)():find('running'))")
}

#[test]
fn a_script_cannot_close_the_main_thread_under_the_hosts_values() -> Result<()> {
    let mut env = open()?;
    env.exec("main = coroutine.running()")?;
    let closer = "closed = pcall(coroutine.close, main) or coroutine.resume(main)";
    let resumed = thread(&mut env, closer)?;
    let closed = thread(
        &mut env,
        &format!(
            "local _ <close> = setmetatable({{}}, {{ __close = function() {closer} end }}) coroutine.yield()"
        ),
    )?;
    env.push_to_stack("host value")?;
    resumed.resume::<()>(&mut env, ())?;
    assert_eq!(env.global::<Value>("closed")?, Value::Boolean(false));
    env.exec("closed = nil")?;
    closed.resume::<()>(&mut env, ())?;
    closed.close(&mut env)?;
    assert_eq!(env.global::<Value>("closed")?, Value::Boolean(false));
    assert_eq!(env.dump_stack(), "1: \"host value\"\n");
    Ok(())
}

/// Arguments and results need room on a thread that is not the protected one.
#[test]
fn a_failure_on_another_thread_returns_to_the_caller() -> Result<()> {
    let heap = Heap::default();
    let (mut env, _) = open_with(Env::builder().allocator(heap.clone()))?;
    env.register("attempt", move |lua: &mut Lua, thread: Thread, first: usize| {
        let args = Variadic(vec!["argument"; 100]);
        let resume = || thread.resume::<Variadic<bool>>(lua, args).is_ok();
        heap.refusing(first..usize::MAX, resume).0
    })?;
    env.exec(
        "local body, first = function() return table.unpack({}, 1, 500) end, -1
        repeat
            first = first + 1
            local outer = coroutine.create(attempt)
            local returned, succeeded = coroutine.resume(outer, coroutine.create(body), first)
            assert(returned, succeeded)
        until succeeded
        assert(first > 1)",
    )
}

#[test]
fn a_yield_across_a_host_call_is_a_clear_error() -> Result<()> {
    let mut env = open()?;
    let crossing = thread(&mut env, "call(coroutine.yield, 1) crossed = true")?;
    fails(crossing.resume::<()>(&mut env, ()), Runtime, "yield across");
    assert_eq!(
        (crossing.status(&mut env)?, env.global("crossed")?),
        (ThreadStatus::Finished, false)
    );
    Ok(())
}

const GUARDED: &str =
    "local _ <close> = setmetatable({}, { __close = function(_, e) closed = e or 'quietly' end })";

#[test]
fn a_coroutine_that_fails_or_is_closed_runs_its_close_variables() -> Result<()> {
    let mut env = open()?;
    let failing = thread(&mut env, &format!("{GUARDED} error('failure', 0)"))?;
    fails(failing.resume::<()>(&mut env, ()), Runtime, "failure");
    assert_eq!(env.global::<String>("closed")?, "failure");
    let idle = thread(&mut env, &format!("{GUARDED} coroutine.yield()"))?;
    idle.resume::<()>(&mut env, ())?;
    idle.close(&mut env)?;
    assert_eq!(env.global::<String>("closed")?, "quietly");
    Ok(())
}

#[test]
fn coroutines_that_close_each_other_without_end_overflow_cleanly() -> Result<()> {
    let mut env = open()?;
    env.register("close", |lua: &mut Lua, thread: Thread| thread.close(lua))?;
    env.exec(
        "local last = coroutine.create(print)
        for _ = 1, 1000 do
            local previous = last
            last = coroutine.create(function()
                local _ <close> = setmetatable({}, { __close = function() close(previous) end })
                coroutine.yield()
            end)
            coroutine.resume(last)
        end
        fails('overflow', close, last)",
    )
}

/// Opens an `Env` with the latent function `wait()`, and the log of its error handler.
fn open_with_waits() -> Result<(Env, Log)> {
    let (mut env, log) = open_with(Env::builder())?;
    env.register("wait", |lua: &mut Lua| {
        let (pending, completion) = lua.wait::<i32>()?;
        lua.set_data(completion);
        Ok(pending)
    })?;
    Ok((env, log))
}

fn complete(lua: &mut Lua, result: i32) -> Result<()> {
    lua.take_data::<Completion<i32>>().unwrap().complete(lua, result)
}

#[test]
fn a_wait_that_cannot_yield_says_so() -> Result<()> {
    let (mut env, _) = open_with_waits()?;
    fails(env.exec("wait()"), Usage, "coroutine");
    env.exec("coroutine.wrap(fails)('coroutine', call, wait)")
}

#[test]
fn a_scripts_resume_never_supplies_the_results_of_a_wait() -> Result<()> {
    let (mut env, log) = open_with_waits()?;
    env.exec(
        "co = coroutine.create(function() got = wait() end)
        for _ = 1, 3 do coroutine.resume(co, 666) end
        assert(got == nil)",
    )?;
    complete(&mut env, 1)?;
    assert_eq!((env.global("got")?, log.take()), (1, vec![]));
    Ok(())
}

/// A `Completion` is consumed, so the nearest that Rust comes to completing twice is this.
#[test]
fn completing_a_wait_that_has_ended_has_no_effect() -> Result<()> {
    let (mut env, log) = open_with_waits()?;
    for (start, end) in [
        ("co = coroutine.create(body) coroutine.resume(co)", "coroutine.close(co)"),
        ("task = Bridge.Task(body)", "task:Cancel()"),
        ("owner = Host.Actor() Bridge.Task(owner, body)", "destroy(owner)"),
    ] {
        env.exec(format!(
            "closed = nil local function body() {GUARDED} got = wait() end {start} {end}"
        ))?;
        assert_eq!(env.global::<String>("closed")?, "quietly");
        assert!(env.data::<Completion<i32>>()?.is_cancelled());
        complete(&mut env, 1)?;
        assert_eq!((env.global("got")?, log.take()), (Value::Nil, vec![]));
    }
    Ok(())
}

#[test]
fn a_task_that_fails_after_a_wait_runs_its_close_variables() -> Result<()> {
    let (mut env, log) = open_with_waits()?;
    env.exec(format!("Bridge.Task(function() {GUARDED} wait() error('failure', 0) end)"))?;
    complete(&mut env, 1)?;
    assert_eq!(env.global::<String>("closed")?, "failure");
    assert_eq!(log.take(), ["failure"]);
    Ok(())
}

#[test]
fn tracing_a_coroutine_that_overflowed_as_a_call_began_stays_within_its_stack() -> Result<()> {
    let mut env = Env::new()?;
    env.exec(
        "local function wide(...) local a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v end
        failed = coroutine.create(function()
            for count = 999940, 1000000 do wide(table.unpack({}, 1, count)) end
        end)
        assert(not coroutine.resume(failed) and debug.traceback(failed):find(\"in upvalue 'wide'\"))",
    )?;
    env.trace(|_, reached| Ok(reached.to_vec()))
}
