//! The model of `#[derive(FromLua)]` and `#[derive(IntoLua)]`.

use syn::{Expr, Ident, LitStr, Type};

use super::Doc;

/// A struct that derives `FromLua` or `IntoLua`.
pub struct Table {
    pub ident: Ident,
    pub name: LitStr,
    pub doc: Doc,
    pub fields: Vec<TableField>,
    pub skipped: Vec<Ident>,
}

pub struct TableField {
    pub ident: Ident,
    pub ty: Type,
    pub name: LitStr,
    pub doc: Doc,
    pub default: Option<Expr>,
}
