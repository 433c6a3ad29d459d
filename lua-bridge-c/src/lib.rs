//! The C API of lua-bridge, on its public Rust API alone. `include/lua_bridge.h` is the manual,
//! and is generated from these modules, in the order of their `mod` lines.
//!
//! # Layers
//!
//! Each file imports only from those before it in this table.
//!
//! | Layer | Files, lowest first |
//! |---|---|
//! | The boundary | `input`, `status`, `callback`, `handles` |
//! | An env's state | `c_type`, `context` |
//! | Values | `owning`, `value`, `results`, `latent`; in `builtin/`: `string`, `array`, `map` |
//! | Descriptors | In `reflect/`: `builder`, `storage`, `containers`, `converted`, `params`, `thunk`, `variadic`, `function`, `members`, `resolver`, `spelling`, `types`, `loader`, `define` |
//! | The other API functions | `calls`, `objects`, `pointers`, `trace`, `events`, `tasks`, `modules`, `saves`, `tools`, `raw`, `config`, `env`, `threads` |
//!
//! One call goes up, through a callback: `Context::c_type` asks `loader` for a type that it has not
//! seen. A value names its type, and a type's descriptor holds values.
//!
//! # Safety
//!
//! Every `unsafe extern "C"` function requires that the host keeps these rules, which restate the
//! header. The `SAFETY` comments cite them by name. A pointer may be null unless a rule says more.
//!
//! | Rule | The host ensures that |
//! |---|---|
//! | Strings | An `lb_name` is NUL-terminated, and an `lb_str` has `len` bytes. Both last for the call |
//! | Arrays | A pointer that comes with a count starts that many values, which last for the call |
//! | Descriptors | A descriptor has as many bytes as its `size` says. It and all that it points to last for the call, or after `lb_export` until the process ends |
//! | Values | An `lb_value`'s `kind` names the field that is set. A `void *` points to a value of the type that the call, event or container names. Only this library changes the fields of an `lb_string`, `lb_array` or `lb_map` |
//! | Layouts | The sizes, offsets and types in a descriptor are those of the host's C type |
//! | Callbacks | A callback does what its documentation says, and never calls `longjmp` or throws |
//! | Objects | An object's memory stays put until it is destroyed, or for the lifetime that it was shown with. Only a part's overlaps another object's |
//! | Threads | Once an env is detached, the host uses what points into it, such as an `lb_array`, only on the thread that attaches it |
//! | States | A `lua_State` is the running thread, or the main thread while none runs |
//! | Unsafe features | It meets the contract of the Rust method behind each `LB_UNSAFE_` flag, `lb_preload` and `lb_set_native_stack` |
//!
//! The `lb_` types that hold pointers have private fields, so each value comes from the host, under
//! these rules, or from an `unsafe` constructor. That is why reading one during the call is safe.

#![allow(non_camel_case_types, reason = "these are the names in the header")]
#![allow(
    clippy::missing_safety_doc,
    reason = "the header states the rules once, for all functions"
)]

mod input;

mod status;

mod callback;

mod handles;

mod c_type;

mod context;

mod config;

mod env;
mod guest;

mod threads;

mod owning;

mod value;

mod results;

mod calls;

mod builtin;

mod reflect;

mod objects;

mod pointers;

mod trace;

mod events;

mod tasks;

mod latent;

mod modules;

mod saves;

mod tools;

mod raw;

pub use builtin::*;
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
pub use pointers::*;
pub use raw::*;
pub use reflect::*;
pub use saves::*;
pub use status::*;
pub use tasks::*;
pub use threads::*;
pub use tools::*;
pub use trace::*;
pub use value::*;
