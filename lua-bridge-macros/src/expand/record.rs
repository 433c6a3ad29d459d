//! The output of `#[derive(Struct)]` and `#[derive(Class)]`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};

use super::{blaming, impl_from_lua, impl_into_lua, key, own_shape, submit_type, with_doc};
use crate::model::{Category, Field, Record};
use crate::types::{Marker, arguments};

pub fn record(record: &Record) -> TokenStream {
    let Record { ident, name, .. } = record;
    let (described_by, start, others) = match record.category {
        Category::Struct => (
            quote!(::lua_bridge::Struct),
            quote!(::lua_bridge::TypeDef::structure(::lua_bridge::Type::of::<Self>())),
            struct_impls(record),
        ),
        Category::Class => (quote!(::lua_bridge::Class), class_start(record), class_impls(record)),
    };
    let (doc, heap_size) = (with_doc(&record.doc), record.heap_size.iter());
    let properties = record.fields.iter().map(|field| property(record, field));
    let submit = submit_type(ident, name, described_by.clone());
    quote! {
        #[automatically_derived]
        impl #described_by for #ident {
            fn definition() -> ::lua_bridge::TypeDef {
                #start #doc #(.heap_size::<Self>(#heap_size))* #(.property(#properties))*
            }
        }
        #others
        #submit
    }
}

fn struct_impls(Record { ident, name, .. }: &Record) -> TokenStream {
    let conversions =
        [impl_from_lua, impl_into_lua].map(|it| it(ident, quote!(STRUCT), &own_shape()));
    quote! {
        #[automatically_derived]
        impl ::lua_bridge::Reflect for #ident {
            fn reflect() -> ::lua_bridge::Type {
                ::lua_bridge::Type::structure::<Self>(
                    #name,
                    ::lua_bridge::__private::probe_default!(#ident),
                    ::lua_bridge::__private::probe_equal!(#ident),
                )
            }
        }
        #(#conversions)*
    }
}

fn class_start(record: &Record) -> TokenStream {
    let Record { ident, name, .. } = record;
    let base = record.bases.iter().map(|(member, _)| member);
    let module = record.module.iter();
    let locate = record.locate.iter();
    let locate_shared = record.locate_shared.iter();
    quote! {
        ::lua_bridge::TypeDef::class::<Self>(#name)
            #(.base(::lua_bridge::field!(#ident, #base)))*
            #(.module(#module))*
            #(.locate::<_, Self>(#locate))*
            #(.locate_shared::<_, Self>(#locate_shared))*
    }
}

fn class_impls(record: &Record) -> TokenStream {
    let ident = &record.ident;
    let base = record.bases.iter().map(|(_, ty)| ty);
    let accessors = record.fields.iter().filter_map(|field| accessor(record, field));
    let conversion = impl_into_lua(ident, quote!(CLASS), &own_shape());
    quote! {
        #[automatically_derived]
        impl ::lua_bridge::Extends<#ident> for #ident {}
        #(
            #[automatically_derived]
            impl<__Base> ::lua_bridge::Extends<__Base> for #ident
            where
                #base: ::lua_bridge::Extends<__Base>,
            {}
        )*
        #(#accessors)*
        #conversion
    }
}

/// The type arguments of a marker, with a delegate's default result filled in.
fn marker_arguments(field: &Field, marker: Marker) -> TokenStream {
    match (marker, &arguments(&field.ty)[..]) {
        (Marker::Delegate, [params]) => quote!(#params, ()),
        (_, all) => quote!(#(#all),*),
    }
}

fn property(Record { ident, .. }: &Record, field: &Field) -> TokenStream {
    let Field { member, name, ty, .. } = field;
    let span = blaming(ty);
    let start = match Marker::of(ty) {
        None => {
            quote_spanned!(span=> field::<Self, #ty>(#name, ::lua_bridge::field!(#ident, #member)))
        }
        Some(marker) => {
            let (types, params) = (marker_arguments(field, marker), field.params.iter().flatten());
            match marker {
                Marker::Multicast => {
                    quote_spanned!(span=> multicast::<#types>(#name, &[#(#params),*]))
                }
                Marker::Delegate => {
                    quote_spanned!(span=> delegate::<#types>(#name, &[#(#params),*]))
                }
                Marker::Slot => quote_spanned!(span=> slot::<#types>(#name)),
            }
        }
    };
    let read_only = field.read_only.then(|| quote!(.read_only()));
    let doc = with_doc(&field.doc);
    quote_spanned!(span=> ::lua_bridge::PropertyDef::#start #read_only #doc)
}

/// The function through which the host reaches the contents of a marker.
fn accessor(Record { ident, .. }: &Record, field: &Field) -> Option<TokenStream> {
    let Field { member, vis, ty, .. } = field;
    let marker = Marker::of(ty)?;
    let (declared, handle) = match marker {
        Marker::Multicast => (quote!(Multicast), quote!(MulticastRef)),
        Marker::Delegate => (quote!(Delegate), quote!(DelegateRef)),
        Marker::Slot => (quote!(Slot), quote!(SlotRef)),
    };
    let (types, key) = (marker_arguments(field, marker), key(&field.name));
    // Reading the field keeps it from being dead code, and refuses a namesake of the marker.
    let read = quote_spanned! {blaming(ty)=>
        let _: fn(&Self) -> &::lua_bridge::#declared<#types> = |__owner| &__owner.#member;
    };
    let summary = format!("Gives an object's `{}`.", field.name.value());
    Some(quote! {
        impl #ident {
            #[doc = #summary]
            #[allow(dead_code)]
            #[inline]
            #vis fn #member(this: ::lua_bridge::Obj<Self>) -> ::lua_bridge::#handle<#types> {
                #key
                #read
                ::lua_bridge::#handle::new(this, &__KEY)
            }
        }
    })
}
