//! Calls and closures that succeed, or fail in the ordinary way.

use std::thread;

use lua_bridge::{ErrorKind, Function, Reply, Table, Workers};

use crate::support::*;

#[test]
fn many_threads_share_one_env() {
    fn is_shareable<T: Send + Sync + Clone + 'static>(_: &T) {}
    fn is_spawnable<T: Send + Unpin + 'static>(_: &T) {}

    let (workers, _probe) = one("n = 0 function count() n = n + 1 return n end");
    is_shareable(&workers);
    is_spawnable(&workers.call::<i32>("count", ()));
    let count =
        || (0..100).map(|_| workers.call("count", ()).wait().unwrap()).collect::<Vec<i32>>();
    let mut all: Vec<i32> = thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(count)).into_iter().flat_map(|it| it.join().unwrap()).collect()
    });
    all.sort_unstable();
    assert_eq!(all, Vec::from_iter(1..=400));
}

#[test]
fn arguments_and_results_convert() {
    let (workers, _probe) = one("function swap(a, b) return b, a end");
    let swapped: (Vec<i32>, String) = workers.call("swap", ("a", vec![1, 2])).wait().unwrap();
    assert_eq!(swapped, (vec![1, 2], "a".into()));
    assert_fails(workers.call::<i32>("swap", (1, "x")).wait(), ErrorKind::Conversion, "got string");
}

#[test]
fn a_closure_may_give_what_lua_does_not_know() {
    let (workers, _probe) = one("");
    let id = workers.run(|_| Ok(thread::current().id())).wait().unwrap();
    assert_ne!(id, thread::current().id());
}

#[test]
fn call_with_reaches_a_method_that_waits() {
    let (workers, probe) =
        one("shop = { stock = 4, take = function(it) Wait('a') return it.stock end }");
    probe.open("a");
    let reply: Reply<i32> = workers.call_with(|lua| {
        let shop: Table = lua.global("shop")?;
        Ok((shop.get::<Function>(lua, "take")?, shop))
    });
    assert_eq!(reply.wait().unwrap(), 4);
}

#[test]
fn errors_go_to_the_caller_alone() {
    let (workers, probe) = one("function fail() Wait('a') error('boom') end");
    probe.open("a");
    let error = workers.call::<()>("fail", ()).wait().unwrap_err();
    assert_eq!((error.kind(), error.line()), (ErrorKind::Runtime, Some(1)));
    assert_fails(workers.call::<()>("absent", ()).wait(), ErrorKind::Conversion, "absent");
    assert_fails(workers.run(|lua| lua.exec("(")).wait(), ErrorKind::Syntax, "");
    probe.expect_silence();
}

#[test]
fn calls_that_wait_interleave() {
    let (workers, probe) = one("");
    let [a, b] = ["a", "b"].map(|gate| sent(workers.call::<String>("wait", gate)));
    probe.expect(&["a waits", "b waits"]);
    assert_works(&workers);
    probe.open("b");
    assert_eq!(b.wait().unwrap(), "b");
    probe.open("a");
    assert_eq!(a.wait().unwrap(), "a");
}

#[test]
fn a_result_does_not_wait_for_the_next_script() {
    let (workers, probe) = one("function later() Say('later') Wait('a') spin() end");
    let first = sent(workers.call::<String>("wait", "a"));
    let _second = sent(workers.call::<()>("later", ()));
    probe.expect(&["a waits", "later"]);
    assert_works(&workers);
    probe.open("a");
    assert_eq!(first.wait().unwrap(), "a");
}

#[test]
fn a_task_goes_on_after_the_call_that_started_it() {
    let (workers, probe) = one("function launch() Bridge.Task(wait, 'a') end");
    workers.call::<()>("launch", ()).wait().unwrap();
    probe.open("a");
    probe.expect(&["a waits", "a closed"]);
}

#[test]
fn a_script_may_resume_a_call_that_yields() {
    let (workers, probe) = one(
        "function pause() paused = coroutine.running() Say('paused') return coroutine.yield() end",
    );
    let reply = sent(workers.call::<i32>("pause", ()));
    probe.expect(&["paused"]);
    workers.run(|lua| lua.exec("coroutine.resume(paused, 5)")).wait().unwrap();
    assert_eq!(reply.wait().unwrap(), 5);
}

#[test]
fn an_env_cannot_wait_for_its_own_workers() {
    let (workers, _probe) = one("function ask() return Ask() end");
    let own = workers.clone();
    let blocked = workers.run(move |_| own.call::<i32>("add", (1, 2)).wait());
    assert_fails(blocked.wait(), ErrorKind::Usage, "its own workers");

    register_ask(&workers, workers.clone());
    assert_fails(workers.call::<i32>("ask", ()).wait(), ErrorKind::Usage, "its own workers");
    // The `Env` holds a handle to itself, so only this closes it.
    workers.close().wait().unwrap();
}

#[test]
fn an_env_may_wait_for_other_workers() {
    let ((workers, _probe), (other, _)) = (one("function ask() return Ask() end"), one(""));
    register_ask(&workers, other);
    assert_eq!(workers.call::<i32>("ask", ()).wait().unwrap(), 3);
}

fn register_ask(workers: &Workers, asked: Workers) {
    let ask = move || asked.call::<i32>("add", (1, 2));
    workers.run(|lua| lua.register("Ask", ask)).wait().unwrap();
}

#[test]
fn a_call_that_yields_ends_once_another_resumes_it() {
    let (workers, _probe) =
        one("function receive() waiting = coroutine.running() return coroutine.yield() end
         function send(text) coroutine.resume(waiting, text) end");
    let received = sent(workers.call::<String>("receive", ()));
    workers.call::<()>("send", "hello").wait().unwrap();
    assert_eq!(received.wait().unwrap(), "hello");
}
