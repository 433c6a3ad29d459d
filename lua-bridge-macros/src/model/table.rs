//! The model of `#[derive(FromLua)]` and `#[derive(IntoLua)]`.

use syn::{Expr, Ident, LitStr, Type};

use super::Doc;

/// A type that derives `FromLua` or `IntoLua`.
pub struct Table {
    pub ident: Ident,
    pub name: LitStr,
    pub doc: Doc,
    pub form: TableForm,
}

pub enum TableForm {
    Struct(NamedFields),
    /// A newtype, or a struct with several unnamed fields.
    TupleStruct(Vec<Type>),
    Enum(Tagging, Vec<TableVariant>),
}

/// Where the name of a variant goes, as in serde.
pub enum Tagging {
    External,
    Internal { tag: LitStr },
    Adjacent { tag: LitStr, content: LitStr },
    Untagged,
}

pub struct TableVariant {
    pub ident: Ident,
    pub name: LitStr,
    pub doc: Doc,
    pub content: VariantContent,
}

pub enum VariantContent {
    Unit,
    Unnamed(Vec<Type>),
    Named(NamedFields),
}

pub struct NamedFields {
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
