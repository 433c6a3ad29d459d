//! Starting and closing workers.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use lua_bridge::{Env, Error, ErrorKind, Workers};

use crate::support::*;

#[test]
fn a_panic_in_the_setup_reaches_the_creator() {
    let outcome = Workers::builder().threads(2).build(|| panic!("in the setup")).wait();
    assert_fails(outcome, ErrorKind::Host, "the host panicked: in the setup");
}

#[test]
fn one_failed_setup_closes_the_other_envs() {
    let (has_failed, (held, released)) = (AtomicBool::new(false), channel::<()>());
    let workers = Workers::builder().threads(3).build(move || {
        if !has_failed.swap(true, SeqCst) {
            return Err(Error::host("no scripts"));
        }
        let mut env = Env::new()?;
        env.set_data(held.clone());
        Ok(env)
    });
    assert_fails(workers.wait(), ErrorKind::Host, "no scripts");
    assert_eq!(released.recv_timeout(Duration::from_secs(60)), Err(RecvTimeoutError::Disconnected));
}

#[test]
fn the_last_handle_closes_the_envs() {
    let (workers, probe) = start(Workers::builder().threads(2), "");
    let clone = workers.clone();
    drop(workers);
    assert_works(&clone);
    drop(clone);
    probe.expect(&["Env closed", "Env closed"]);
}

#[test]
fn a_reply_outlives_the_last_handle() {
    let (workers, probe) = one("");
    let reply = sent(workers.call::<String>("wait", "a"));
    drop(workers);
    probe.open("a");
    assert_eq!(reply.wait().unwrap(), "a");
    probe.expect(&["a waits", "a closed", "Env closed"]);
}

#[test]
fn a_call_that_is_dropped_with_the_last_handle_is_closed() {
    let (workers, probe) = one("");
    let reply = sent(workers.call::<String>("wait", "a"));
    assert_works(&workers);
    drop((reply, workers));
    probe.expect(&["a waits", "a closed", "Env closed"]);
}

#[test]
fn an_endless_background_task_does_not_keep_its_env_open() {
    let (workers, probe) = one("Bridge.Task(function() Wait('a') spin() end)");
    probe.open("a");
    probe.expect(&["spinning"]);
    drop(workers);
    assert!(probe.next().contains("cancelled by the host"));
    probe.expect(&["Env closed"]);
}

#[test]
fn close_ends_every_call_and_refuses_new_ones() {
    let (workers, probe) = start(Workers::builder().queue_limit(1), "");
    let waiting = sent(workers.call::<()>("wait", "a"));
    probe.expect(&["a waits"]);
    let running = sent(workers.call::<()>("spin", ()));
    probe.expect(&["spinning"]);
    let [queued, in_line] = [(); 2].map(|()| sent(workers.call::<()>("say", "ran")));
    let each = sent(workers.run_each(|_| Ok(())));
    workers.close().wait().unwrap();
    probe.expect(&["a closed", "Env closed"]);

    for reply in [waiting, running] {
        assert_fails(reply.wait(), ErrorKind::Cancelled, "cancelled");
    }
    for reply in [queued, in_line, workers.run(|_| Ok(()))] {
        assert_fails(reply.wait(), ErrorKind::Cancelled, "the workers are closed");
    }
    assert_fails(each.wait(), ErrorKind::Cancelled, "the workers are closed");
    workers.close().wait().unwrap();
}
