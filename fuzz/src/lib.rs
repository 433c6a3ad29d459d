//! The bodies of the fuzz targets. Each panics on a finding.
//!
//! `tests/fixture/tests/fuzz_targets.rs` includes this file, to run them without libFuzzer.

pub mod api;
pub mod descriptors;
mod header;
#[path = "../../tests/support/heap.rs"]
mod heap;
mod input;
pub mod saves;
pub mod shortcuts;
