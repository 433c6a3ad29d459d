//! The sandbox, the time limit and cancellation.

mod bridge;
mod confinement;
mod limits;
mod memory;
mod runaways;
mod threads;

use std::time::Duration;

use lua_bridge::{Env, Error, Result};

const SHORT: Duration = Duration::from_millis(30);

/// A sandbox with no time limit yet.
fn sandbox() -> Env {
    Env::builder().sandbox().time_limit(Duration::MAX).build().unwrap()
}

/// Registers `Cancel`, which asks for the running call to stop.
fn register_cancel(env: &mut Env) -> Result<()> {
    let handle = env.cancel_handle()?;
    env.register("Cancel", move || handle.cancel())
}

/// The error of `work` under a short limit, which is lifted afterwards.
fn hurried(env: &mut Env, work: impl FnOnce(&mut Env) -> Result<()>) -> Error {
    env.set_time_limit(Some(SHORT)).unwrap();
    let outcome = work(env);
    env.set_time_limit(None).unwrap();
    outcome.expect_err("this cannot end by itself")
}
