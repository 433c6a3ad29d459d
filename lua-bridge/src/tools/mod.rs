//! The debugger and the profiler. `vm/tools` gives them their view of the VM, so none of this is
//! `unsafe`.

#[cfg(feature = "debugger")]
pub mod debugger;
mod names;
#[cfg(feature = "profiler")]
pub mod profiler;
