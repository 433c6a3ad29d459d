//! The output of `#[derive(Class)]` for a struct with lifetimes, which can only be lent.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Type, parse_quote};

use super::callable::copy;
use super::{blaming, submit, with_doc};
use crate::adaptation::Copying;
use crate::model::{Field, Record};
use crate::types::{borrows, is_sized, optional_reference, reference};

pub fn record(record: &Record, lifetimes: usize) -> TokenStream {
    let Record { ident, name, .. } = record;
    let with = |lifetime| -> Type {
        let all = std::iter::repeat_n(lifetime, lifetimes);
        parse_quote!(#ident<#(#all),*>)
    };
    let (family, any) = (with(quote!('static)), with(quote!('__a)));
    let private = quote!(::lua_bridge::__private);
    let class = quote!(#private::Lent<#family>);
    let (doc, module) = (with_doc(&record.doc), record.module.iter());
    let properties = record.fields.iter().map(|field| property(&class, field));
    let submit =
        submit(quote!(Type(#name, ::core::any::TypeId::of::<#class>, <#family>::definition)));
    quote! {
        #[automatically_derived]
        impl #private::Family for #family {
            type Of<'__a> = #any;
        }

        #[automatically_derived]
        impl<'__a> ::lua_bridge::Lend<#private::Own> for #any {
            type __Known = #class;

            fn __as_ref(&self) -> &#class {
                <#class>::from_ref(self)
            }

            fn __as_mut(&mut self) -> &mut #class {
                <#class>::from_mut(self)
            }
        }

        impl #family {
            /// Describes the class, for explicit registration.
            pub fn definition() -> ::lua_bridge::TypeDef {
                ::lua_bridge::TypeDef::__unsized_class::<#class>(#name)
                    #doc #(.module(#module))* #(.property(#properties))*
            }
        }
        #submit
    }
}

fn property(class: &TokenStream, field: &Field) -> TokenStream {
    let Field { member, name, ty, .. } = field;
    let span = blaming(ty);

    let in_place = |ty: &Type, place: TokenStream, is_mutable: bool| {
        let get_mut = match is_mutable {
            true => quote!(::core::option::Option::Some(|__it| &mut #place)),
            false => quote!(::core::option::Option::None),
        };
        quote_spanned!(span=> <#class>::property::<#ty, _>(#name, |__it| &#place, #get_mut))
    };
    let start = match reference(ty) {
        Some(it) if is_sized(&it.elem) => {
            in_place(&it.elem, quote!(*__it.#member), it.mutability.is_some())
        }
        None if !borrows(ty) => in_place(ty, quote!(__it.#member), true),
        borrowed => {
            let value = match borrowed {
                Some(_) => quote!(&*__it.#member),
                None if optional_reference(ty).is_some() => quote!(__it.#member.as_deref()),
                None => quote!(::core::clone::Clone::clone(&__it.#member)),
            };
            let copied = copy(&Copying::plan(ty, false).unwrap_or(Copying::Keep), quote!((#value)));
            quote_spanned!(span=> ::lua_bridge::PropertyDef::getter(#name, |__this: &#class| __this.with(|__it| #copied)))
        }
    };
    let (read_only, doc) = (field.read_only.then(|| quote!(.read_only())), with_doc(&field.doc));
    quote!(#start #read_only #doc)
}
