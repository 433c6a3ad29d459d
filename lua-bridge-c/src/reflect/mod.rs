//! Turns the host's descriptors into the bridge's definitions.

mod builder;

mod storage;

mod containers;

mod converted;

mod params;

mod thunk;

mod variadic;

mod function;

mod members;

mod resolver;

mod spelling;

mod types;

mod loader;

mod define;

pub use containers::*;
pub use converted::*;
pub use define::*;
pub use function::*;
pub(crate) use loader::install_loader;
pub use members::*;
pub use params::*;
pub use resolver::*;
pub use storage::*;
pub use thunk::*;
pub use types::*;
pub use variadic::*;
