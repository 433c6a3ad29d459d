//! Latent functions, and the two ends of a wait.

use std::cell::RefCell;
use std::rc::Rc;

use lua_bridge::{
    Chunk, Completion, Error, Function, FunctionDef, Lua, Mode, Out, ParamDef, Pending, Resumed,
    Signature, Type, Variadic,
};

use crate::support::{Host, assert_fails};

/// The two kinds of coroutine that can wait.
const STARTERS: [&str; 2] = ["Bridge.Task", "(function(f, ...) coroutine.wrap(f)(...) end)"];

#[test]
fn a_waiting_coroutine_is_kept_and_gets_its_result() {
    for start in STARTERS {
        let mut host = Host::new();
        host.run(&format!("{start}(sleeper, 'a') collect()"));
        host.expect(&[]);
        host.complete(7);
        host.expect(&["a got 7", "a closed"]);
    }
}

#[test]
fn any_number_of_results_arrive_early_or_late() {
    let mut host = Host::new();
    host.set_data(None::<Completion<Variadic<i64>>>);
    host.register("Many", |lua: &mut Lua, now: Option<i64>| {
        let (pending, completion) = lua.wait::<Variadic<i64>>()?;
        match now {
            Some(count) => completion.complete(lua, (0..count).collect())?,
            None => _ = lua.set_data(Some(completion)),
        }
        Ok(pending)
    })
    .unwrap();
    for (start, count) in STARTERS.into_iter().flat_map(|it| [0, 1, 37, 40_000].map(|n| (it, n))) {
        host.run(&format!(
            "{start}(function() print(select('#', Many({count})), select('#', Many())) end)"
        ));
        let completion = host.take_data::<Option<Completion<Variadic<i64>>>>().flatten().unwrap();
        completion.complete(&mut host, (0..count).collect()).unwrap();
        host.expect(&[&format!("{count}\t{count}")]);
    }
}

#[test]
fn a_failure_names_the_place() {
    let mut host = Host::new();
    let body = host.eval(Chunk::new("return function()\nWait() end").name("a.lua")).unwrap();
    host.start_task(None, &body, ()).unwrap();
    host.oldest().fail(&mut host, Error::host("no route")).unwrap();
    assert_eq!(host.log.take(), ["error: a.lua:2: Wait: no route"]);
}

#[test]
fn waiting_where_no_yield_is_possible_says_coroutine() {
    let mut host = Host::new();
    host.register("Across", |lua: &mut Lua, f: Function| f.run(lua, ())).unwrap();
    assert_fails(host.exec("Wait()"), "coroutine");
    assert_fails(host.wait::<()>(), "coroutine");
    for body in ["Across(Wait)", "table.sort({1, 2}, Wait)", "('x'):gsub('x', Wait)"] {
        assert_fails(host.exec(format!("coroutine.wrap(function() {body} end)()")), "coroutine");
    }
    assert!(host.waits.borrow().is_empty());
}

#[test]
fn a_wait_passes_through_pcall_metamethods_and_close_handlers() {
    let mut host = Host::new();
    host.run(
        "Bridge.Task(function()
           local _ <close> = setmetatable({}, { __close = function() print(Wait()) end })
           print(pcall(Wait))
           print(setmetatable({}, { __index = function() return Wait() end }).x)
           error('last', 0)
         end)",
    );
    (1..=3).for_each(|n| host.complete(n));
    host.expect(&["true\t1", "2", "3", "error: last"]);
}

#[test]
fn a_scripts_resume_never_supplies_the_results() {
    for start in STARTERS {
        let mut host = Host::new();
        host.run(&format!(
            "{start}(function() co = coroutine.running() sleeper('a') end)
             for _ = 1, 3 do assert(select('#', coroutine.resume(co, 666, 667)) == 1) end"
        ));
        let thread: lua_bridge::Thread = host.global("co").unwrap();
        assert_eq!(thread.resume(&mut host, 666).unwrap(), Resumed::Yielded(()));
        host.complete(1);
        host.expect(&["a got 1", "a closed"]);
    }
}

