//! Lua values as Rust sees them, conversions, and typed calls in both directions.

mod call_stack;
mod chunk;
mod collections;
mod convert;
mod fields;
mod function;
mod handle;
mod host_fn;
mod key;
#[cfg(direct)]
mod leaf;
mod multi;
mod param;
mod raw;
mod scalars;
mod shape;
mod string;
mod table;
mod thread;
#[allow(clippy::module_inception, reason = "the file of `Value`")]
mod value;

use std::cell::{Cell, RefCell};

pub use call_stack::CallStack;
pub use chunk::Chunk;
pub(crate) use collections::wrong_length;
pub use convert::{Exit, FromLua, IntoLua, MAX_DEPTH};
pub(crate) use convert::{from_lua_by_slot, into_lua_by_push, to_register_by};
pub use fields::{FieldShape, Fields, TableShape};
pub use function::Function;
pub(crate) use host_fn::Outline;
#[cfg(feature = "async")]
pub(crate) use host_fn::Plain;
pub use host_fn::{HostFn, Returns, exported};
pub use key::Key;
pub use multi::{FromLuaMulti, IntoLuaMulti, Variadic};
pub(crate) use multi::{for_each_arity, sealed};
pub(crate) use param::peek_optional;
pub use param::{Claim, Detached, Mode, Param, Room};
pub use shape::Shape;
pub use string::{Bytes, LuaString};
pub use table::{Pairs, Table};
pub use thread::{Resumed, Thread};
pub use value::{LightUserdata, Userdata, Value};

use crate::vm::Ref;

/// This layer's part of an `Env`.
#[derive(Default)]
pub(crate) struct ValueState {
    /// How many conversions are in progress, one inside the other.
    depth: Cell<usize>,
    /// The bytes that the outermost of them has taken so far.
    spent: Cell<usize>,
    /// The strings of the [`Key`]s that this `Env` has used, by their number.
    keys: RefCell<Vec<Option<Ref>>>,
}
