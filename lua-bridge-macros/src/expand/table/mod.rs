//! The output of `#[derive(FromLua)]` and `#[derive(IntoLua)]`.

mod content;
mod description;
mod variants;

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};

use self::content::{Unnamed, read_named, write_named};
use self::description::description;
use super::{blaming, impl_from_lua, impl_into_lua_with, own_shape};
use crate::model::{Table, TableForm, Tagging};

pub fn from_table(table: &Table) -> TokenStream {
    let ident = &table.ident;
    let (reader, support) = match &table.form {
        TableForm::Struct(fields) => {
            let expected = format!("a table for {}", table.name.value());
            let read = read_named(&quote!(Self), fields);
            let support = quote! {
                impl ::lua_bridge::__private::FromFields for #ident {
                    const __EXPECTED: &'static ::core::primitive::str = #expected;

                    fn __from_fields(mut __fields: ::lua_bridge::__private::Fields<'_>) -> ::lua_bridge::Result<Self> {
                        #read
                    }
                }
            };
            (quote!(TABLE), support)
        }
        TableForm::TupleStruct(types) => {
            let Unnamed { ty, value, names } = Unnamed::of(types);
            let support = quote! {
                impl ::lua_bridge::__private::FromInner<#ty> for #ident {
                    fn __from_inner(#value: #ty) -> Self {
                        Self(#(#names),*)
                    }
                }
            };
            (quote_spanned!(blaming(&ty)=> newtype::<#ty>()), support)
        }
        TableForm::Enum(tagging, all) => (quote!(VARIANT), variants::read(table, tagging, all)),
    };
    let (conversion, description) =
        (impl_from_lua(ident, reader, &own_shape()), description(table, true));
    quote!(#[automatically_derived] #support #conversion #description)
}

pub fn into_table(table: &Table) -> TokenStream {
    let ident = &table.ident;
    let (writer, support, more) = match &table.form {
        TableForm::Struct(fields) => {
            let count = fields.fields.len();
            let write = write_named(fields, |_, ident| quote!(self.#ident));
            let support = quote! {
                impl ::lua_bridge::__private::IntoFields for #ident {
                    const __COUNT: ::core::primitive::usize = #count;

                    fn __into_fields(self, mut __fields: ::lua_bridge::__private::Fields<'_>) -> ::lua_bridge::Result<()> {
                        #write
                    }
                }
            };
            (quote!(TABLE), support, None)
        }
        TableForm::TupleStruct(types) => {
            let Unnamed { ty, value, names } = Unnamed::of(types);
            let support = quote! {
                impl ::lua_bridge::__private::IntoInner<#ty> for #ident {
                    fn __into_inner(self) -> #ty {
                        let Self(#(#names),*) = self;
                        #value
                    }
                }
            };
            let transparent = (types.len() == 1).then(|| quote_spanned! {blaming(&ty)=>
                const __NEEDS_NULL: ::core::primitive::bool = ::lua_bridge::__private::inner_needs_null::<#ty>();

                fn is_gone(&self, __lua: &::lua_bridge::Lua) -> ::core::primitive::bool {
                    ::lua_bridge::__private::inner_is_gone(&self.0, __lua)
                }
            });
            (quote_spanned!(blaming(&ty)=> newtype::<#ty>()), support, transparent)
        }
        TableForm::Enum(tagging, all) => {
            let needs_null = matches!(tagging, Tagging::Untagged).then(|| {
                quote!(
                    const __NEEDS_NULL: ::core::primitive::bool = true;
                )
            });
            (quote!(VARIANT), variants::write(table, tagging, all), needs_null)
        }
    };
    let (conversion, description) =
        (impl_into_lua_with(ident, writer, &own_shape(), more), description(table, false));
    quote!(#[automatically_derived] #support #conversion #description)
}
