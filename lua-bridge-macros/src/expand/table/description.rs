//! Tells stubs what a derived type looks like to scripts.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::Type;

use super::content::Unnamed;
use super::variants::tagging_value;
use crate::expand::{blaming, doc_text};
use crate::model::{NamedFields, Table, TableField, TableForm, TableVariant, VariantContent};

/// With `is_input` it describes what `FromLua` accepts, and else what `IntoLua` produces.
pub fn description(Table { ident, name, doc, form }: &Table, is_input: bool) -> TokenStream {
    let form = match form {
        TableForm::Struct(fields) => {
            let content = named(fields, is_input);
            quote!(Struct(#content))
        }
        TableForm::TupleStruct(types) => {
            let content = unnamed(types, is_input);
            quote!(Struct(#content))
        }
        TableForm::Enum(tagging, variants) => {
            let (tagging, variants) =
                (tagging_value(tagging), variants.iter().map(|it| variant(it, is_input)));
            quote!(Enum(#tagging, &[#(#variants),*]))
        }
    };
    let doc = doc_text(doc);
    // Inside an `impl`, the types of fields can go on saying `Self`.
    quote! {
        const _: () = {
            trait __Described {
                const __FORM: ::lua_bridge::__private::TableForm;
            }
            impl __Described for #ident {
                const __FORM: ::lua_bridge::__private::TableForm = ::lua_bridge::__private::TableForm::#form;
            }
            ::lua_bridge::__private::inventory::submit! {
                ::lua_bridge::__private::TableShape {
                    id: ::core::any::TypeId::of::<#ident>,
                    name: #name,
                    doc: #doc,
                    is_input: #is_input,
                    form: <#ident as __Described>::__FORM,
                }
            }
        };
    }
}

fn variant(TableVariant { name, doc, content, .. }: &TableVariant, is_input: bool) -> TokenStream {
    let content = match content {
        VariantContent::Unit => quote!(::lua_bridge::__private::ContentShape::Unit),
        VariantContent::Unnamed(types) => unnamed(types, is_input),
        VariantContent::Named(fields) => named(fields, is_input),
    };
    let doc = doc_text(doc);
    quote!(::lua_bridge::__private::VariantShape { name: #name, doc: #doc, content: #content })
}

fn unnamed(types: &[Type], is_input: bool) -> TokenStream {
    let shape = shape(&Unnamed::of(types).ty, is_input);
    quote!(::lua_bridge::__private::ContentShape::Value(#shape))
}

fn named(NamedFields { fields, .. }: &NamedFields, is_input: bool) -> TokenStream {
    let fields = fields.iter().map(|TableField { ty, name, doc, default, .. }| {
        let (shape, doc, has_default) = (shape(ty, is_input), doc_text(doc), default.is_some());
        quote! {
            ::lua_bridge::__private::FieldShape {
                name: #name, doc: #doc, shape: #shape, has_default: #has_default,
            }
        }
    });
    quote!(::lua_bridge::__private::ContentShape::Fields(&[#(#fields),*]))
}

/// The function that gives a type's `Shape`.
fn shape(ty: &impl ToTokens, is_input: bool) -> TokenStream {
    match is_input {
        true => quote_spanned!(blaming(ty)=> ::lua_bridge::__private::accepted_shape::<#ty>),
        false => quote_spanned!(blaming(ty)=> ::lua_bridge::__private::produced_shape::<#ty>),
    }
}
