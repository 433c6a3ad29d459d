//! Descriptors of the host's types, properties and functions. They hold no Lua state.

mod containers;
mod export;
mod function;
mod kinds;
mod maps;
mod member;
mod owned;
mod property;
mod signature;
mod storage;
mod ty;
mod type_def;

pub use containers::ArrayAccess;
pub(crate) use containers::OptionAccess;
pub(crate) use export::exports;
pub use export::{Export, Target};
pub use function::{FunctionDef, Operator, ParamInfo};
pub(crate) use kinds::entry_at;
pub use kinds::{Class, Enum, Extends, Reflect, Struct};
pub use maps::MapAccess;
pub(crate) use maps::{KeyIdentity, Map};
pub use member::{ConstantDef, EnumEntry, Member};
pub(crate) use owned::Owned;
pub(crate) use property::{Access, Location, check_fit};
pub use property::{Field, PropertyDef};
pub(crate) use signature::SmallBuffer;
pub use signature::{ParamBuffer, ParamDef, Signature};
pub use storage::Storage;
pub use ty::Type;
pub(crate) use ty::{Codec, Kind, Scalar, TypeKey, with_scalar};
pub(crate) use type_def::BaseName;
pub use type_def::{Category, TypeDef};
