//! Hooks, stack inspection and source lines, through the public API.

mod hooks;
mod inspection;
mod quotes;

use lua_bridge::Env;

/// An `Env` without a clock and one with it: they run hooks differently.
fn envs() -> [Env; 2] {
    [Env::new().unwrap(), Env::builder().cancellable().build().unwrap()]
}
