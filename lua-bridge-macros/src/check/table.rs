//! The rules for `#[derive(FromLua)]` and `#[derive(IntoLua)]`.

use super::distinct;
use crate::errors::Errors;
use crate::model::Table;

pub fn table(table: &Table, errors: &mut Errors) {
    distinct("field", table.fields.iter().map(|field| &field.name), errors);
}
