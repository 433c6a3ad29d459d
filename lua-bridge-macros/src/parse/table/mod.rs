//! The input of `#[derive(FromLua)]` and `#[derive(IntoLua)]`.

mod variants;

use syn::spanned::Spanned;
use syn::{
    Data, DataStruct, DeriveInput, Fields, FieldsNamed, FieldsUnnamed, Type, parse_quote_spanned,
};

use super::attributes::doc;
use super::naming::Case;
use super::options::Options;
use super::refuse_generics;
use crate::errors::Errors;
use crate::model::{NamedFields, Table, TableField, TableForm};

pub fn table(input: &DeriveInput, errors: &mut Errors) -> Option<Table> {
    refuse_generics(&input.generics, errors);
    let mut options = Options::of(&input.attrs, errors);
    let name = Case::UNCHANGED.name(&input.ident, &mut options);
    let form = match &input.data {
        Data::Struct(DataStruct { fields: Fields::Named(fields), .. }) => {
            let case = Case::of(&mut options);
            options.finish("a table");
            TableForm::Struct(named_fields(fields, case, errors))
        }
        Data::Struct(DataStruct { fields: Fields::Unnamed(fields), .. }) => {
            options.finish("a tuple struct");
            TableForm::TupleStruct(unnamed_fields(fields, errors))
        }
        Data::Enum(data) => variants::enumeration(data, options),
        _ => {
            errors.at(&input.ident, "this derive takes an enum, or a struct that has fields");
            return None;
        }
    };
    Some(Table { ident: input.ident.clone(), name, doc: doc(&input.attrs), form })
}

fn named_fields(fields: &FieldsNamed, case: Case, errors: &mut Errors) -> NamedFields {
    let mut all = NamedFields { fields: Vec::new(), skipped: Vec::new() };
    for field in &fields.named {
        let (Some(ident), ty) = (field.ident.clone(), field.ty.clone()) else { continue };
        let mut options = Options::of(&field.attrs, errors);
        if options.sole_flag("skip") {
            all.skipped.push(ident);
            continue;
        }
        let name = case.name(&ident, &mut options);
        let default = options.flag_or_expr("default").map(|given| {
            given.unwrap_or_else(
                || parse_quote_spanned!(ty.span()=> ::core::default::Default::default()),
            )
        });
        options.finish("a table's field");
        all.fields.push(TableField { ident, ty, name, doc: doc(&field.attrs), default });
    }
    all
}

fn unnamed_fields(fields: &FieldsUnnamed, errors: &mut Errors) -> Vec<Type> {
    for field in &fields.unnamed {
        Options::of(&field.attrs, errors).finish("an unnamed field");
    }
    fields.unnamed.iter().map(|field| field.ty.clone()).collect()
}
