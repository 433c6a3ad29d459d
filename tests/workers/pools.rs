//! Several workers behind one handle.

use std::collections::HashSet;
use std::thread;

use lua_bridge::{ErrorKind, Workers};

use crate::support::*;

fn pool(threads: usize) -> (Workers, Probe) {
    start(Workers::builder().threads(threads), "")
}

#[test]
fn calls_go_round_a_busy_worker() {
    let (workers, probe) = pool(2);
    let _busy = sent(workers.call::<()>("spin", ()));
    probe.expect(&["spinning"]);
    (0..20).for_each(|_| assert_works(&workers));
}

#[test]
fn a_queued_call_goes_to_the_first_worker_that_comes_free() {
    for freed in 0..2 {
        let (workers, probe) = pool(2);
        let mut busy = Vec::from([(); 2].map(|()| sent(workers.call::<()>("spin", ()))));
        probe.expect(&["spinning", "spinning"]);
        let queued = sent(workers.call::<i32>("add", (1, 2)));
        drop(busy.remove(freed));
        assert_eq!(queued.wait().unwrap(), 3);
    }
}

#[test]
fn run_each_reaches_every_env_once() {
    let (workers, _probe) = pool(3);
    let threads = || workers.run_each(|_| Ok(thread::current().id())).wait().unwrap();
    assert_eq!(HashSet::<_>::from_iter(threads()).len(), 3);
    assert_eq!(threads(), threads());
    workers.run_each(|lua| lua.exec("function add() return 'new' end")).wait().unwrap();
    let added = workers.run_each(|lua| lua.call::<String>("add", ())).wait().unwrap();
    assert_eq!(added, ["new"; 3]);
}

#[test]
fn run_each_loses_no_error() {
    let (workers, probe) = pool(2);
    let outcome = workers.run_each(|lua| lua.exec("Panic()")).wait();
    assert_fails(outcome, ErrorKind::Host, "in a function");
    probe.expect(&["error: the host panicked: in a function"]);
}

#[test]
fn dropping_run_each_stops_it_everywhere() {
    let (workers, probe) = pool(2);
    let reply = sent(workers.run_each(|lua| lua.exec("spin()")));
    probe.expect(&["spinning", "spinning"]);
    drop(reply);
    assert_eq!(workers.run_each(|lua| lua.eval::<i32>("return 1")).wait().unwrap(), [1, 1]);
    probe.expect_silence();
}
