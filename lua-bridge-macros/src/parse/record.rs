//! The input of `#[derive(Struct)]` and `#[derive(Class)]`.

use syn::parse::ParseStream;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Ident, Index, LitStr, Member, Token, Type, parse_quote};

use super::attributes::doc;
use super::generics::{has_types, instance};
use super::naming::Case;
use super::options::Options;

use crate::errors::Errors;
use crate::model::{Category, Field, Record, Subject};
use crate::types::{Marker, last_segment};

pub fn record(input: &DeriveInput, category: Category, errors: &mut Errors) -> Option<Record> {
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
    let subject = subject(input, category, &mut options);
    let name = match &subject {
        // Each instance has a name of its own.
        Subject::Generic(_) => Case::UNCHANGED.spell(&input.ident),
        Subject::Foreign(ty) => Case::UNCHANGED
            .name(last_segment(ty).map_or(&input.ident, |it| &it.ident), &mut options),
        _ => Case::UNCHANGED.name(&input.ident, &mut options),
    };
    let mut record = Record {
        category,
        ident: input.ident.clone(),
        subject,
        name,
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

fn subject(input: &DeriveInput, category: Category, options: &mut Options) -> Subject {
    let DeriveInput { ident, generics, .. } = input;
    if generics.params.is_empty() {
        let foreign = options.string("foreign").and_then(|it| options.errors.absorb(it.parse()));
        return foreign.map_or(Subject::Own, Subject::Foreign);
    }
    if !has_types(generics) {
        if category == Category::Struct {
            options.errors.at(
                generics,
                "scripts keep copies of a struct, so it cannot borrow; derive `Class`, and lend it",
            );
        }
        return Subject::Borrowing(generics.params.len());
    }
    let named = |input: ParseStream| {
        Ok((input.parse::<Ident>()?, input.parse::<Token![=]>()?, input.parse::<Type>()?))
    };
    let form = format!("(Name = {ident}<..>, ..)");
    let given = options.list_of("instances", &form, named).unwrap_or_default();
    if given.is_empty() {
        options.errors.at(generics, format!("scripts see each instance of a generic type by a name; list them in `#[lua(instances{form})]`"));
    }
    let (_, arguments, _) = generics.split_for_impl();
    let pattern = parse_quote!(#ident #arguments);
    let each = |(name, _, ty)| {
        (Case::UNCHANGED.spell(&name), instance(generics, &pattern, ty, options.errors))
    };
    Subject::Generic(given.into_iter().map(each).collect())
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
