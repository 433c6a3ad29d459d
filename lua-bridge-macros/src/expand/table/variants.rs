//! Reading and writing an enum with data. The bridge handles the tags, and this the content.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};

use super::content::{Unnamed, binding, read_named, write_named};
use crate::expand::blaming;
use crate::model::{Table, TableVariant, Tagging, VariantContent};

pub fn tagging_value(tagging: &Tagging) -> TokenStream {
    let variant = match tagging {
        Tagging::External => quote!(External),
        Tagging::Internal { tag } => quote!(Internal { tag: #tag }),
        Tagging::Adjacent { tag, content } => quote!(Adjacent { tag: #tag, content: #content }),
        Tagging::Untagged => quote!(Untagged),
    };
    quote!(::lua_bridge::__private::Tagging::#variant)
}

pub fn read(table: &Table, tagging: &Tagging, variants: &[TableVariant]) -> TokenStream {
    let arms =
        variants.iter().enumerate().map(|(index, TableVariant { ident, name, content, .. })| {
            let read = match content {
                VariantContent::Unit => quote!(__content.unit().map(|()| Self::#ident)),
                VariantContent::Unnamed(types) => {
                    let Unnamed { ty, value, names } = Unnamed::of(types);
                    let read = quote_spanned!(blaming(&ty)=> __content.value::<#ty>());
                    quote!({
                        let #value = #read?;
                        ::core::result::Result::Ok(Self::#ident(#(#names),*))
                    })
                }
                VariantContent::Named(fields) => {
                    let expected = format!("a table for {}", name.value());
                    let read = read_named(&quote!(Self::#ident), fields);
                    quote!(__content.fields(#expected, |mut __fields| #read))
                }
            };
            let pattern = if index + 1 == variants.len() { quote!(_) } else { quote!(#index) };
            quote!(#pattern => #read)
        });
    let unit = match variants.iter().position(|it| matches!(it.content, VariantContent::Unit)) {
        Some(index) => quote!(Some(#index)),
        None => quote!(None),
    };
    let (ident, owner, tagging) = (&table.ident, &table.name, tagging_value(tagging));
    let names = variants.iter().map(|variant| &variant.name);
    quote! {
        impl ::lua_bridge::__private::FromVariant for #ident {
            const __VARIANTS: ::lua_bridge::__private::Variants = ::lua_bridge::__private::Variants {
                owner: #owner,
                tagging: #tagging,
                names: &[#(#names),*],
                unit: ::core::option::Option::#unit,
            };

            fn __from_variant(
                __index: ::core::primitive::usize,
                __content: ::lua_bridge::__private::VariantContent<'_>,
            ) -> ::lua_bridge::Result<Self> {
                match __index { #(#arms,)* }
            }
        }
    }
}

pub fn write(table: &Table, tagging: &Tagging, variants: &[TableVariant]) -> TokenStream {
    let arms = variants.iter().map(|TableVariant { ident, name, content, .. }| match content {
        VariantContent::Unit => quote!(Self::#ident => __output.unit(#name)),
        VariantContent::Unnamed(types) => {
            let Unnamed { ty, value, names } = Unnamed::of(types);
            let write = quote_spanned!(blaming(&ty)=> __output.value::<#ty>(#name, #value));
            quote!(Self::#ident(#(#names),*) => #write)
        }
        VariantContent::Named(all) => {
            let (count, idents) = (all.fields.len(), all.fields.iter().map(|field| &field.ident));
            let names = (0..count).map(binding);
            let write = write_named(all, |position, _| binding(position).into_token_stream());
            quote! {
                Self::#ident { #(#idents: #names,)* .. } => __output.fields(#name, #count, |mut __fields| { #write })
            }
        }
    });
    let (ident, tagging) = (&table.ident, tagging_value(tagging));
    quote! {
        impl ::lua_bridge::__private::IntoVariant for #ident {
            const __TAGGING: ::lua_bridge::__private::Tagging = #tagging;

            fn __into_variant(self, __output: ::lua_bridge::__private::VariantOutput<'_>) -> ::lua_bridge::Result<()> {
                match self { #(#arms,)* }
            }
        }
    }
}
