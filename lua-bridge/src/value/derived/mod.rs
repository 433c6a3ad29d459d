//! What `#[derive(FromLua)]` and `#[derive(IntoLua)]` call.

mod fields;

pub use self::fields::{FieldShape, Fields, FromFields, IntoFields, TableShape};
