//! Futures as latent functions, and Lua functions as futures.
//!
//! The `Env` holds the futures that its scripts wait on, and polls them whenever the host's executor
//! polls it. So nothing is spawned, and no executor is named.

pub mod call;
pub mod driver;
pub mod host;
pub mod jobs;
