//! Annotations of the types that derive `FromLua` or `IntoLua`.
//!
//! `Host.T.Input` names the tables that the host accepts, and `Host.T.Table` those that it makes.
//! For a struct with named fields each is a class, and for any other type an alias.

use std::any::TypeId;

use super::functions::accepts_nil;
use super::shapes::{Flow, string_union};
use super::{Generator, text};
use crate::error::Result;
use crate::value::{ContentShape, FieldShape, Shape, TableForm, TableShape, Tagging, VariantShape};

/// How to declare a table of named fields.
struct Class {
    name: String,
    base: Option<String>,
    doc: &'static str,
    flow: Flow,
}

fn find(id: TypeId, is_input: bool) -> Option<&'static TableShape> {
    inventory::iter::<TableShape>().find(|it| (it.id)() == id && it.is_input == is_input)
}

impl Generator<'_> {
    /// The name of a struct's table in annotations, if it has one. It will be described, once.
    pub(super) fn mention_table(&mut self, id: TypeId, flow: Flow) -> Option<String> {
        let is_input = flow == Flow::ToHost;
        let table = find(id, is_input).or_else(|| find(id, !is_input))?;
        let mentioned = self.tables.iter().find(|(it, _)| std::ptr::eq(*it, table));
        if let Some((_, name)) = mentioned {
            return Some(name.clone());
        }
        let role = if table.is_input { "Input" } else { "Table" };
        let mut name = format!("{}.{}.{role}", self.prefix, text::type_word(table.name));
        // Structs of different modules can share a name.
        while self.tables.iter().any(|(_, taken)| *taken == name) {
            name.push('_');
        }
        self.tables.push((table, name.clone()));
        Some(name)
    }

    pub(super) fn describe_table(&mut self, table: &TableShape, name: &str) -> Result<()> {
        let flow = if table.is_input { Flow::ToHost } else { Flow::ToScript };
        // What the host makes, it takes back.
        let input = self.mention_table((table.id)(), Flow::ToHost).filter(|input| input != name);
        let class = Class { name: name.into(), base: input, doc: table.doc, flow };
        let meaning = match &table.form {
            TableForm::Struct(ContentShape::Fields(fields)) => {
                return self.describe_fields(&class, None, fields);
            }
            TableForm::Struct(content) => self.content_annotation(&class, content)?,
            TableForm::Enum(tagging, variants) => {
                let each = variants.iter().map(|it| self.variant_annotation(&class, *tagging, it));
                each.collect::<Result<Vec<_>>>()?.join("|")
            }
        };
        self.out.doc(table.doc);
        self.out.line(format_args!("---@alias {name} {meaning}\n"));
        Ok(())
    }

    /// The type of a variant with its tag. Named fields get a class, which is described here.
    fn variant_annotation(
        &mut self,
        owner: &Class,
        tagging: Tagging,
        variant: &VariantShape,
    ) -> Result<String> {
        let within = |owner: &String| format!("{owner}.{}", text::type_word(variant.name));
        let (name, base) = (within(&owner.name), owner.base.as_ref().map(within));
        let class = Class { name, base, doc: variant.doc, flow: owner.flow };
        let literal = string_union([variant.name].into_iter());
        Ok(match (tagging, &variant.content) {
            (Tagging::External, ContentShape::Unit) => literal,
            (Tagging::Internal { tag } | Tagging::Adjacent { tag, .. }, ContentShape::Unit) => {
                table_of(&[(tag, literal)])
            }
            (Tagging::External, content) => {
                table_of(&[(variant.name, self.content_annotation(&class, content)?)])
            }
            (Tagging::Adjacent { tag, content: key }, content) => {
                table_of(&[(tag, literal), (key, self.content_annotation(&class, content)?)])
            }
            (Tagging::Untagged, content) => self.content_annotation(&class, content)?,
            (Tagging::Internal { tag }, ContentShape::Fields(fields)) => {
                self.describe_fields(&class, Some((tag, &literal)), fields)?;
                class.name
            }
            (Tagging::Internal { tag }, ContentShape::Value(shape)) => {
                let fields = struct_fields(&shape(), class.flow).unwrap_or_default();
                self.describe_fields(&class, Some((tag, &literal)), fields)?;
                class.name
            }
        })
    }

    /// The type of what a struct or variant holds. Named fields are described here, as `class`.
    fn content_annotation(&mut self, class: &Class, content: &ContentShape) -> Result<String> {
        match content {
            ContentShape::Unit => Ok("nil".into()),
            ContentShape::Value(shape) => self.annotation(&shape(), class.flow),
            ContentShape::Fields(fields) => {
                self.describe_fields(class, None, fields).map(|()| class.name.clone())
            }
        }
    }

    /// `tag` is the key and the type of a field that comes before the others.
    fn describe_fields(
        &mut self,
        class: &Class,
        tag: Option<(&str, &str)>,
        fields: &[FieldShape],
    ) -> Result<()> {
        self.out.doc(class.doc);
        let base = class.base.as_ref().map(|base| format!(" : {base}")).unwrap_or_default();
        self.out.line(format_args!("---@class {}{base}", class.name));
        if let Some((tag, ty)) = tag
            && let Some(key) = plain_key(tag)
        {
            self.out.line(format_args!("---@field public {key} {ty}"));
        }
        for field in fields {
            let shape = (field.shape)();
            let is_optional = match class.flow {
                Flow::ToHost => field.has_default || accepts_nil(&shape),
                Flow::ToScript => matches!(shape, Shape::Optional(_)),
            };
            let ty = self.annotation(&shape, class.flow)?;
            let ty = ty.strip_suffix("|nil").unwrap_or(&ty);
            let mark = if is_optional { "?" } else { "" };
            if let Some(key) = plain_key(field.name) {
                self.out.doc(field.doc);
                self.out.line(format_args!("---@field public {key}{mark} {ty}"));
            }
        }
        self.out.line("");
        Ok(())
    }
}

/// The named fields of a derived struct, if that is what a shape stands for.
fn struct_fields(shape: &Shape, flow: Flow) -> Option<&'static [FieldShape]> {
    let Shape::Rust(id) = shape else { return None };
    match find(*id, flow == Flow::ToHost)?.form {
        TableForm::Struct(ContentShape::Fields(fields)) => Some(fields),
        _ => None,
    }
}

/// A name as a key. Annotations have no escapes, so a name that needs one is left out.
fn plain_key(name: &str) -> Option<String> {
    Some(text::key(name)).filter(|key| !key.contains('\\'))
}

/// The type of a table with these keys and types.
fn table_of(fields: &[(&str, String)]) -> String {
    let each = fields.iter().map(|(name, ty)| Some(format!("{}: {ty}", plain_key(name)?)));
    each.collect::<Option<Vec<_>>>()
        .map_or("table".into(), |all| format!("{{ {} }}", all.join(", ")))
}
