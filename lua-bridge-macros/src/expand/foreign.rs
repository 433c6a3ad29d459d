//! The output of a derive with `#[lua(foreign = "..")]`, whose struct only lists the fields of
//! another crate's.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::Type;

use super::record::{class_start, members, struct_type};
use super::submit;
use crate::model::{Category, Record};

pub fn record(record: &Record, real: &Type) -> TokenStream {
    let (Record { ident, name, .. }, real) = (record, &real.to_token_stream());
    let private = quote!(::lua_bridge::__private);
    let (wrapper, start, as_field) = match record.category {
        Category::Class => (quote!(#private::ForeignObject), class_start(record, real, name), None),
        Category::Struct => {
            // With no fields to show, it is opaque, and `{}` must not pass for its default.
            let description = struct_type(real, name, !record.fields.is_empty());
            let own_type = quote!(<#real as #private::ForeignField<__Description>>::foreign_type());
            let as_field = quote! {
                #[automatically_derived]
                impl #private::ForeignField<__Description> for #real {
                    fn foreign_type() -> ::lua_bridge::Type {
                        #description
                    }
                }
            };
            (
                quote!(::lua_bridge::Foreign),
                quote!(::lua_bridge::TypeDef::structure(#own_type)),
                Some(as_field),
            )
        }
    };
    let members = members(record, real);
    let fields =
        record.fields.iter().map(|it| &it.member).chain(record.bases.iter().map(|it| &it.0));
    let fields: Vec<_> = fields.collect();
    let [real_id, own_id] =
        [real, &ident.to_token_stream()].map(|it| quote!(::core::any::TypeId::of::<#it>));
    let submits =
        [quote!(Type(#name, #real_id, #ident::definition)), quote!(Mirror(#own_id, #real_id))]
            .map(submit);
    quote! {
        const _: () = {
            // The compiler infers this wherever the type is used, so it must not be private.
            #[allow(missing_docs)]
            pub enum __Description {}

            #[automatically_derived]
            impl #private::Described<__Description> for #real {
                type Local = #wrapper<Self>;

                fn wrap(self) -> #wrapper<Self> {
                    #wrapper(self)
                }

                fn unwrap(__local: #wrapper<Self>) -> Self {
                    __local.0
                }
            }
            #as_field

            #[automatically_derived]
            impl #private::Description for #ident {}

            impl #ident {
                /// Describes the other crate's type, for explicit registration.
                pub fn definition() -> ::lua_bridge::TypeDef {
                    #start #members
                }

                // No value of this struct is ever made, which is no mistake.
                #[allow(dead_code, clippy::needless_update)]
                fn __use(self) -> Self {
                    Self { #(#fields: self.#fields,)* ..self }
                }
            }
            #(#submits)*
        };
    }
}
