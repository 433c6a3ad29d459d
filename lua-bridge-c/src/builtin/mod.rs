//! The strings and containers that this library stores for the host.

mod string;

mod array;

mod map;

pub use array::*;
pub use map::*;
pub use string::*;
