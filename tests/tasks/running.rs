//! Starting, cancelling and ending tasks.

use std::panic::{AssertUnwindSafe, catch_unwind};

use lua_bridge::{Env, Function, Task};

use crate::support::{Host, assert_fails};

#[test]
fn a_task_runs_at_once_with_its_arguments() {
    let mut host = Host::new();
    host.run("assert(Bridge.Task(print, 1, nil, 3):IsDone()) Bridge.Task({}, print, 'owned')");
    host.expect(&["1\tnil\t3", "owned"]);
    assert_eq!(host.task_count(), 0);
}

#[test]
fn a_tasks_error_goes_to_the_handler_with_a_traceback() {
    let (sender, errors) = std::sync::mpsc::channel();
    let mut env =
        Env::builder().on_error(move |error| sender.send(error.clone()).unwrap()).build().unwrap();
    env.exec(
        "function deep()\nerror('boom') end assert(Bridge.Task(function() deep() end):IsDone())",
    )
    .unwrap();
    let error = errors.try_recv().unwrap();
    assert_eq!(error.line(), Some(2));
    assert!(error.traceback().unwrap().contains("deep"));
}

#[test]
fn cancelling_closes_then_tells_the_host_once() {
    let mut host = Host::new();
    host.run("t = Bridge.Task(sleeper, 'a') assert(not t:IsDone() and Bridge.Stats().tasks == 1)");
    host.run("t:Cancel() assert(t:IsDone() and Bridge.Stats().tasks == 0) t:Cancel()");
    host.complete(1);
    host.expect(&["a closed", "cancelled"]);
}

#[test]
fn a_task_that_cancels_itself_is_closed_at_its_next_wait() {
    for pause in ["Wait()", "coroutine.yield()", "Now()"] {
        let mut host = Host::new();
        host.register("Now", |lua: &mut lua_bridge::Lua| {
            let (pending, completion) = lua.wait()?;
            completion.complete(lua, ()).map(|()| pending)
        })
        .unwrap();
        host.run(&format!(
            "t = Bridge.Task(function()
               local _ <close> = closing('closed')
               Wait() t:Cancel() print(t:IsDone()) {pause} print('too far')
             end)
             Complete(1) assert(t:IsDone())"
        ));
        let mut lines = host.log.take();
        assert_eq!(lines.pop_if(|line| line == "cancelled").is_some(), pause == "Wait()");
        assert_eq!(lines, ["false", "closed"]);
    }
}

#[test]
fn a_task_that_a_script_resumes_is_still_heard_of() {
    let mut host = Host::new();
    let start = |rest: &str| {
        format!("t = Bridge.Task(function() co = coroutine.running() coroutine.yield() {rest} end)")
    };
    host.run(&start("error('boom', 0)"));
    host.run("assert(not t:IsDone()) assert(coroutine.resume(co)) assert(t:IsDone())");
    host.expect(&["error: boom"]);

    host.run(&start("t:Cancel() sleeper('a')"));
    host.run("coroutine.resume(co) Complete(1) coroutine.resume(co)");
    host.expect(&["a closed", "cancelled"]);
    assert_eq!(host.task_count(), 0);
}

#[test]
fn a_close_handler_may_fail_or_cancel_again_but_not_wait() {
    for (action, words) in [("error('bad close')", "bad close"), ("Wait()", "coroutine")] {
        let mut host = Host::new();
        host.run(&format!(
            "t = Bridge.Task(function()
               local _ <close> = setmetatable({{}}, {{ __close = function() t:Cancel() {action} end }})
               Wait()
             end)
             t:Cancel() assert(t:IsDone())"
        ));
        let lines = host.log.take();
        assert!(
            lines.len() == 2 && lines[0] == "cancelled" && lines[1].contains(words),
            "{lines:?}"
        );
    }
}

#[test]
fn wrong_arguments_are_named() {
    let mut host = Host::new();
    assert_fails(host.exec("Bridge.Task()"), "Bridge.Task: argument #1: expected");
    assert_fails(host.exec("Bridge.Task(1, print)"), "argument #1: expected");
    assert_fails(host.exec("Bridge.Task({}, 1)"), "argument #2: expected function, got number");
    assert_fails(host.exec("Bridge.Task(print).Cancel()"), "self: expected Task");
}

#[test]
fn a_task_handle_passes_both_ways_within_its_env() {
    let (mut host, mut other) = (Host::new(), Host::new());
    let task: Task = host.eval("return Bridge.Task(sleeper, 'a')").unwrap();
    assert_fails(task.cancel(&mut other), "another Env");
    assert_fails(other.set_global("t", task.clone()), "another Env");
    host.set_global("t", task.clone()).unwrap();
    host.run("t:Cancel()");
    assert!(task.is_done());
    let foreign: Function = other.global("print").unwrap();
    assert_fails(host.start_task(None, &foreign, ()), "another Env");
    assert_eq!(host.stack_height(), 0);
}

#[test]
fn closing_the_env_closes_tasks_and_waiters_in_order() {
    let mut host = Host::new();
    host.run(
        "Bridge.Task(function()
           local _ <close> = setmetatable({}, { __close = function()
             Complete(1) Complete(2) print(pcall(Bridge.Task, print))
           end })
           Wait()
         end)
         owner = {} Bridge.Task(owner, sleeper, 'b')
         coroutine.wrap(sleeper)('c')",
    );
    let log = host.log.clone();
    drop(host);
    let lines = log.take();
    assert!(lines[0].ends_with("the Env is closing"));
    assert_eq!(lines[1..], ["cancelled", "b closed", "cancelled", "cancelled", "c closed"]);
}

#[test]
fn a_panic_in_a_resumed_task_reaches_the_host() {
    let mut host = Host::new();
    host.register("Panic", || -> () { panic!("in a task") }).unwrap();
    host.run("Bridge.Task(function() Wait() Panic() end)");
    let panic = catch_unwind(AssertUnwindSafe(|| host.complete(1))).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"in a task"));
    host.expect(&[]);
    assert_eq!((host.task_count(), host.stack_height()), (0, 0));
    host.run("Bridge.Task(Wait) Complete(1)");
}

#[test]
fn finished_work_leaves_no_refs() {
    let mut host = Host::new();
    let work = "for _ = 1, 100 do
        local owner = {}
        Bridge.Task(Wait) Bridge.Task(owner, Wait) coroutine.wrap(Wait)()
        Complete(1) Complete(1) Complete(1)
        Bridge.Task(error) Bridge.Task(owner, Wait):Cancel() Complete(1)
      end";
    host.run(work);
    let before = host.refs();
    host.run(work);
    assert_eq!((host.refs(), host.task_count()), (before, 0));
}
