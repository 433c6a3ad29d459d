//! Tasks, latent functions and futures, through the public API.

mod futures;
mod limits;
mod owners;
mod running;
mod support;
mod waits;
