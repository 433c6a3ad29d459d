//! The members of a type, and the entries of an enum.

use super::function::{FunctionDef, push_default};
use super::property::{Location, PropertyDef};
use super::ty::Type;
use crate::value::{IntoLua, Shape};
use crate::vm::PushDefault;

/// One entry of an enum.
#[derive(Clone, Debug)]
pub struct EnumEntry {
    name: String,
    value: i64,
    doc: String,
}

impl EnumEntry {
    /// Describes an entry.
    pub fn new(name: impl Into<String>, value: i64) -> Self {
        Self { name: name.into(), value, doc: String::new() }
    }

    named_and_documented!();

    /// The value that scripts see.
    pub fn value(&self) -> i64 {
        self.value
    }
}

/// A named value on a type's table.
#[derive(Clone)]
pub struct ConstantDef {
    name: String,
    doc: String,
    shape: Shape,
    pub(crate) push: PushDefault,
}

impl ConstantDef {
    /// Describes a constant. Each read of a struct or container gives a fresh copy.
    pub fn new<T: IntoLua + Clone + 'static>(name: impl Into<String>, value: T) -> Self {
        Self {
            name: name.into(),
            doc: String::new(),
            shape: T::produces(),
            push: push_default(value),
        }
    }

    named_and_documented!();

    /// What scripts see.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }
}

/// A member of a type.
#[derive(Clone)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "users match on the variants, so none can be boxed")]
pub enum Member {
    /// A property, field, delegate or slot.
    Property(PropertyDef),
    /// A method or static function.
    Function(FunctionDef),
    /// A constant.
    Constant(ConstantDef),
}

impl Member {
    /// The type and place of a field that holds a value.
    pub(crate) fn stored(&self) -> Option<(&Type, &Location)> {
        if let Self::Property(property) = self { property.field_of() } else { None }
    }

    /// The name that scripts see.
    pub fn name(&self) -> &str {
        match self {
            Self::Property(property) => property.name(),
            Self::Function(function) => function.name(),
            Self::Constant(constant) => &constant.name,
        }
    }
}

impl std::fmt::Debug for Member {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Member").field(&self.name()).finish()
    }
}
