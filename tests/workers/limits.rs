//! The bounds of the queue, and of the calls that have started.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use lua_bridge::{Env, ErrorKind, Reply, Workers};

use crate::support::*;

/// One worker whose only call waits at the gate "a", and whose queue has one place.
fn saturated() -> (Workers, Probe, Reply<String>) {
    let (workers, probe) = start(Workers::builder().call_limit(1).queue_limit(1), "");
    let started = sent(workers.call("wait", "a"));
    probe.expect(&["a waits"]);
    (workers, probe, started)
}

#[test]
fn an_env_at_its_call_limit_starts_nothing_but_run_each() {
    let (workers, probe, started) = saturated();
    let queued = sent(workers.call::<()>("say", "queued"));
    for _ in 0..2 {
        assert_eq!(workers.run_each(|lua| Ok(lua.task_count())).wait().unwrap(), [1]);
    }
    probe.expect_silence();
    drop(started);
    queued.wait().unwrap();
    probe.expect(&["a closed", "queued"]);
}

#[test]
fn a_full_queue_holds_replies_back_in_order() {
    let (workers, probe, _started) = saturated();
    let [first, second, third] = ["1", "2", "3"].map(|it| sent(workers.call::<()>("say", it)));
    probe.open("a");
    first.wait().unwrap();
    // The free place is the second's, though it has not been polled.
    let third = sent(third);
    let newcomer = workers.call::<()>("say", "4").fail_if_full();
    assert_fails(newcomer.wait(), ErrorKind::Limit, "queue is full");
    second.wait().unwrap();
    third.wait().unwrap();
    probe.expect(&["a closed", "1", "2", "3"]);
}

#[test]
fn a_dropped_reply_passes_its_place_on() {
    let (workers, probe, _started) = saturated();
    let [queued, next, last] = ["1", "2", "3"].map(|it| sent(workers.call::<()>("say", it)));
    drop(queued);
    drop(next);
    let last = sent(last);
    probe.open("a");
    last.wait().unwrap();
    workers.call::<()>("say", "4").fail_if_full().wait().unwrap();
    probe.expect(&["a closed", "3", "4"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_flood_gets_through_small_limits() {
    let most = Arc::new(AtomicUsize::new(0));
    let builder = Workers::builder().threads(2).queue_limit(2).call_limit(3);
    let seen = most.clone();
    let workers = builder.build(move || {
        let (mut env, seen) = (Env::new()?, seen.clone());
        env.register("Note", move |tasks: usize| _ = seen.fetch_max(tasks, SeqCst))?;
        env.register("Yield", tokio::task::yield_now)?;
        env.exec(
            "function echo(n) Note(Bridge.Stats().tasks) for _ = 1, 9 do Yield() end return n end",
        )?;
        Ok(env)
    });
    let workers = workers.await.unwrap();
    let calls: Vec<_> = (0..500).map(|n| tokio::spawn(workers.call::<usize>("echo", n))).collect();
    for (n, call) in calls.into_iter().enumerate() {
        assert_eq!(call.await.unwrap().unwrap(), n);
    }
    assert!((1..=3).contains(&most.load(SeqCst)));
}

#[test]
fn options_that_cannot_work_are_errors() {
    let builder = Workers::builder;
    for (builder, name) in [
        (builder().threads(0), "`threads`"),
        (builder().queue_limit(0), "`queue_limit`"),
        (builder().call_limit(0), "`call_limit`"),
    ] {
        assert_fails(builder.build(Env::new).wait(), ErrorKind::Usage, name);
    }
    let (workers, _probe) = one("");
    let each = workers.run_each(|_| Ok(())).fail_if_full();
    assert_fails(each.wait(), ErrorKind::Usage, "`fail_if_full`");
}
