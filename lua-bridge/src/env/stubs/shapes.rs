//! The annotation for each `Shape`.

use super::{Generator, text};
use crate::error::Result;
use crate::object::type_of_shape;
use crate::reflect::Category;
use crate::value::Shape;

/// Which way a value goes. The host accepts more forms than it produces.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Flow {
    ToHost,
    ToScript,
}

impl Generator<'_> {
    pub(super) fn annotation(&mut self, shape: &Shape, flow: Flow) -> Result<String> {
        Ok(match shape {
            Shape::Any => "any".into(),
            Shape::Boolean => "boolean".into(),
            Shape::Integer => "integer".into(),
            Shape::Number => "number".into(),
            Shape::String => "string".into(),
            Shape::Table => "table".into(),
            Shape::Function => "function".into(),
            Shape::Iterator(items) => {
                let items = items.iter().map(|item| self.annotation(item, flow));
                format!("fun(): {}", items.collect::<Result<Vec<_>>>()?.join(", "))
            }
            Shape::Thread => "thread".into(),
            Shape::Userdata => "userdata".into(),
            Shape::LightUserdata => "lightuserdata".into(),
            Shape::Object => "Bridge.Object".into(),
            Shape::Named(_) | Shape::Rust(_) => match (type_of_shape(self.lua, shape)?, shape) {
                (Some(meta), _) => match (self.mention(&meta), meta.category, flow) {
                    (name, Some(Category::Enum), Flow::ToHost) => format!("{name}|{name}.Name"),
                    (name, ..) => name,
                },
                (None, Shape::Rust(id)) => self.mention_table(*id, flow).unwrap_or("any".into()),
                (None, _) => "any".into(),
            },
            Shape::Optional(inner) => format!("{}|nil", self.annotation(inner, flow)?),
            Shape::Array(element) => match self.annotation(element, flow)? {
                union if union.contains('|') || union.starts_with('[') => format!("({union})[]"),
                single => format!("{single}[]"),
            },
            Shape::Tuple(parts) => {
                let parts = parts.iter().map(|part| self.annotation(part, flow));
                format!("[{}]", parts.collect::<Result<Vec<_>>>()?.join(", "))
            }
            // Scripts index a map by any form of its key.
            Shape::Map(key, value) => {
                let key = self.annotation(key, Flow::ToHost)?;
                format!("table<{key}, {}>", self.annotation(value, flow)?)
            }
            Shape::Set(key) => format!("table<{}, boolean>", self.annotation(key, Flow::ToHost)?),
            Shape::Variadic(each) => self.annotation(each, flow)?,
            // A property of such a shape gets a class of its own.
            Shape::Multicast(_) | Shape::Delegate(..) => "any".into(),
        })
    }
}

/// The type of exactly these strings. Annotations have no escapes, so odd ones make it `string`.
pub(super) fn string_union<'a>(texts: impl Iterator<Item = &'a str>) -> String {
    let literal = |text| Some(text::quoted(text)).filter(|it| !it.contains('\\'));
    let literals = texts.map(literal).collect::<Option<Vec<_>>>();
    literals.filter(|all| !all.is_empty()).map_or("string".into(), |all| all.join("|"))
}
