//! The mistakes that break Lua bindings, each with its right behaviour, and the promises of the
//! value and object layers.

#[path = "../support/heap.rs"]
mod heap;
#[path = "../stack_balance/probes.rs"]
mod probes;
#[path = "../../lua-sys/tests/support/runner.rs"]
mod runner;
mod support;

// Hazards.
mod closing;
mod coroutines;
mod growth;
mod misuse;
mod native_stack;
mod references;
mod unwinding;
mod userdata;
mod values;

// Promises.
mod allocations;
mod conversions;
mod descriptors;
mod environment;
mod ownership;
mod views;
