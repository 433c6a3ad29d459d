//! Every public operation leaves the stack and the registry as it found them: when it succeeds,
//! when it fails, and when memory runs out half-way.
//!
//! A new operation needs only a row in `operations/` for each of its outcomes.

mod allocation;
mod balance;
mod bench;
#[path = "../support/heap.rs"]
mod heap;
mod operation;
mod operations;
mod probes;
mod raw;
mod scene;
