//! Futures as latent functions, and Lua functions as futures.
//!
//! The `Env` holds the futures that its scripts wait on, and polls them whenever the host's
//! executor polls it. So nothing is spawned, and no executor is named.
//!
//! Each file uses only those before it: `jobs`, `driver`, `host`, `call`, `supervised`.

pub mod call;
mod driver;
pub mod host;
pub(super) mod jobs;
pub mod supervised;
