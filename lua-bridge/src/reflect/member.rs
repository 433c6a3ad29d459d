//! The members of a type, and the entries of an enum.

use super::function::{FunctionDef, push_default};
use super::property::{Access, Location, PropertyDef};
use super::ty::Type;
use crate::error::{Error, Result};
use crate::value::{IntoLua, Shape, exact_integer};
use crate::vm::{Lua, PushDefault, StackIndex};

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

/// The value of the entry that a slot names, by its value or its name.
pub(crate) fn entry_at<'a>(
    lua: &mut Lua,
    at: StackIndex,
    owner: &str,
    mut entries: impl Iterator<Item = (&'a str, i64)>,
) -> Result<i64> {
    let unknown = |shown: &[u8]| Error::unknown(&format!("{owner} entry"), shown);
    let found = match lua.bytes_at(at) {
        Some(name) => entries.find(|entry| entry.0.as_bytes() == name).ok_or_else(|| unknown(name)),
        None => {
            let value = exact_integer(lua, at, owner).map_err(|error| match lua.float_at(at) {
                Some(float) => unknown(float.to_string().as_bytes()),
                None => error,
            })?;
            let found = entries.find(|entry| entry.1 == value);
            found.ok_or_else(|| unknown(value.to_string().as_bytes()))
        }
    };
    found.map(|(_, value)| value)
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
    /// The type and location of a property that is stored in its owner.
    pub(crate) fn stored(&self) -> Option<(&Type, &Location)> {
        let Self::Property(property) = self else { return None };
        if let Access::Stored(ty, at) = property.access() { Some((ty, at)) } else { None }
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