#[test]
fn closing_the_coroutine_cancels_the_wait() {
    for start in STARTERS {
        let mut host = Host::new();
        host.run(&format!("{start}(function() co = coroutine.running() sleeper('a') end)"));
        assert!(!host.waits.borrow()[0].is_cancelled());
        host.run("assert(coroutine.close(co))");
        let mut lines = host.log.take();
        lines.sort();
        assert_eq!(lines, ["a closed", "cancelled"]);
        assert!(host.waits.borrow()[0].is_cancelled());
        host.complete(1);
        host.expect(&[]);
        assert_eq!(host.task_count(), 0);
    }
}

#[test]
fn completing_from_a_close_handler_of_the_waiter_has_no_effect() {
    for start in STARTERS {
        let mut host = Host::new();
        host.run(&format!(
            "{start}(function()
               co = coroutine.running()
               local _ <close> = setmetatable({{}}, {{ __close = function() Complete(1) end }})
               print(Wait())
             end)
             assert(coroutine.close(co))"
        ));
        host.expect(&["cancelled"]);
    }
}

#[test]
fn the_error_of_a_resumed_coroutine_is_reported_after_it_is_closed() {
    for start in STARTERS {
        let mut host = Host::new();
        host.run(&format!(
            "{start}(function() local _ <close> = closing('closed') Wait() error('boom', 0) end)"
        ));
        host.complete(1);
        host.expect(&["closed", "error: boom"]);
    }
}

#[test]
fn dropping_the_completion_fails_the_wait() {
    let mut host = Host::new();
    host.run("for _ = 1, 2 do Bridge.Task(function() print(pcall(Wait)) end) end");
    drop(host.oldest());
    host.expect(&[]);
    assert!(host.settle_waits());
    host.expect(&["without completing it"]);
    drop(host.oldest());
    host.run("return");
    host.expect(&["without completing it"]);

    host.register("Forget", |lua: &mut Lua| Ok(lua.wait::<()>()?.0)).unwrap();
    assert_fails(host.exec("coroutine.wrap(Forget)()"), "dropped");
}

#[test]
fn tasks_that_drop_each_others_completions_give_control_back() {
    let mut host = Host::new();
    host.register("Replace", |lua: &mut Lua| {
        let (pending, completion) = lua.wait::<()>()?;
        lua.set_data(completion);
        Ok(pending)
    })
    .unwrap();
    host.run("for _ = 1, 2 do Bridge.Task(function() repeat pcall(Replace) until stop end) end");
    assert!(!host.settle_waits());
    host.run("stop = true");
    assert_eq!(host.task_count(), 1);
}

#[test]
fn a_completion_refuses_another_env_and_outlives_its_own() {
    let (mut host, mut other) = (Host::new(), Host::new());
    host.run("for _ = 1, 3 do Bridge.Task(Wait) end");
    assert_fails(host.oldest().complete(&mut other, 1), "another Env");
    assert_fails(host.oldest().fail(&mut other, Error::host("x")), "another Env");
    host.settle_waits();
    host.expect(&["without completing it"; 2]);
    let (last, log) = (host.oldest(), host.log.clone());
    drop(host);
    assert_eq!(log.take(), ["cancelled"]);
    assert!(last.is_cancelled());
    last.on_cancel(|_| unreachable!("there is no Env to run this"));
}

#[test]
fn a_result_that_does_not_convert_fails_both_sides() {
    let mut host = Host::new();
    host.register("Big", |lua: &mut Lua| {
        let (pending, completion) = lua.wait::<(i64, u64)>()?;
        lua.set_data(completion);
        Ok(pending)
    })
    .unwrap();
    host.run("Bridge.Task(function() print(pcall(Big)) end)");
    let completion = host.take_data::<Completion<(i64, u64)>>().unwrap();
    assert_fails(completion.complete(&mut host, (1, u64::MAX)), "out of range");
    assert!(host.log.take()[0].starts_with("false"));
    assert_eq!((host.stack_height(), host.task_count()), (0, 0));
}

