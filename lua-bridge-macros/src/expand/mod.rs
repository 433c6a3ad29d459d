//! From a checked model to calls of `lua_bridge`'s builders.
//!
//! The output must compile whatever is in scope, so every path is absolute, and every name that
//! it makes up starts with `__`.

mod callable;
mod dispatch;
mod enumeration;
mod export;
mod foreign;
mod function;
mod lent;
mod record;
mod table;

pub use dispatch::split_overridables;
pub use enumeration::enumeration;
pub use export::{block, free_function};
pub use record::record;
pub use table::{from_table, into_table};

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{LitStr, Type};

use crate::model::{Doc, Instance};
use crate::types::with_lifetime;

/// A span that type errors point at `tokens` with, and that lints still know as a macro's.
fn blaming(tokens: &impl Spanned) -> Span {
    Span::call_site().located_at(tokens.span())
}

/// The builder call that sets a doc, if there is one.
fn with_doc(doc: &Doc) -> Option<TokenStream> {
    let text = doc_text(doc);
    (!doc.is_empty()).then(|| quote!(.with_doc(#text)))
}

/// A doc as one string constant.
fn doc_text(doc: &Doc) -> TokenStream {
    let Some((first, rest)) = doc.split_first() else { return quote!("") };
    quote!(::core::concat!(#first #(, "\n", #rest)*))
}

/// Declares `__KEY`, a member's interned name.
fn key(name: &LitStr) -> TokenStream {
    quote!(static __KEY: ::lua_bridge::Key = ::lua_bridge::Key::new(#name);)
}

/// Offers a variant of `Export` to every `Env`.
fn submit(variant: TokenStream) -> TokenStream {
    quote!(
        ::lua_bridge::__private::inventory::submit! { ::lua_bridge::__private::Export::#variant }
    )
}

/// Offers a derived type, which `described_by` gives a `definition`.
fn submit_type(ident: &impl ToTokens, name: &LitStr, described_by: TokenStream) -> TokenStream {
    submit(quote! {
        Type(#name, ::core::any::TypeId::of::<#ident>, <#ident as #described_by>::definition)
    })
}

/// Implements `FromLua` through one of the bridge's readers, such as `STRUCT`.
fn impl_from_lua(ident: &impl ToTokens, reader: TokenStream, shape: &TokenStream) -> TokenStream {
    quote! {
        #[automatically_derived]
        impl ::lua_bridge::FromLua for #ident {
            const __READER: ::lua_bridge::__private::Reader<Self> = ::lua_bridge::__private::Reader::#reader;

            fn from_lua(__value: ::lua_bridge::Value, __lua: &mut ::lua_bridge::Lua) -> ::lua_bridge::Result<Self> {
                __lua.convert(__value)
            }

            fn accepts() -> ::lua_bridge::Shape {
                #shape
            }
        }
    }
}

/// Implements `IntoLua` through one of the bridge's writers, such as `STRUCT`.
fn impl_into_lua(ident: &impl ToTokens, writer: TokenStream, shape: &TokenStream) -> TokenStream {
    impl_into_lua_with(ident, writer, shape, None)
}

/// The same, with `more` items.
fn impl_into_lua_with(
    ident: &impl ToTokens,
    writer: TokenStream,
    shape: &TokenStream,
    more: Option<TokenStream>,
) -> TokenStream {
    quote! {
        #[automatically_derived]
        impl ::lua_bridge::IntoLua for #ident {
            const __WRITER: ::lua_bridge::__private::Writer<Self> = ::lua_bridge::__private::Writer::#writer;

            fn into_lua(self, __lua: &mut ::lua_bridge::Lua) -> ::lua_bridge::Result<::lua_bridge::Value> {
                __lua.convert(self)
            }

            fn produces() -> ::lua_bridge::Shape {
                #shape
            }

            #more
        }
    }
}

/// The shape of the type that is being derived for.
fn own_shape() -> TokenStream {
    quote!(::lua_bridge::Shape::Rust(::core::any::TypeId::of::<Self>()))
}

/// A value in a type that converts, which another crate's does not by itself.
fn produced(value: TokenStream) -> TokenStream {
    quote_spanned!(blaming(&value)=> ::lua_bridge::__private::Produced::produce(#value))
}

/// The class that stands for a type with lifetimes.
fn lent_class(ty: &Type) -> TokenStream {
    let family = with_lifetime(ty, "'static");
    quote!(::lua_bridge::__private::Lent<#family>)
}

/// Puts items where the names of generic parameters stand for the arguments of an instance.
fn for_instance(Instance { aliases, .. }: &Instance, items: TokenStream) -> TokenStream {
    quote!(const _: () = { #(#aliases)* #items };)
}
