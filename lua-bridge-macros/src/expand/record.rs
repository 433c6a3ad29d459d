//! The output of `#[derive(Struct)]` and `#[derive(Class)]`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::LitStr;

use super::{
    blaming, for_instance, foreign, impl_from_lua, impl_into_lua, key, lent, own_shape,
    submit_type, with_doc,
};
use crate::model::{Category, Field, Record, Subject};
use crate::types::{Marker, arguments};

pub fn record(record: &Record) -> TokenStream {
    match &record.subject {
        Subject::Own => own(record, &record.ident.to_token_stream(), &record.name),
        Subject::Generic(instances) => (instances.iter())
            .map(|(name, it)| for_instance(it, own(record, &it.ty.to_token_stream(), name)))
            .collect(),
        Subject::Borrowing(lifetimes) => lent::record(record, *lifetimes),
        Subject::Foreign(ty) => foreign::record(record, ty),
    }
}

fn own(record: &Record, ty: &TokenStream, name: &LitStr) -> TokenStream {
    let (described_by, start, others) = match record.category {
        Category::Struct => (
            quote!(::lua_bridge::Struct),
            quote!(::lua_bridge::TypeDef::structure(::lua_bridge::Type::of::<Self>())),
            struct_impls(ty, name),
        ),
        Category::Class => {
            (quote!(::lua_bridge::Class), class_start(record, ty, name), class_impls(record, ty))
        }
    };
    let (members, submit) = (members(record, ty), submit_type(ty, name, described_by.clone()));
    quote! {
        #[automatically_derived]
        impl #described_by for #ty {
            fn definition() -> ::lua_bridge::TypeDef {
                #start #members
            }
        }
        #others
        #submit
    }
}

/// The builder calls that a struct and a class both have.
pub fn members(record: &Record, ty: &TokenStream) -> TokenStream {
    let (doc, heap_size) = (with_doc(&record.doc), record.heap_size.iter());
    let properties = record.fields.iter().map(|field| property(ty, field));
    quote!(#doc #(.heap_size::<#ty>(#heap_size))* #(.property(#properties))*)
}

/// The `Type` of a struct.
pub fn struct_type(ty: &TokenStream, name: &LitStr, takes_tables: bool) -> TokenStream {
    let default = match takes_tables {
        true => quote!(::lua_bridge::__private::probe!(#ty, DEFAULT)),
        false => quote!(::core::option::Option::None),
    };
    quote! {
        ::lua_bridge::Type::structure::<Self>(
            #name,
            #default,
            ::lua_bridge::__private::probe!(#ty, EQUAL),
        )
    }
}

fn struct_impls(ty: &TokenStream, name: &LitStr) -> TokenStream {
    let conversions = [impl_from_lua, impl_into_lua].map(|it| it(ty, quote!(STRUCT), &own_shape()));
    let description = struct_type(ty, name, true);
    quote! {
        #[automatically_derived]
        impl ::lua_bridge::Reflect for #ty {
            fn reflect() -> ::lua_bridge::Type {
                #description
            }
        }
        #(#conversions)*
    }
}

pub fn class_start(record: &Record, ty: &TokenStream, name: &LitStr) -> TokenStream {
    let base = record.bases.iter().map(|(member, _)| member);
    let module = record.module.iter();
    let locate = record.locate.iter();
    let locate_shared = record.locate_shared.iter();
    quote! {
        ::lua_bridge::TypeDef::class::<#ty>(#name)
            #(.base(::lua_bridge::field!(#ty, #base)))*
            #(.module(#module))*
            #(.locate::<_, #ty>(#locate))*
            #(.locate_shared::<_, #ty>(#locate_shared))*
    }
}

fn class_impls(record: &Record, owner: &TokenStream) -> TokenStream {
    let base = record.bases.iter().map(|(_, ty)| ty);
    let accessors = record.fields.iter().filter_map(|field| accessor(owner, field));
    let conversion = impl_into_lua(owner, quote!(CLASS), &own_shape());
    quote! {
        #[automatically_derived]
        impl ::lua_bridge::Extends<#owner> for #owner {}
        #(
            #[automatically_derived]
            impl<__Base> ::lua_bridge::Extends<__Base> for #owner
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

fn property(owner: &TokenStream, field: &Field) -> TokenStream {
    let Field { member, name, ty, .. } = field;
    let span = blaming(ty);
    let start = match Marker::of(ty) {
        None => {
            quote_spanned!(span=> __field::<#owner, #ty, _>(#name, ::lua_bridge::field!(#owner, #member)))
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
fn accessor(owner: &TokenStream, field: &Field) -> Option<TokenStream> {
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
        impl #owner {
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
