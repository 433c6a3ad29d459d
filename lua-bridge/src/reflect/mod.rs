//! Descriptors of the host's types, properties and functions. They hold no Lua state.
//!
//! The object layer reads and writes the host's memory as these say, so memory safety depends on
//! every file here. Other layers cannot write the fields that it depends on.
#![allow(unsafe_code)]

pub(crate) use self::codec::{Codec, Scalar, with_scalar};
pub use self::containers::ArrayAccess;
pub(crate) use self::containers::{Array, OptionAccess};
pub(crate) use self::export::exports;
pub use self::export::{Export, Target};
pub use self::foreign::ForeignField;
pub use self::function::{FunctionDef, ParamInfo};
#[cfg(feature = "bevy_reflect")]
pub(crate) use self::indirect::{Indirect, StoredAt};
pub use self::kinds::{Class, Enum, Extends, Reflect, Struct};
pub use self::lent::{Family, Lent, Unsized};
pub use self::operator::Operator;

pub(crate) use self::bases::Route;
pub(crate) use self::lent::{is_wide, typed_address};
pub use self::maps::MapAccess;
pub(crate) use self::maps::{KeyIdentity, Map};
pub(crate) use self::member::entry_at;
pub use self::member::{ConstantDef, EnumEntry, Member};
pub(crate) use self::property::{Access, Location, Replace, check_fit};
pub use self::property::{Field, PropertyDef};
pub(crate) use self::signature::SmallBuffer;
pub use self::signature::{ParamBuffer, ParamDef, Signature};
pub use self::storage::Storage;
pub use self::ty::Type;
pub(crate) use self::ty::{Kind, TypeKey};
pub(crate) use self::type_def::{BaseName, TypeMemory};
pub use self::type_def::{Category, TypeDef};
pub(crate) use self::values::{Owned, Structs, ValuePtr};

/// Implements the methods that every descriptor with a `name` and a `doc` has.
macro_rules! named_and_documented {
    () => {
        /// The name that scripts see.
        pub fn name(&self) -> &str {
            &self.name
        }

        /// The text that editors show.
        pub fn doc(&self) -> &str {
            &self.doc
        }

        /// Sets the text that editors show.
        #[must_use = "this returns the descriptor"]
        pub fn with_doc(self, doc: impl Into<String>) -> Self {
            Self { doc: doc.into(), ..self }
        }
    };
}

mod bases;
mod codec;
mod containers;
mod export;
mod foreign;
mod function;
mod indirect;
mod kinds;
mod lent;
mod maps;
mod member;
mod operator;
mod property;
mod row;
mod signature;
mod storage;
mod ty;
mod type_def;
mod values;
