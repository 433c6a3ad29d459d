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

pub use self::containers::ArrayAccess;
pub(crate) use self::export::exports;
pub use self::export::{Export, Target};
pub use self::function::{FunctionDef, Operator, ParamInfo};
pub(crate) use self::kinds::entry_at;
pub use self::kinds::{Class, Enum, Extends, Reflect, Struct};
pub use self::maps::MapAccess;
pub(crate) use self::maps::{KeyIdentity, Map};
pub use self::member::{ConstantDef, EnumEntry, Member};
pub(crate) use self::owned::Owned;
pub(crate) use self::property::{Access, Location, check_fit};
pub use self::property::{Field, PropertyDef};
pub(crate) use self::signature::SmallBuffer;
pub use self::signature::{ParamBuffer, ParamDef, Signature};
pub use self::storage::Storage;
pub use self::ty::Type;
pub(crate) use self::ty::{Codec, Kind, Scalar, TypeKey, with_scalar};
pub(crate) use self::type_def::BaseName;
pub use self::type_def::{Category, TypeDef};
