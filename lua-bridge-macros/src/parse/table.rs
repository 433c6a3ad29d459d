//! The input of `#[derive(FromLua)]` and `#[derive(IntoLua)]`.

use syn::{Data, DataStruct, DeriveInput, Fields, parse_quote_spanned, spanned::Spanned};

use super::attributes::doc;
use super::naming::Case;
use super::options::Options;
use super::refuse_generics;
use crate::errors::Errors;
use crate::model::{Table, TableField};

pub fn table(input: &DeriveInput, errors: &mut Errors) -> Option<Table> {
    refuse_generics(&input.generics, errors);
    let Data::Struct(DataStruct { fields: Fields::Named(fields), .. }) = &input.data else {
        errors.at(&input.ident, "only a struct with named fields converts as a table");
        return None;
    };
    let mut options = Options::of(&input.attrs, errors);
    let mut table = Table {
        ident: input.ident.clone(),
        name: Case::UNCHANGED.name(&input.ident, &mut options),
        doc: doc(&input.attrs),
        fields: Vec::new(),
        skipped: Vec::new(),
    };
    let case = Case::of(&mut options);
    options.finish("a table");
    for field in &fields.named {
        let (ident, ty) = (field.ident.clone()?, field.ty.clone());
        let mut options = Options::of(&field.attrs, errors);
        if options.sole_flag("skip") {
            table.skipped.push(ident);
            continue;
        }
        let name = case.name(&ident, &mut options);
        let default = options.flag_or_expr("default").map(|given| {
            given.unwrap_or_else(
                || parse_quote_spanned!(ty.span()=> ::core::default::Default::default()),
            )
        });
        options.finish("a table's field");
        table.fields.push(TableField { ident, ty, name, doc: doc(&field.attrs), default });
    }
    Some(table)
}
