//! The input of `#[derive(Struct)]` and `#[derive(Class)]`.

use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Index, LitStr, Member};

use super::attributes::doc;
use super::naming::Case;
use super::options::Options;
use super::refuse_generics;
use crate::errors::Errors;
use crate::model::{Category, Field, Record};
use crate::types::Marker;

pub fn record(input: &DeriveInput, category: Category, errors: &mut Errors) -> Option<Record> {
    refuse_generics(&input.generics, errors);
    let data = match &input.data {
        Data::Struct(data) => data,
        Data::Enum(data) => {
            errors.at(data.enum_token, "this derive takes a struct; an enum derives `Enum`");
            return None;
        }
        Data::Union(data) => {
            errors.at(data.union_token, "a union cannot be exported");
            return None;
        }
    };
    let mut options = Options::of(&input.attrs, errors);
    let mut record = Record {
        category,
        ident: input.ident.clone(),
        name: Case::UNCHANGED.name(&input.ident, &mut options),
        doc: doc(&input.attrs),
        module: None,
        locate: None,
        locate_shared: None,
        heap_size: None,
        bases: Vec::new(),
        fields: Vec::new(),
    };
    let case = Case::of(&mut options);
    record.heap_size = options.expr("heap_size");
    if category == Category::Class {
        record.module = options.string("module");
        record.locate = options.expr("locate");
        record.locate_shared = options.expr("locate_shared");
        options.finish("a class");
    } else {
        options.finish("a struct");
    }
    for (field, index) in data.fields.iter().zip(0..) {
        let position = Member::Unnamed(Index { index, span: field.ty.span() });
        let member = field.ident.clone().map_or(position, Member::Named);
        add_field(&mut record, field, member, case, errors);
    }
    Some(record)
}

fn add_field(
    record: &mut Record,
    field: &syn::Field,
    member: Member,
    case: Case,
    errors: &mut Errors,
) {
    let is_class = record.category == Category::Class;
    let mut options = Options::of(&field.attrs, errors);
    if options.sole_flag("skip") {
        return;
    }
    if is_class && options.sole_flag("base") {
        return record.bases.push((member, field.ty.clone()));
    }
    let name = options.string("name").or_else(|| Some(case.spell(field.ident.as_ref()?)));
    let (mut read_only, mut params) = (false, None);
    if matches!(Marker::of(&field.ty), Some(Marker::Multicast | Marker::Delegate)) {
        let spell = |name| Case::UNCHANGED.spell(&name);
        params =
            options.list("params").map(|list| list.into_iter().map(spell).collect::<Vec<LitStr>>());
        options.finish("a delegate");
    } else {
        read_only = options.flag("read_only").is_some();
        options.finish(if is_class { "a class's field" } else { "a struct's field" });
    }
    let Some(name) = name else {
        let message = "a field without a name needs `#[lua(name = \"..\")]` or `#[lua(skip)]`";
        return errors.at(&field.ty, message);
    };
    let (vis, ty, doc) = (field.vis.clone(), field.ty.clone(), doc(&field.attrs));
    record.fields.push(Field { member, vis, ty, name, doc, read_only, params });
}
