//! Reading and writing the fields of a struct or a variant.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::{Ident, Type};

use crate::expand::function::typed_default;
use crate::expand::{blaming, key};
use crate::model::{NamedFields, TableField};

/// The variable that holds the field at a position.
pub fn binding(position: usize) -> Ident {
    format_ident!("__field{position}")
}

/// Unnamed fields as one value: the only field, or else a tuple of them all.
pub struct Unnamed {
    pub ty: TokenStream,
    /// That value made of `names`, which is both an expression and a pattern.
    pub value: TokenStream,
    pub names: Vec<Ident>,
}

impl Unnamed {
    pub fn of(types: &[Type]) -> Self {
        let names: Vec<_> = (0..types.len()).map(binding).collect();
        let part = quote!(::lua_bridge::__private::OrNull);
        let (ty, value) = match types {
            [only] => (quote!(#only), quote!(#(#names)*)),
            _ => (quote!((#(#part<#types>),*)), quote!((#(#part(#names)),*))),
        };
        Self { ty, value, names }
    }
}

/// The `Result` of reading the struct or variant at `path` from `__fields`.
pub fn read_named(
    path: &TokenStream,
    NamedFields { fields, skipped }: &NamedFields,
) -> TokenStream {
    let fields = fields.iter().map(|TableField { ident, ty, name, default, .. }| {
        let (key, span) = (key(name), blaming(ty));
        let read = match default.as_ref().map(|value| typed_default(ty, value)) {
            Some(default) => quote_spanned!(span=> __fields.get_or::<#ty>(&__KEY, || #default)),
            None => quote_spanned!(span=> __fields.get::<#ty>(&__KEY)),
        };
        quote!(#ident: { #key #read? })
    });
    let skipped = (skipped.iter())
        .map(|ident| quote_spanned!(blaming(ident)=> #ident: ::core::default::Default::default()));
    quote!(::core::result::Result::Ok(#path { #(#fields,)* #(#skipped,)* }))
}

/// Statements that write to `__fields`, and give a `Result`. `value` finds a field by its position
/// or its identifier.
pub fn write_named(all: &NamedFields, value: fn(usize, &Ident) -> TokenStream) -> TokenStream {
    let fields =
        all.fields.iter().enumerate().map(|(position, TableField { ident, ty, name, .. })| {
            let (key, value) = (key(name), value(position, ident));
            quote_spanned!(blaming(ty)=> { #key __fields.set::<#ty>(&__KEY, #value)?; })
        });
    quote!(#(#fields)* ::core::result::Result::Ok(()))
}
