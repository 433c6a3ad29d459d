//! The input of `#[derive(Enum)]`.

use proc_macro2::TokenTree;
use syn::{Attribute, Data, DeriveInput, Fields, Meta, Variant};

use super::attributes::doc;
use super::naming::Case;
use super::options::Options;
use super::refuse_generics;
use crate::errors::Errors;
use crate::model::{Entry, Enum};

pub fn enumeration(input: &DeriveInput, errors: &mut Errors) -> Option<Enum> {
    refuse_generics(&input.generics, errors);
    let Data::Enum(data) = &input.data else {
        errors.at(&input.ident, "this derive takes an enum; a struct derives `Struct` or `Class`");
        return None;
    };
    let mut options = Options::of(&input.attrs, errors);
    let name = Case::UNCHANGED.name(&input.ident, &mut options);
    let case = Case::of(&mut options);
    options.finish("an enum");
    Some(Enum {
        ident: input.ident.clone(),
        name,
        doc: doc(&input.attrs),
        is_wide: input.attrs.iter().any(is_wide_repr),
        entries: data.variants.iter().map(|variant| entry(variant, case, errors)).collect(),
    })
}

fn entry(variant: &Variant, case: Case, errors: &mut Errors) -> Entry {
    if !matches!(variant.fields, Fields::Unit) {
        errors.at(&variant.fields, "scripts see a variant as an integer, so it cannot have fields");
    }
    let mut options = Options::of(&variant.attrs, errors);
    let name = case.name(&variant.ident, &mut options);
    options.finish("a variant");
    Entry { ident: variant.ident.clone(), name, doc: doc(&variant.attrs) }
}

fn is_wide_repr(attr: &Attribute) -> bool {
    let is_wide = |token| match token {
        TokenTree::Ident(name) => ["u64", "usize", "i128", "u128"].iter().any(|wide| name == wide),
        // A type that `macro_rules` passed in, or an alignment.
        TokenTree::Group(_) => true,
        _ => false,
    };
    matches!(&attr.meta, Meta::List(list)
        if list.path.is_ident("repr") && list.tokens.clone().into_iter().any(is_wide))
}
