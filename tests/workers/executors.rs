//! Host functions that use tokio on the workers' threads.

use std::time::Duration;

use lua_bridge::{Env, Error, ErrorKind, Result, Workers};
use tokio::runtime::{Builder, Handle};
use tokio::time::{sleep, timeout};

use crate::support::*;

fn sleepy_env() -> Result<Env> {
    // This panics outside a runtime.
    drop(Handle::current());
    let mut env = Env::builder().sandbox().build()?;
    env.register("Sleep", async |ms: u64| sleep(Duration::from_millis(ms)).await)?;
    env.exec("function nap(ms) Sleep(ms) return ms end")?;
    Ok(env)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn workers_use_the_runtime_of_the_service() -> Result<()> {
    let handle = Handle::current();
    let builder = Workers::builder().threads(2).executor(move |worker| handle.block_on(worker));
    let workers = builder.build(sleepy_env).await?;
    let naps: Vec<_> = (0..400).map(|_| tokio::spawn(workers.call::<u64>("nap", 2))).collect();
    for nap in naps {
        assert_eq!(nap.await.unwrap()?, 2);
    }
    let endless = workers.call::<u64>("nap", 3_600_000);
    assert!(timeout(Duration::from_millis(20), endless).await.is_err());
    workers.close().await
}

#[test]
fn each_worker_may_have_a_runtime_of_its_own() -> Result<()> {
    let builder = Workers::builder().executor(|worker| -> Result<()> {
        Builder::new_current_thread().enable_time().build()?.block_on(worker);
        Ok(())
    });
    assert_eq!(builder.build(sleepy_env).wait()?.call::<u64>("nap", 1).wait()?, 1);
    Ok(())
}

#[test]
fn a_timer_with_no_runtime_fails_its_call() {
    let (workers, _probe) = one("");
    let register = workers.run(|lua| lua.register("Sleep", async || sleep(Duration::ZERO).await));
    register.wait().unwrap();
    assert_fails(workers.call::<()>("Sleep", ()).wait(), ErrorKind::Host, "Tokio");
    assert_works(&workers);
}

#[test]
fn an_executor_that_does_not_run_its_worker_fails_the_creator() {
    let failing = Workers::builder().executor(|_| Err::<(), _>(Error::host("no runtime")));
    assert_fails(failing.build(Env::new).wait(), ErrorKind::Host, "no runtime");
    let panicking = Workers::builder().executor(|_| -> () { panic!("no runtime") });
    assert_fails(panicking.build(Env::new).wait(), ErrorKind::Host, "panicked: no runtime");
    let idle = Workers::builder().executor(drop);
    assert_fails(idle.build(Env::new).wait(), ErrorKind::Usage, "the executor returned");
}

#[test]
fn an_executor_that_gives_up_closes_the_workers() {
    let give_up = std::sync::Arc::new(tokio::sync::Notify::new());
    let told = give_up.clone();
    let builder = Workers::builder().executor(move |worker| {
        let either = async {
            tokio::select! {
                () = worker => {}
                () = told.notified() => {}
            }
        };
        Builder::new_current_thread().build().unwrap().block_on(either);
    });
    let (workers, probe) = start(builder, "");
    let waiting = sent(workers.call::<String>("wait", "a"));
    probe.expect(&["a waits"]);
    give_up.notify_one();
    assert_fails(waiting.wait(), ErrorKind::Cancelled, "cancelled");
    assert_fails(workers.close().wait(), ErrorKind::Usage, "the executor returned");
    assert_fails(workers.run(|_| Ok(())).wait(), ErrorKind::Usage, "the executor returned");
}
