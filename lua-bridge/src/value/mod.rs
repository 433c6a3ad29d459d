//! Lua values as Rust sees them, conversions, and typed calls in both directions.

mod call_stack;
mod chunk;
mod collections;
mod convert;
pub mod derived;
mod element;
mod function;
mod handle;
mod iter;
mod iter_copy;
mod key;
mod multi;
mod nesting;
mod null;
mod raw;
mod scalars;
mod shape;
mod standard;
mod string;
mod table;
mod thread;
#[allow(clippy::module_inception, reason = "the file of `Value`")]
mod value;

/// Rust functions that Lua calls.
mod host_fn {
    pub mod bounds;
    pub mod described;
    pub mod entry;
    #[cfg(direct)]
    pub mod leaf;
    pub mod outcome;
    pub mod param;
    mod strings;
}

use std::cell::{Cell, OnceCell, RefCell};

use crate::vm::{KindId, Ref};

pub use self::call_stack::CallStack;
pub use self::chunk::Chunk;
pub(crate) use self::collections::{
    each_element, each_entry, each_member, show_key, with_table, wrong_length,
};
pub use self::convert::{Exit, FromLua, IntoLua, Reader, Writer};
pub(crate) use self::convert::{Private, Push, from_lua_by_slot, into_lua_by_push, to_register_by};
pub use self::derived::*;
pub use self::function::Function;
pub(crate) use self::function::{call_pushed, function_from};
pub(crate) use self::host_fn::bounds::erase_shared;
#[cfg(feature = "async")]
pub(crate) use self::host_fn::bounds::{Erased, erase_as};
pub use self::host_fn::bounds::{HostFn, ScopedFn, exported, fallible};

pub use self::host_fn::described::{Described, Via, Within};
pub(crate) use self::host_fn::entry::{ErasedFn, Trial};

pub use self::host_fn::outcome::{Liberal, Outcome, Own, Produced, Returns, Strict};
pub use self::iter::Iter;
pub use self::iter_copy::collected;

#[cfg(feature = "serde")]
pub(crate) use self::collections::array_len;
#[cfg(any(feature = "serde", feature = "debugger"))]
pub(crate) use self::handle::with_pushed;
pub use self::host_fn::param::{Claim, Detached, Mode, Param, Scratch};
pub use self::key::Key;
pub use self::multi::{FromLuaMulti, IntoLuaMulti, Variadic};
pub(crate) use self::multi::{for_each_arity, required_results, sealed};
pub use self::nesting::MAX_DEPTH;
#[cfg(feature = "async")]
pub(crate) use self::nesting::charge_while_held;
pub(crate) use self::nesting::{count_copy, nested, nested_by};
pub(crate) use self::null::{NULL, is_nothing_at, is_null_at, nil_to_null};
pub(crate) use self::scalars::exact_integer;
pub use self::shape::Shape;
pub(crate) use self::string::expect_bytes;
pub use self::string::{Bytes, LuaString};
pub(crate) use self::table::blame_key;
pub use self::table::{Pairs, Table};
pub use self::thread::{Resumed, Thread};
pub use self::value::{LightUserdata, Userdata, Value};

/// This layer's part of an `Env`.
#[derive(Default)]
pub(crate) struct ValueState {
    /// How many conversions are in progress, one inside the other.
    depth: Cell<usize>,
    /// The bytes that the outermost of them has copied to Rust so far.
    copied: Cell<usize>,
    /// The bytes that all conversions have copied to Rust under a memory limit. It wraps.
    copied_ever: Cell<usize>,
    /// The strings of the [`Key`]s that this `Env` has used, by their number.
    keys: RefCell<Vec<Option<Ref>>>,
    /// The userdata that a `for` loop closes to end an [`Iter`].
    closer_kind: OnceCell<KindId>,
    /// What is known of the tables inside an untagged enum, while one is being read.
    findings: RefCell<Option<derived::Findings>>,
    /// Whether serde takes an empty table for an array, where it has to guess.
    #[cfg(feature = "serde")]
    pub(crate) empty_is_array: Cell<bool>,
    /// Whether it has had to guess, in the value that it is reading.
    #[cfg(feature = "serde")]
    pub(crate) has_guessed: Cell<bool>,
}
