//! The output of `#[derive(FromLua)]` and `#[derive(IntoLua)]`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};

use super::function::typed_default;
use super::{blaming, doc_text, impl_from_lua, impl_into_lua, key, own_shape};
use crate::model::{Table, TableField};

pub fn from_table(table: &Table) -> TokenStream {
    let ident = &table.ident;
    let expected = format!("a table for {}", table.name.value());
    let fields = table.fields.iter().map(|TableField { ident, ty, name, default, .. }| {
        let (key, span) = (key(name), blaming(ty));
        let read = match default.as_ref().map(|value| typed_default(ty, value)) {
            Some(default) => quote_spanned!(span=> __fields.get_or::<#ty>(&__KEY, || #default)),
            None => quote_spanned!(span=> __fields.get::<#ty>(&__KEY)),
        };
        quote!(#ident: { #key #read? })
    });
    let skipped = (table.skipped.iter())
        .map(|ident| quote_spanned!(blaming(ident)=> #ident: ::core::default::Default::default()));
    let (conversion, description) =
        (impl_from_lua(ident, quote!(TABLE), &own_shape()), description(table, true));
    quote! {
        #[automatically_derived]
        impl ::lua_bridge::__private::FromFields for #ident {
            const __EXPECTED: &'static ::core::primitive::str = #expected;

            fn __from_fields(mut __fields: ::lua_bridge::__private::Fields<'_>) -> ::lua_bridge::Result<Self> {
                ::core::result::Result::Ok(Self { #(#fields,)* #(#skipped,)* })
            }
        }
        #conversion
        #description
    }
}

pub fn into_table(table: &Table) -> TokenStream {
    let (ident, count) = (&table.ident, table.fields.len());
    let fields = table.fields.iter().map(|TableField { ident, ty, name, .. }| {
        let key = key(name);
        quote_spanned!(blaming(ty)=> { #key __fields.set::<#ty>(&__KEY, self.#ident)?; })
    });
    let (conversion, description) =
        (impl_into_lua(ident, quote!(TABLE), &own_shape()), description(table, false));
    quote! {
        #[automatically_derived]
        impl ::lua_bridge::__private::IntoFields for #ident {
            const __COUNT: ::core::primitive::usize = #count;

            fn __into_fields(self, mut __fields: ::lua_bridge::__private::Fields<'_>) -> ::lua_bridge::Result<()> {
                #(#fields)*
                ::core::result::Result::Ok(())
            }
        }
        #conversion
        #description
    }
}

/// Tells stubs what the table holds.
fn description(Table { ident, name, doc, fields, .. }: &Table, is_input: bool) -> TokenStream {
    let fields = fields.iter().map(|TableField { ty, name, doc, default, .. }| {
        let shape = match is_input {
            true => quote_spanned!(blaming(ty)=> <#ty as ::lua_bridge::FromLua>::accepts),
            false => quote_spanned!(blaming(ty)=> <#ty as ::lua_bridge::IntoLua>::produces),
        };
        let (doc, has_default) = (doc_text(doc), default.is_some());
        quote! {
            ::lua_bridge::__private::FieldShape {
                name: #name, doc: #doc, shape: #shape, has_default: #has_default,
            }
        }
    });
    let doc = doc_text(doc);
    // Inside an `impl`, the types of fields can go on saying `Self`.
    quote! {
        const _: () = {
            trait __Described {
                const __FIELDS: &'static [::lua_bridge::__private::FieldShape];
            }
            impl __Described for #ident {
                const __FIELDS: &'static [::lua_bridge::__private::FieldShape] = &[#(#fields),*];
            }
            ::lua_bridge::__private::inventory::submit! {
                ::lua_bridge::__private::TableShape {
                    id: ::core::any::TypeId::of::<#ident>,
                    name: #name,
                    doc: #doc,
                    is_input: #is_input,
                    fields: <#ident as __Described>::__FIELDS,
                }
            }
        };
    }
}
