//! What `#[derive(FromLua)]` and `#[derive(IntoLua)]` call.
//!
//! Any crate can implement the traits here by hand, so the stack's balance never depends on them.

#![allow(missing_docs, reason = "only the macros' output uses these")]

mod fields;
mod newtypes;
mod read_variant;
mod shapes;
mod tagging;
mod untagged;
mod write_variant;

pub use self::fields::{Fields, FromFields, IntoFields};
pub use self::newtypes::{FromInner, IntoInner, inner_is_gone, inner_needs_null};
#[cfg(feature = "serde")]
pub(crate) use self::read_variant::split_variant;
pub use self::read_variant::{FromVariant, VariantContent};
pub use self::shapes::{
    ContentShape, FieldShape, TableForm, TableShape, VariantShape, accepted_shape, produced_shape,
};
pub use self::tagging::{OrNull, Tagging, Variants};
pub(super) use self::untagged::Findings;
pub use self::write_variant::{IntoVariant, VariantOutput};
