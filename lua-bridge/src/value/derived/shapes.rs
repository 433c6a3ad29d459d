//! What the derives tell stubs about a type.

use std::any::TypeId;

use super::tagging::Tagging;
use crate::value::element::{FromElement, IntoElement};
use crate::value::shape::Shape;

/// How a type converts in one direction.
#[derive(Debug)]
pub struct TableShape {
    pub id: fn() -> TypeId,
    pub name: &'static str,
    pub doc: &'static str,
    /// Whether this is what `FromLua` accepts, rather than what `IntoLua` produces.
    pub is_input: bool,
    pub form: TableForm,
}

inventory::collect!(TableShape);

#[derive(Debug)]
pub enum TableForm {
    Struct(ContentShape),
    Enum(Tagging, &'static [VariantShape]),
}

/// What a struct or a variant holds.
#[derive(Debug)]
pub enum ContentShape {
    Unit,
    /// One unnamed field, or the tuple of several.
    Value(fn() -> Shape),
    Fields(&'static [FieldShape]),
}

#[derive(Debug)]
pub struct VariantShape {
    pub name: &'static str,
    pub doc: &'static str,
    pub content: ContentShape,
}

#[derive(Debug)]
pub struct FieldShape {
    pub name: &'static str,
    pub doc: &'static str,
    pub shape: fn() -> Shape,
    pub has_default: bool,
}

pub fn accepted_shape<T: FromElement>() -> Shape {
    T::accepted()
}

pub fn produced_shape<T: IntoElement>() -> Shape {
    T::produced()
}