#[test]
fn a_misplaced_pending_is_an_error_and_cancels() {
    let mut host = Host::new();
    let (log, waits) = (host.log.clone(), host.waits.clone());
    let begin = Rc::new(move |lua: &mut Lua| {
        let ((pending, completion), log) = (lua.wait::<i64>().unwrap(), log.clone());
        completion.on_cancel(move |_| log.add("cancelled"));
        waits.borrow_mut().push_back(completion);
        pending
    });
    let stash = Rc::new(RefCell::new(None::<Pending<i64>>));
    let [a, b, c, d] = [(); 4].map(|()| begin.clone());
    let kept = stash.clone();
    host.register("Drop", move |lua: &mut Lua| drop(a(lua))).unwrap();
    host.register("Tuple", move |lua: &mut Lua| (1, b(lua))).unwrap();
    host.register("Outs", move |lua: &mut Lua, _: Out<i64>| c(lua)).unwrap();
    host.register("Store", move |lua: &mut Lua| drop(kept.replace(Some(d(lua))))).unwrap();
    host.register("Fetch", move || stash.take().unwrap()).unwrap();

    host.run("coroutine.wrap(Drop)()");
    host.expect(&["cancelled"]);
    for (source, words) in [
        ("coroutine.wrap(Tuple)()", "only result"),
        ("coroutine.wrap(Outs)()", "only result"),
        ("coroutine.wrap(function() Store() Fetch() end)()", "another call"),
        ("coroutine.wrap(Store)() coroutine.wrap(Fetch)()", "another call"),
        ("coroutine.wrap(Store)() Fetch()", "coroutine"),
    ] {
        assert_fails(host.exec(source), words);
        host.expect(&["cancelled"]);
    }
    assert!(host.waits.borrow().iter().all(Completion::is_cancelled));
}

#[test]
fn a_hook_added_after_the_cancellation_still_runs() {
    let mut host = Host::new();
    host.run("Bridge.Task(Wait):Cancel()");
    let log = host.log.clone();
    host.oldest().on_cancel(move |_| log.add("late"));
    host.settle_waits();
    host.expect(&["cancelled", "late"]);
}

#[test]
fn a_dynamic_function_suspends_or_fails() {
    let mut host = Host::new();
    // Scalars and strings take different routes through a dynamic call.
    for (name, ty) in [("Quick", Type::of::<i64>()), ("General", Type::of::<String>())] {
        let params = [ParamDef::new("fail", Type::of::<bool>(), Mode::In), ParamDef::result(ty)];
        let waits = host.waits.clone();
        let def =
            FunctionDef::dynamic(name, &Signature::new(params).unwrap(), move |lua, params| {
                let (pending, completion) = lua.wait()?;
                waits.borrow_mut().push_back(completion);
                params.suspend(pending);
                if *params.get::<bool>(0)? { Err(Error::host("changed its mind")) } else { Ok(()) }
            })
            .latent();
        assert!(def.is_latent());
        host.define_function(def).unwrap();
        host.run(&format!(
            "Bridge.Task(function() print(pcall(Host.{name}, true)) print(Host.{name}()) end)"
        ));
        assert!(host.oldest().is_cancelled());
        host.complete(5);
        host.expect(&["changed its mind", "5"]);
        assert_fails(host.exec(format!("Host.{name}()")), "coroutine");
    }
}

#[test]
fn a_resumed_script_cannot_touch_the_idle_main_thread() {
    for start in STARTERS {
        let mut host = Host::new();
        host.run(&format!(
            "local main = coroutine.running()
             local function deep(n) return n > 0 and deep(n - 1) and true end
             deep(5000);
             {start}(function()
               Wait() collect()
               assert(debug.traceback(main) and not coroutine.resume(main))
               print(coroutine.status(main), (pcall(coroutine.close, main)))
             end)"
        ));
        host.complete(1);
        host.expect(&["normal\tfalse"]);
    }
}

#[test]
fn a_host_error_keeps_its_source_through_a_resume() {
    use std::error::Error as _;

    let mut host = Host::new();
    host.register("Refuse", |lua: &mut Lua| {
        let (pending, completion) = lua.wait::<()>()?;
        completion.fail(lua, std::io::Error::other("disk").into()).map(|()| pending)
    })
    .unwrap();
    let body: Function = host.global("Refuse").unwrap();
    let error = host.create_thread(&body).unwrap().resume::<()>(&mut host, ()).unwrap_err();
    assert!(error.source().unwrap().is::<std::io::Error>());
}
