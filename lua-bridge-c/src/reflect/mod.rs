//! Turns the host's descriptors into the bridge's, and stores values as C sees them.

mod string;

mod array;

mod map;

mod storage;

mod containers;

mod function;

mod variadic;

mod members;

mod types;

mod spelling;

mod catalog;

pub use array::*;
pub use catalog::*;
pub use containers::*;
pub use function::*;
pub use map::*;
pub use members::*;
pub use storage::*;
pub use string::*;
pub use types::*;
pub use variadic::*;
