//! An exported function as a `HostFn`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::{Ident, Type, TypeParamBound, TypeReference};

use super::blaming;
use crate::adaptation::{Adaptation, Copying};
use crate::model::{Function, Passing};
use crate::types::{
    bare, borrows, hides_error, is_byte_slice, is_named, may_be_os_string, optional_reference,
    reference, referent, with_lifetime, without_lifetimes,
};

pub fn callable(function: &Function, path: TokenStream) -> TokenStream {
    let adapted = adapted(function, path);
    // Nothing says what error an `impl Returns` has, so it is the strict one.
    let errors =
        if function.result().is_some_and(hides_error) { quote!(Strict) } else { quote!(Liberal) };
    quote!(::lua_bridge::__private::exported::<::lua_bridge::__private::#errors, _>(#adapted))
}

/// Gives `path` itself if it can, and else a closure that calls it.
fn adapted(function: &Function, path: TokenStream) -> TokenStream {
    let Ok(Adaptation::Closure(copying)) = Adaptation::of(function) else { return path };
    let is_async = function.sig.asyncness.is_some();
    let (mut inputs, mut arguments, mut lent) = (Vec::new(), Vec::new(), Vec::new());
    for (index, param) in function.params.iter().enumerate() {
        let (name, ty) = (format_ident!("__arg{index}"), without_lifetimes(&param.ty));
        let (target, mutability) =
            (referent(&ty), optional_reference(&ty).and_then(|it| it.mutability));
        let (input, argument) = match param.passing {
            Passing::Out => {
                (quote!(mut #name: ::lua_bridge::Out<'_, #target>), quote!(&mut *#name))
            }
            Passing::InOut => {
                (quote!(mut #name: ::lua_bridge::InOut<'_, #target>), quote!(&mut *#name))
            }
            Passing::Text | Passing::Borrowed if is_async => kept(&name, &ty),
            Passing::Borrowed if index == 0 && copying.has_receiver() => {
                (quote!(#name: ::lua_bridge::__private::Receiver<'_, #target>), quote!(#name.this))
            }
            Passing::Lent => {
                lent.push((name.clone(), ty.clone()));
                match reference(&ty) {
                    Some(_) => (quote!(#name: &#mutability _), quote!(#name)),
                    None => (quote!(#name: ::core::option::Option<&#mutability _>), quote!(#name)),
                }
            }
            _ => match optional_reference(&ty).map(|it| bare(&it.elem)) {
                // The class is the trait object that borrows nothing, which is not the default here.
                Some(Type::TraitObject(object)) if !borrows(&object.clone().into()) => {
                    let bounds = object
                        .bounds
                        .iter()
                        .filter(|it| !matches!(it, TypeParamBound::Lifetime(_)));
                    let borrow = quote!(&#mutability (dyn #(#bounds+)* 'static));
                    match reference(&ty) {
                        Some(_) => (quote!(#name: #borrow), quote!(#name)),
                        None => (
                            quote!(#name: ::core::option::Option<#borrow>),
                            quote!(#name.map(|__it| __it as _)),
                        ),
                    }
                }
                _ => (quote!(#name: #ty), quote!(#name)),
            },
        };
        inputs.insert(if param.passing == Passing::Token { 0 } else { inputs.len() }, input);
        arguments.push(argument);
    }
    let call = quote!(#path(#(#arguments),*));
    let result = if is_async {
        let result = copy(&copying, quote!(#call.await));
        // Before edition 2024, the temporaries of a last expression outlive the arguments.
        quote!(async move { let __result = #result; __result })
    } else {
        let mut body = copy(&copying, call);
        if copying.has_receiver() {
            body = quote!({ let __receiver = ::core::ptr::from_ref(&*__arg0.this); #body });
        }
        lent.iter().fold(body, |body, (name, ty)| opened(name, ty, body))
    };
    quote_spanned!(blaming(&function.sig.ident)=> |#(#inputs),*| { #result })
}

/// Runs `body` with a parameter whose type has lifetimes, in place of the class that stands for it.
fn opened(name: &Ident, ty: &Type, body: TokenStream) -> TokenStream {
    let Some(TypeReference { mutability, elem, .. }) = optional_reference(ty) else {
        unreachable!("the parameter borrows")
    };
    let family = with_lifetime(elem, "'static");
    let with = if mutability.is_some() { quote!(with_mut) } else { quote!(with) };
    let call = match reference(ty) {
        Some(_) => quote! {
            (::core::option::Option::Some(#name), |#name| {
                let #name = #name.expect("it was given as `Some`");
                #body
            })
        },
        None => quote!((#name, |#name| #body)),
    };
    quote!(::lua_bridge::__private::probe!(#family, #with #call))
}

/// For a reference that an `async fn` takes: the parameter that its future keeps, and the argument
/// that borrows from that.
fn kept(name: &Ident, ty: &Type) -> (TokenStream, TokenStream) {
    let Some(TypeReference { mutability, elem, .. }) = optional_reference(ty) else {
        unreachable!("the parameter borrows")
    };
    let owner = match mutability {
        Some(_) => quote!(::lua_bridge::__private::Waiting<::lua_bridge::ObjMut<#elem>>),
        None if is_byte_slice(elem) => quote!(::lua_bridge::Bytes),
        None if is_named(elem, "str") || may_be_os_string(elem) => {
            quote!(<#elem as ::std::borrow::ToOwned>::Owned)
        }
        None => quote!(::lua_bridge::__private::Waiting<::lua_bridge::ObjRef<#elem>>),
    };
    let as_deref = if mutability.is_some() { quote!(as_deref_mut) } else { quote!(as_deref) };
    match reference(ty) {
        Some(_) => (quote!(#mutability #name: #owner), quote!(&#mutability *#name)),
        None => {
            (quote!(#mutability #name: ::core::option::Option<#owner>), quote!(#name.#as_deref()))
        }
    }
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
        Copying::Receiver(ty) => {
            let private = quote!(::lua_bridge::__private);
            quote!(#private::Chained::new(__receiver, __arg0.is_copy, #value, #private::probe!(#ty, COPIER)))
        }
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
        Copying::Iter { item, is_lazy } => {
            let each = each(item);
            let items = quote!(::core::iter::Iterator::map(::core::iter::IntoIterator::into_iter(#value), #each));
            match is_lazy {
                true => quote!(::lua_bridge::Iter::new(#items)),
                false => quote!(::lua_bridge::__private::collected(#items)),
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
