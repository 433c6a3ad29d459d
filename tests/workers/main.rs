//! Handles to `Env`s on other threads.

mod calls;
mod cancelling;
mod executors;
mod failures;
mod lifetime;
mod limits;
mod pools;
mod support;
