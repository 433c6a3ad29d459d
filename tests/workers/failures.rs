//! A panic or a passed limit fails one call, while another waits in the same `Env`.

use std::time::Duration;

use lua_bridge::{ErrorKind, Function, Reply, Workers};

use crate::support::*;

/// Checks that `failing` gives the error, and that nothing else notices.
#[track_caller]
fn assert_fails_alone(failing: impl FnOnce(&Workers) -> Reply<()>, kind: ErrorKind, text: &str) {
    let (workers, probe) = one("");
    let bystander = sent(workers.call::<String>("wait", "a"));
    probe.expect(&["a waits"]);
    probe.open("now");
    assert_fails(failing(&workers).wait(), kind, text);
    assert_eq!(workers.run(|lua| Ok(lua.task_count())).wait().unwrap(), 1);
    probe.open("a");
    assert_eq!(bystander.wait().unwrap(), "a");
    probe.expect(&["a closed"]);
    assert_works(&workers);
    probe.expect_silence();
}

fn call_script(workers: &Workers, body: &str) -> Reply<()> {
    let source = format!("return function() {body} end");
    workers.call_with(move |lua| Ok((lua.eval::<Function>(&*source)?, ())))
}

#[test]
fn a_panic_in_a_closure() {
    let text = "the host panicked: in a closure";
    assert_fails_alone(|it| it.run(|_| panic!("in a closure")), ErrorKind::Host, text);
    let prepare = |it: &Workers| it.call_with::<(), ()>(|_| panic!("in a closure"));
    assert_fails_alone(prepare, ErrorKind::Host, text);
}

#[test]
fn a_panic_in_a_host_function() {
    let text = "the host panicked: in a function";
    assert_fails_alone(|it| it.run(|lua| lua.exec("Panic()")), ErrorKind::Host, text);
    for body in [
        "Panic()",
        "Wait('now') Panic()",
        "pcall(Panic)",
        "pcall(Panic) Wait('never')",
        "Wait('now') pcall(Panic) Wait('never')",
    ] {
        assert_fails_alone(|it| call_script(it, body), ErrorKind::Host, text);
    }
}

#[test]
fn a_panic_in_a_host_future() {
    let text = "the host panicked: in a future";
    for body in ["PanicLater()", "Wait('now') PanicLater()", "pcall(PanicLater) Say('went on')"] {
        assert_fails_alone(|it| call_script(it, body), ErrorKind::Host, text);
    }
}

#[test]
fn the_time_limit() {
    for body in ["while true do end", "Wait('now') while true do end"] {
        let failing = |workers: &Workers| {
            let limit = Some(Duration::from_millis(300));
            workers.run(move |lua| lua.set_time_limit(limit)).wait().unwrap();
            call_script(workers, body)
        };
        assert_fails_alone(failing, ErrorKind::TimeLimit, "time limit exceeded");
    }
}

#[test]
fn the_memory_limit() {
    for start in ["", "Wait('now')"] {
        let failing = |workers: &Workers| {
            let limit = workers.run(|lua| {
                lua.set_memory_limit(Some(2 << 20));
                Ok(())
            });
            limit.wait().unwrap();
            call_script(workers, &format!("{start} local all while true do all = {{ all }} end"))
        };
        assert_fails_alone(failing, ErrorKind::Memory, "not enough memory");
    }
}

#[test]
fn a_panic_in_a_call_spares_the_call_that_resumed_it() {
    let (workers, _probe) = one("");
    let inner = sent(call_script(&workers, "Park() Panic()"));
    call_script(&workers, "Unpark()").wait().unwrap();
    assert_fails(inner.wait(), ErrorKind::Host, "in a function");
}

#[test]
fn a_panic_in_a_background_task_goes_to_the_error_handler() {
    let (workers, probe) = one("");
    let tasks = "Bridge.Task(function() Wait('a') Panic() end) Bridge.Task(wait, 'a')";
    call_script(&workers, tasks).wait().unwrap();
    assert_works(&workers);
    probe.open("a");
    probe.expect(&["a waits", "error: the host panicked: in a function", "a closed"]);
    assert_works(&workers);
}

#[test]
fn a_panic_while_a_cancelled_call_closes_goes_to_the_error_handler() {
    let (workers, probe) = one("");
    let body = "local it <close> = setmetatable({}, { __close = function() Panic() end }) Park()";
    let reply = sent(call_script(&workers, body));
    assert_works(&workers);
    drop(reply);
    probe.expect(&["error: the host panicked: in a function"]);
    assert_works(&workers);
}
