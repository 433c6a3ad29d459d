//! Dropping a reply cancels its call, and no other.

use crate::support::*;

#[test]
fn a_reply_that_is_never_polled_does_nothing() {
    let (workers, probe) = one("");
    drop(workers.call::<()>("say", "ran"));
    assert_works(&workers);
    probe.expect_silence();
}

#[test]
fn a_queued_call_never_starts_and_a_running_one_stops() {
    let (workers, probe) = one("");
    let running = sent(workers.call::<()>("spin", ()));
    probe.expect(&["spinning"]);
    drop(sent(workers.call::<()>("say", "ran")));
    drop(sent(workers.run_each(|lua| lua.exec("Say('ran')"))));
    drop(running);
    assert_works(&workers);
    probe.expect_silence();
}

#[test]
fn every_later_script_of_a_cancelled_closure_stops() {
    let (workers, probe) = one("");
    let reply = sent(workers.run(|lua| {
        _ = lua.exec("spin()");
        lua.exec("while true do end")
    }));
    probe.expect(&["spinning"]);
    drop(reply);
    assert_works(&workers);
}

#[test]
fn a_call_that_runs_after_a_wait_stops() {
    let (workers, probe) = one("function late() Wait('a') coroutine.wrap(spin)() end");
    probe.open("a");
    let reply = sent(workers.call::<()>("late", ()));
    probe.expect(&["spinning"]);
    drop(reply);
    assert_works(&workers);
    probe.expect_silence();
}

#[test]
fn a_waiting_call_is_closed() {
    let (workers, probe) = one("");
    let reply = sent(workers.call::<String>("wait", "a"));
    probe.expect(&["a waits"]);
    assert_works(&workers);
    drop(reply);
    probe.expect(&["a closed"]);
    assert_eq!(workers.run(|lua| Ok(lua.task_count())).wait().unwrap(), 0);
}

const BUSY: &str = r#"
    function busy() Say('busy') repeat until IsOpen('done') return 'done' end
    function wait_then_busy() Say('waits') Wait('b') return busy() end
    function park_then_busy() Say('parked') Park() return busy() end
    function park_then_spin() Say('parked') Park() spin() end
    function unpark_then_spin() Unpark() spin() end
"#;

#[test]
fn cancelling_a_waiting_call_spares_the_one_that_is_being_resumed() {
    let (workers, probe) = one(BUSY);
    let waiting = sent(workers.call::<String>("wait", "a"));
    let resumed = sent(workers.call::<String>("wait_then_busy", ()));
    probe.open("b");
    probe.expect(&["a waits", "waits", "busy"]);
    drop(waiting);
    // Its wait is over too by the time that the worker is free. It must be closed all the same.
    probe.open("a");
    probe.open("done");
    assert_eq!(resumed.wait().unwrap(), "done");
    probe.expect(&["a closed"]);
}

#[test]
fn a_cancel_that_comes_after_its_call_spares_the_next() {
    let (workers, probe) = one(BUSY);
    let first = sent(workers.call::<String>("wait", "a"));
    probe.open("a");
    probe.expect(&["a waits", "a closed"]);
    let next = sent(workers.call::<String>("busy", ()));
    probe.expect(&["busy"]);
    drop(first);
    probe.open("done");
    assert_eq!(next.wait().unwrap(), "done");
}

#[test]
fn cancelling_a_call_spares_one_that_it_is_resuming() {
    let (workers, probe) = one(BUSY);
    let inner = sent(workers.call::<String>("park_then_busy", ()));
    let outer = sent(workers.call::<()>("unpark_then_spin", ()));
    probe.expect(&["parked", "busy"]);
    drop(outer);
    probe.open("done");
    assert_eq!(inner.wait().unwrap(), "done");
    assert_works(&workers);
}

#[test]
fn cancelling_a_call_spares_the_closure_that_resumed_it() {
    let (workers, probe) = one(BUSY);
    let call = sent(workers.call::<()>("park_then_spin", ()));
    let closure = sent(workers.run(|lua| unpark(lua).and_then(|()| lua.eval::<i32>("return 1"))));
    probe.expect(&["parked", "spinning"]);
    drop(call);
    assert_eq!(closure.wait().unwrap(), 1);
    probe.expect_silence();
}

#[test]
fn cancels_at_any_moment_hit_no_other_call() {
    let (workers, probe) =
        one("function sum(n) Wait('a') local s = 0 for i = 1, n do s = s + i end return s end");
    probe.open("a");
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for round in 0..2000 {
                let mut doomed = workers.call::<i64>("sum", round % 50 * 100);
                _ = poll(&mut doomed);
                (0..round % 7).for_each(|_| std::thread::yield_now());
            }
        });
        for _ in 0..2000 {
            assert_eq!(workers.call::<i64>("sum", 1000).wait().unwrap(), 500_500);
        }
    });
    assert_eq!(workers.run(|lua| Ok(lua.task_count())).wait().unwrap(), 0);
    probe.expect_silence();
}
