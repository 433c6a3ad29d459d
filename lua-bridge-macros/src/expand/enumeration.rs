//! The output of `#[derive(Enum)]`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};

use super::{blaming, impl_from_lua, impl_into_lua, submit_type, with_doc};
use crate::model::{Entry, Enum};

pub fn enumeration(model: &Enum) -> TokenStream {
    let Enum { ident, name, entries, .. } = model;
    let integer = quote!(::core::primitive::i64);
    let variants: Vec<_> = entries.iter().map(|entry| &entry.ident).collect();
    let names: Vec<_> = entries.iter().map(|entry| &entry.name).collect();
    let values: Vec<_> = variants.iter().map(|it| quote!(Self::#it as #integer)).collect();
    let docs = entries.iter().map(|entry| with_doc(&entry.doc));
    let doc = with_doc(&model.doc);
    let range_checks = entries.iter().filter(|_| model.is_wide).map(|it| range_check(model, it));
    let shape = quote!(::lua_bridge::Shape::Named(::core::convert::From::from(#name)));
    let conversions =
        [impl_from_lua(ident, quote!(ENUM), &shape), impl_into_lua(ident, quote!(ENUM), &shape)];
    let submit = submit_type(ident, name, quote!(::lua_bridge::Enum));
    quote! {
        #[automatically_derived]
        impl ::lua_bridge::Enum for #ident {
            const NAME: &'static ::core::primitive::str = #name;
            const ENTRIES: &'static [(&'static ::core::primitive::str, #integer)] =
                &[#((#names, #values)),*];

            fn definition() -> ::lua_bridge::TypeDef {
                ::lua_bridge::TypeDef::enumeration_of::<Self>(
                    #name,
                    [#(::lua_bridge::EnumEntry::new(#names, #values) #docs),*],
                ) #doc
            }

            #[inline]
            fn from_value(__value: #integer) -> ::core::option::Option<Self> {
                match __value {
                    #(_ if __value == #values => ::core::option::Option::Some(Self::#variants),)*
                    _ => ::core::option::Option::None,
                }
            }

            #[inline]
            fn value(&self) -> #integer {
                match self {
                    #(Self::#variants => #values,)*
                }
            }
        }
        #(#range_checks)*
        #[automatically_derived]
        impl ::lua_bridge::Reflect for #ident {
            fn reflect() -> ::lua_bridge::Type {
                ::lua_bridge::__private::enum_type::<Self>()
            }
        }
        #(#conversions)*
        #submit
    }
}

/// Only the compiler knows a discriminant, so it makes this check.
fn range_check(Enum { ident, .. }: &Enum, entry: &Entry) -> TokenStream {
    let variant = &entry.ident;
    let message = format!("the value of `{ident}::{variant}` is out of range for a Lua integer");
    quote_spanned! {blaming(variant)=>
        const _: () = ::core::assert!(
            #ident::#variant as ::core::primitive::i64 as ::core::primitive::i128
                == #ident::#variant as ::core::primitive::i128,
            #message,
        );
    }
}
