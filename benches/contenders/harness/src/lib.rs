//! What benchmark contenders share: the line protocol, the scripts and the rules of `frame`.

pub mod frame;
mod protocol;

pub use protocol::{Contender, Scenario, TIMED_SYMBOL};

/// The source of `workloads.lua`.
pub const WORKLOADS: &str = include_str!("../../workloads.lua");

/// The source of `frame_by_index.lua`.
pub const FRAME_BY_INDEX: &str = include_str!("../../frame_by_index.lua");

/// The source of `natural_frame.lua`.
pub const NATURAL_FRAME: &str = include_str!("../../natural_frame.lua");

/// The result of anything that can end a benchmark.
pub type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

/// Fails unless a scenario's loop gave the value that it should.
pub fn expect_equal<T: PartialEq + std::fmt::Display>(found: T, expected: T) -> Result<()> {
    if found == expected { Ok(()) } else { Err(format!("expected {expected}, got {found}").into()) }
}
