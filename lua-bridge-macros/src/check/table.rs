//! The rules for `#[derive(FromLua)]` and `#[derive(IntoLua)]`.

use syn::{Ident, Type};

use super::distinct;
use crate::errors::Errors;
use crate::model::{NamedFields, Table, TableForm, TableVariant, Tagging, VariantContent};

/// Unnamed fields convert as a tuple, and this is the longest that does.
const MAX_UNNAMED: usize = 16;

pub fn table(table: &Table, errors: &mut Errors) {
    match &table.form {
        TableForm::Struct(fields) => named(fields, errors),
        TableForm::TupleStruct(types) => unnamed(&table.ident, types, errors),
        TableForm::Enum(tagging, variants) => {
            if variants.is_empty() {
                errors.at(&table.ident, "an enum needs at least one variant to convert");
            }
            distinct("variant", variants.iter().map(|variant| &variant.name), errors);
            for variant in variants {
                match &variant.content {
                    VariantContent::Unit => {}
                    VariantContent::Unnamed(types) => unnamed(&variant.ident, types, errors),
                    VariantContent::Named(fields) => named(fields, errors),
                }
            }
            tags(tagging, variants, errors);
        }
    }
}

fn named(NamedFields { fields, .. }: &NamedFields, errors: &mut Errors) {
    distinct("field", fields.iter().map(|field| &field.name), errors);
}

fn unnamed(owner: &Ident, types: &[Type], errors: &mut Errors) {
    if !(1..=MAX_UNNAMED).contains(&types.len()) {
        errors.at(owner, format!("only 1 to {MAX_UNNAMED} unnamed fields convert"));
    }
}

fn tags(tagging: &Tagging, variants: &[TableVariant], errors: &mut Errors) {
    let units = variants.iter().filter(|it| matches!(it.content, VariantContent::Unit));
    match tagging {
        Tagging::External => {}
        Tagging::Internal { tag } => {
            for variant in variants {
                match &variant.content {
                    VariantContent::Unnamed(types) if types.len() > 1 => errors.at(
                        &variant.ident,
                        "a tuple variant has no place for a tag; name its fields, or add `content`",
                    ),
                    VariantContent::Named(NamedFields { fields, .. }) => {
                        for field in fields.iter().filter(|it| it.name.value() == tag.value()) {
                            errors.at(&field.name, "this field has the same key as the tag");
                        }
                    }
                    _ => {}
                }
            }
        }
        Tagging::Adjacent { tag, content } => {
            if tag.value() == content.value() {
                errors.at(content, "`tag` and `content` must differ");
            } else if units.count() == variants.len() {
                errors.at(content, "`content` has no effect, since no variant has fields");
            }
        }
        Tagging::Untagged => {
            for variant in units.skip(1) {
                errors.at(
                    &variant.ident,
                    "an untagged enum can have only one unit variant, which is nil",
                );
            }
        }
    }
}
