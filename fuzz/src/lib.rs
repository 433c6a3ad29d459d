//! The bodies of the fuzz targets. Each panics on a finding.
//!
//! `tests/fixture/tests/replay.rs` includes this file, to run them without libFuzzer.

pub mod api;
pub mod descriptors;
mod header;
mod input;
#[allow(dead_code, reason = "only the allocator is needed")]
#[path = "../../tests/stack_balance/probes.rs"]
mod probes;
pub mod shortcuts;
