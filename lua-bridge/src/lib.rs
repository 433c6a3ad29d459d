//! Lua 5.4 for Rust programs: typed calls both ways, host objects, modules that override host
//! functions, and hot reload.
//!
//! ```
//! let mut env = lua_bridge::Env::new()?;
//! env.register("Add", |a: i64, b: i64| a + b)?;
//! env.exec("function Damage(n, k) return Add(n, 1) * k, 'hit' end")?;
//! let (amount, kind): (f64, String) = env.call("Damage", (9, 1.5))?;
//! assert_eq!((amount, kind.as_str()), (15.0, "hit"));
//! # Ok::<(), lua_bridge::Error>(())
//! ```
//!
//! Start at [`Env`], which derefs to [`Lua`], where nearly every operation is.

#![deny(unsafe_code)]

// The layers. Each uses only those above it; `state` alone names them all.
mod error;

mod vm;

mod value;

mod reflect;

mod object;

mod script;

mod env;

mod interop;

#[cfg(any(feature = "debugger", feature = "profiler"))]
mod tools;

#[cfg(feature = "async")]
mod workers;

#[doc(hidden)]
pub mod __private;
mod state;

pub use env::{CancelHandle, Env, EnvBuilder, SANDBOX_MEMORY_LIMIT, SANDBOX_TIME_LIMIT};
pub use error::{Error, ErrorKind, Result};
/// The version of `glam` that this crate was built with.
#[cfg(feature = "glam")]
pub use glam;
#[cfg(feature = "serde")]
pub use interop::Serde;
#[cfg(feature = "bevy_reflect")]
#[doc(hidden)]
pub use interop::stores as __stores;
#[cfg(feature = "bevy_reflect")]
pub use interop::{Reflected, bevy_reflect};
pub use lua_bridge_macros::{Class, Enum, FromLua, IntoLua, Struct, export, module};
/// Lua's C API.
pub use lua_sys as sys;
pub use object::{
    AnyClass, ClassUsage, Foreign, HostType, InOut, LeakReport, Obj, ObjMut, ObjRef, Out,
    Ownership, PinSite, Root,
};
pub use reflect::{
    ArrayAccess, Category, Class, ConstantDef, Enum, EnumEntry, Extends, Field, FunctionDef,
    MapAccess, Member, Operator, ParamBuffer, ParamDef, ParamInfo, PropertyDef, Reflect, Signature,
    Storage, Struct, Type, TypeDef,
};
pub use script::ReloadReport;
#[cfg(feature = "watch")]
pub use script::ScriptWatcher;
#[doc(hidden)]
pub use script::native;
#[cfg(feature = "async")]
pub use script::{Async, Call, async_fn};
pub use script::{Completion, Pending, Task};
pub use script::{
    Delegate, DelegateArgs, DelegateRef, Multicast, MulticastRef, Slot, SlotRef, Subscription,
};
pub use script::{LeftOut, Lend, Saved, Saving, Scope, Spawn};
#[cfg(feature = "profiler")]
pub use tools::profiler::{Profile, Profiling};
pub use value::{
    Bytes, CallStack, Chunk, FromLua, FromLuaMulti, Function, HostFn, IntoLua, IntoLuaMulti, Iter,
    Key, LightUserdata, LuaString, MAX_DEPTH, Mode, Pairs, Resumed, Returns, ScopedFn, Shape,
    Table, Thread, Userdata, Value, Variadic, fallible,
};
pub use vm::{
    BACK_END, Clock, Frame, GcMode, HookEvent, HookOn, Libraries, Lua, StackGuard, ThreadStatus,
};
#[cfg(feature = "async")]
pub use workers::{Reply, Workers, WorkersBuilder};
