//! The rules for derived types.

use quote::ToTokens;
use syn::Member;

use super::distinct;
use crate::adaptation::Copying;
use crate::errors::Errors;
use crate::model::{Category, Enum, Field, Record, Subject};
use crate::types::{
    Marker, arguments, find, is_mutable_reference, is_sized, reference, tuple_length,
};

pub fn enumeration(model: &Enum, errors: &mut Errors) {
    if model.entries.is_empty() {
        errors.at(&model.ident, "an exported enum needs at least one variant");
    }
    distinct("entry", model.entries.iter().map(|entry| &entry.name), errors);
}

pub fn record(record: &Record, errors: &mut Errors) {
    if let (None, Some(shared)) = (&record.locate, &record.locate_shared) {
        errors.at(shared, "`locate_shared` needs `locate` too");
    }
    for (member, _) in record.bases.iter().skip(1) {
        errors.at(member, "a class has only one base");
    }
    if let Subject::Borrowing(_) = record.subject {
        borrowing(record, errors);
    }
    let has_markers = record.category == Category::Class
        && matches!(record.subject, Subject::Own | Subject::Generic(_));
    for field in &record.fields {
        match Marker::of(&field.ty) {
            Some(_) if record.category == Category::Class && !has_markers => errors
                .at(&field.ty, "a foreign class, or one with lifetimes, has no delegates or slots"),
            Some(kind) if has_markers => marker(field, kind, errors),
            _ => {
                if let Some(misplaced) = find(&field.ty, |ty| Marker::of(ty).is_some()) {
                    errors.at(misplaced, "a delegate or slot must be a direct field of a class");
                }
            }
        }
    }
    distinct("member", record.fields.iter().map(|field| &field.name), errors);
}

fn borrowing(record: &Record, errors: &mut Errors) {
    let options =
        [&record.locate, &record.heap_size].into_iter().flatten().map(ToTokens::to_token_stream);
    for tokens in options.chain(record.bases.iter().map(|(member, _)| member.to_token_stream())) {
        errors.at(
            tokens,
            "a class with lifetimes is only lent, so it has no `base`, `locate` or `heap_size`",
        );
    }
    for field in &record.fields {
        if let Err(part) = Copying::plan(&field.ty, false) {
            errors
                .at(part, "this field borrows, and cannot be copied; hide it with `#[lua(skip)]`");
        }
        let is_in_place = reference(&field.ty).is_some_and(|it| is_sized(&it.elem));
        if let Some(part) =
            find(&field.ty, is_mutable_reference).filter(|_| !is_in_place && !field.read_only)
        {
            let message = "scripts would get a copy of this, and lose what they write; make the field \
                           a `&mut` to a `Vec`, a `String` or a struct, or mark it `read_only`";
            errors.at(part, message);
        }
    }
}

fn marker(field: &Field, kind: Marker, errors: &mut Errors) {
    if matches!(field.member, Member::Unnamed(_)) {
        errors.at(&field.ty, "a delegate or slot must be a named field");
    }
    let (Some(names), Marker::Multicast | Marker::Delegate) = (&field.params, kind) else { return };
    let tuple = arguments(&field.ty)[0];
    if let Some(length) = tuple_length(tuple).filter(|&length| length != names.len()) {
        let given = names.len();
        errors.at(tuple, format!("`params` names {given}, but this delegate takes {length}"));
    }
    distinct("parameter", names, errors);
}
