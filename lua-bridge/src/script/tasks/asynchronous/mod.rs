//! Futures as latent functions, and Lua functions as futures.
//!
//! The `Env` holds the futures that its scripts wait on, and polls them whenever the host's executor
//! polls it. So nothing is spawned, and no executor is named.

mod call;
mod driver;
mod host;

pub use call::Call;
pub(super) use driver::{Jobs, Wakeups};
pub use host::Async;
