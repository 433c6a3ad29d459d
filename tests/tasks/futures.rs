//! Futures as latent functions, and Lua functions as futures, under tokio and with no executor.

use std::cell::RefCell;
use std::future::{pending, poll_fn};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::task::{Context, Waker};
use std::time::Duration;

use lua_bridge::{Async, Error, ErrorKind, Function, FunctionDef, Lua, Result, Variadic};
use tokio::sync::oneshot;
use tokio::task::{LocalSet, spawn_local, yield_now};
use tokio::time::{sleep, timeout};

use crate::support::{Host, Log, assert_fails};

async fn halve(n: i64) -> Result<i64> {
    sleep(Duration::from_millis(1)).await;
    if n % 2 == 0 { Ok(n / 2) } else { Err(Error::host("odd")) }
}

struct Noisy(Log);

impl Drop for Noisy {
    fn drop(&mut self) {
        self.0.add("future dropped");
    }
}

/// Adds `Halve`, and `Forever`, which logs when its future is dropped.
fn host() -> Host {
    let mut host = Host::new();
    host.register("Halve", halve).unwrap();
    let log = host.log.clone();
    host.register("Forever", move || {
        let noisy = Noisy(log.clone());
        async move {
            let _noisy = noisy;
            pending::<()>().await;
        }
    })
    .unwrap();
    host.run("function stuck() local _ <close> = closing('closed') Forever() end");
    host
}

#[tokio::test]
async fn rust_awaits_lua_which_awaits_rust() {
    let mut host = host();
    host.run("function quarter(n) return Halve(Halve(n)), 'done' end");
    let results: (i64, String) = host.call_async("quarter", 20).await.unwrap();
    assert_eq!(results, (5, "done".into()));
    let error = host.call_async::<i64>("quarter", 2).await.unwrap_err();
    assert!(error.to_string().ends_with("Halve: odd") && error.traceback().is_some());
    assert_fails(host.call_async::<(i64, i64)>("quarter", 4).await, "result #2");
    assert_fails(host.call_async::<()>("missing", ()).await, "missing");
    assert_eq!(host.call_async::<String>("tostring", 1).await.unwrap(), "1");
    assert_eq!((host.stack_height(), host.task_count()), (0, 0));
    host.expect(&[]);
}

#[tokio::test]
async fn every_shape_of_async_function_registers_as_latent() {
    let mut host = host();
    assert!(FunctionDef::new("Halve", halve).is_latent());
    host.register("Nothing", async || {}).unwrap();
    host.register("Count", async |first: i64, rest: Variadic<i64>| (first, rest.len())).unwrap();
    host.register("Read", |lua: &mut Lua, name: &str| {
        let value: i64 = lua.global(name)?;
        Ok(Async::new(halve(value)))
    })
    .unwrap();
    host.run("x = 8 Bridge.Task(function() Nothing() print(Read('x'), Count(1, 2, 3)) end)");
    host.run_futures().await;
    host.expect(&["4\t1\t2"]);
    assert_fails(host.exec("Nothing()"), "coroutine");
}

#[tokio::test]
async fn dropping_the_rust_side_closes_the_task_and_drops_its_future() {
    let mut host = host();
    timeout(Duration::from_millis(5), host.call_async::<()>("stuck", ())).await.unwrap_err();
    host.expect(&["closed", "future dropped"]);

    let stuck: Function = host.global("stuck").unwrap();
    drop(host.start_call::<()>(None, &stuck, ()).unwrap());
    host.run_futures().await;
    host.expect(&["closed", "future dropped"]);
    assert_eq!(host.task_count(), 0);
}

#[test]
fn a_dropped_call_is_never_resumed() {
    let mut host = host();
    let sleeper: Function = host.global("sleeper").unwrap();
    drop(host.start_call::<()>(None, &sleeper, "a").unwrap());
    host.complete(1);
    host.settle_waits();
    host.expect(&["a closed", "cancelled"]);
}

#[tokio::test]
async fn cancelling_the_lua_side_drops_its_future_and_ends_the_call() {
    let mut host = host();
    let stuck: Function = host.global("stuck").unwrap();
    let call = host.start_call::<()>(None, &stuck, ()).unwrap();
    host.set_global("victim", call.task().clone()).unwrap();
    host.run("Bridge.Task(function() Halve(2) victim:Cancel() end)");
    assert_eq!(host.drive(call).await.unwrap_err().kind(), ErrorKind::Cancelled);
    host.expect(&["closed", "future dropped"]);

    let (call, log) = (host.start_call::<()>(None, &stuck, ()).unwrap(), host.log.clone());
    drop(host);
    assert_eq!(call.await.unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(log.take(), ["closed", "future dropped"]);
}

#[tokio::test]
async fn calls_run_side_by_side() {
    let mut host = host();
    let barrier = Rc::new(tokio::sync::Barrier::new(2));
    host.register("Meet", move || {
        let barrier = barrier.clone();
        async move { _ = barrier.wait().await }
    })
    .unwrap();
    let meet: Function = host.eval("return function(n) Meet() return n end").unwrap();
    let [a, b] = [1, 2].map(|n| host.start_call::<i64>(None, &meet, n).unwrap());
    let (a, b) = host.drive(async { tokio::join!(a, b) }).await;
    assert_eq!((a.unwrap(), b.unwrap()), (1, 2));
}

#[tokio::test]
async fn another_thread_wakes_a_script() {
    let mut host = host();
    host.register("Compute", async |n: i64| {
        let (sender, receiver) = oneshot::channel();
        std::thread::spawn(move || sender.send(n * n));
        receiver.await.map_err(Error::host)
    })
    .unwrap();
    assert_eq!(host.call_async::<i64>("Compute", 9).await.unwrap(), 81);
}

#[tokio::test]
async fn a_script_that_is_always_ready_lets_the_executor_run() {
    let mut host = host();
    host.register("Ready", async || {}).unwrap();
    host.run("function spin() while true do Ready() end end");
    timeout(Duration::from_millis(5), host.call_async::<()>("spin", ())).await.unwrap_err();
    assert_eq!(host.task_count(), 0);
}

#[tokio::test]
async fn a_shared_env_is_woken_by_new_work_and_by_drops() {
    let host = Rc::new(RefCell::new(host()));
    let shared = host.clone();
    let work = async {
        spawn_local(poll_fn(move |context| {
            _ = shared.borrow_mut().poll_futures(context);
            std::task::Poll::<()>::Pending
        }));
        let start = |name: &str| {
            let mut host = host.borrow_mut();
            let function: Function = host.global(name).unwrap();
            host.start_call::<i64>(None, &function, 8).unwrap()
        };
        yield_now().await;
        assert_eq!(start("Halve").await.unwrap(), 4);
        let waiting = start("Wait");
        yield_now().await;
        drop(host.borrow().oldest());
        assert_fails(waiting.await, "dropped");
    };
    LocalSet::new().run_until(work).await;
}

#[test]
fn a_panicking_future_reaches_the_host_and_fails_only_its_own_wait() {
    let mut host = host();
    host.register("Check", async |fine: bool| assert!(fine)).unwrap();
    host.run("Bridge.Task(Check, false) Bridge.Task(function() Check(true) print('fine') end)");
    let mut context = Context::from_waker(Waker::noop());
    catch_unwind(AssertUnwindSafe(|| host.poll_futures(&mut context))).unwrap_err();
    assert!(host.poll_futures(&mut context).is_ready());
    host.expect(&["without completing it", "fine"]);
}
