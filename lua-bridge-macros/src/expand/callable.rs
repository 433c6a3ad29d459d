//! An exported function as a `HostFn`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};

use super::blaming;
use crate::adaptation::{Adaptation, Copying};
use crate::model::{Function, Passing};
use crate::types::{referent, without_lifetimes};

pub fn callable(function: &Function, path: TokenStream) -> TokenStream {
    let adapted = adapted(function, path);
    quote!(::lua_bridge::__private::exported(#adapted))
}

/// Gives `path` itself if it can, and else a closure that calls it.
fn adapted(function: &Function, path: TokenStream) -> TokenStream {
    let Ok(Adaptation::Closure(copying)) = Adaptation::of(function) else { return path };
    let (mut inputs, mut arguments) = (Vec::new(), Vec::new());
    for (index, param) in function.params.iter().enumerate() {
        let (name, ty) = (format_ident!("__arg{index}"), without_lifetimes(&param.ty));
        let target = referent(&ty);
        match param.passing {
            Passing::Token => inputs.insert(0, quote!(#name: #ty)),
            Passing::Out => inputs.push(quote!(mut #name: ::lua_bridge::Out<'_, #target>)),
            Passing::InOut => inputs.push(quote!(mut #name: ::lua_bridge::InOut<'_, #target>)),
            _ => inputs.push(quote!(#name: #ty)),
        }
        arguments.push(if param.is_out() { quote!(&mut *#name) } else { quote!(#name) });
    }
    let call = quote!(#path(#(#arguments),*));
    let result = if function.sig.asyncness.is_some() {
        let result = copy(&copying, quote!(#call.await));
        quote!(async move { #result })
    } else {
        copy(&copying, call)
    };
    quote_spanned!(blaming(&function.sig.ident)=> |#(#inputs),*| { #result })
}

/// The expression that copies `value`.
pub fn copy(copying: &Copying, value: TokenStream) -> TokenStream {
    let each = |inner| {
        let part = copy(inner, quote!(__part));
        quote!(|__part| #part)
    };
    let owned = quote!(::std::borrow::ToOwned::to_owned(&*#value));
    match copying {
        Copying::Keep => value,
        Copying::ToOwned => owned,
        Copying::Bytes => quote!(::lua_bridge::Bytes(#owned)),
        Copying::Map(inner) => {
            let each = each(inner);
            quote!(#value.map(#each))
        }
        Copying::Vec(inner) => {
            let each = each(inner);
            quote! {
                ::core::iter::Iterator::collect::<::std::vec::Vec<_>>(
                    ::core::iter::Iterator::map(::core::iter::IntoIterator::into_iter(#value), #each)
                )
            }
        }
        Copying::Tuple(parts) => {
            let names: Vec<_> = (0..parts.len()).map(|n| format_ident!("__part{n}")).collect();
            let parts = parts.iter().zip(&names).map(|(part, name)| copy(part, quote!(#name)));
            quote!({
                let (#(#names,)*) = #value;
                (#(#parts,)*)
            })
        }
    }
}
