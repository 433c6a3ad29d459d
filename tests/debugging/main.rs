//! The debugger, the profiler, hooks, stack inspection and source lines, through the public API.

mod debugger;
mod hooks;
mod inspection;
mod profiler;
mod quotes;

use lua_bridge::Env;

/// An `Env` without a clock and one with it: they run hooks differently.
fn envs() -> [Env; 2] {
    [Env::new().unwrap(), Env::builder().cancellable().build().unwrap()]
}
