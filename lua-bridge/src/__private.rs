//! What the macros' output calls. None of it is part of the stable API.

pub use inventory;

pub use crate::reflect::{Export, Target};
pub use crate::value::Exit;
pub use crate::vm::StackIndex;

/// Lets a macro write any type where a path is needed.
pub type Same<T> = T;
