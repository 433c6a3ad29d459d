//! The C API of lua-bridge, on its public Rust API alone. `include/lua_bridge.h` is the manual,
//! and is generated from these modules, in this order.
//!
//! Invariant: a value of an `lb_` type that holds pointers was made by this crate, or by a host
//! that keeps the header's rules. Its fields are private, so safe Rust cannot forge one. That is
//! why their accessors, and calls of the host's callbacks, are safe.

#![allow(non_camel_case_types, reason = "these are the names in the header")]
#![allow(
    clippy::missing_safety_doc,
    reason = "the header states the rules once, for all functions"
)]

mod input;

mod status;

mod handles;

mod context;

mod config;

mod env;

mod value;

mod calls;

mod reflect;

mod objects;

mod events;

mod tasks;

mod latent;

mod modules;

mod raw;

pub use calls::*;
pub use config::*;
pub use context::lb_env;
pub use env::*;
pub use events::*;
pub use handles::*;
pub use input::*;
pub use latent::*;
pub use modules::*;
pub use objects::*;
pub use raw::*;
pub use reflect::*;
pub use status::*;
pub use tasks::*;
pub use value::*;
