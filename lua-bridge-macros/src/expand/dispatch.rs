//! An overridable function as two: a dispatcher under its own name, and the hidden native body.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::{Attribute, FnArg, Ident, ImplItem, ImplItemFn, ItemImpl, Pat, Visibility, parse_quote};

use super::{blaming, key};
use crate::model::{Block, Function, Passing, Role};
use crate::types::referent;

/// Attributes that speak to callers.
const FOR_DISPATCHER: &[&str] = &["doc", "deprecated", "must_use"];
const FOR_BOTH: &[&str] = &["cfg", "allow"];

pub fn native_name(ident: &Ident) -> Ident {
    format_ident!("__native_{}", ident, span = blaming(ident))
}

pub fn split_overridables(block: &Block, item: &mut ItemImpl) {
    let mut natives = Vec::new();
    for (index, function) in &block.functions {
        if let (Role::Overridable { latent }, ImplItem::Fn(original)) =
            (&function.role, &mut item.items[*index])
        {
            natives.push(ImplItem::Fn(native(original)));
            turn_into_dispatcher(original, function, *latent);
        }
    }
    item.items.extend(natives);
}

fn is_among(attr: &Attribute, names: &[&str]) -> bool {
    names.iter().any(|name| attr.path().is_ident(name))
}

fn native(original: &ImplItemFn) -> ImplItemFn {
    let mut native = original.clone();
    native.attrs.retain(|attr| !is_among(attr, FOR_DISPATCHER));
    native.attrs.insert(0, parse_quote!(#[doc(hidden)]));
    if !native.attrs.iter().any(|attr| is_among(attr, &["inline", "cold"])) {
        native.attrs.insert(0, parse_quote!(#[inline]));
    }
    native.vis = Visibility::Inherited;
    native.sig.ident = native_name(&original.sig.ident);
    native
}

fn turn_into_dispatcher(item: &mut ImplItemFn, function: &Function, latent: bool) {
    item.attrs.retain(|attr| is_among(attr, FOR_DISPATCHER) || is_among(attr, FOR_BOTH));
    // The native body has the same parameters, and answers for their number.
    item.attrs.insert(0, parse_quote!(#[allow(clippy::too_many_arguments)]));
    item.attrs.insert(0, parse_quote!(#[inline]));
    let mut names = Vec::new();
    for input in &mut item.sig.inputs {
        let FnArg::Typed(input) = input else { continue };
        let name = match &*input.pat {
            Pat::Ident(pat) => pat.ident.clone(),
            _ => format_ident!("__arg{}", names.len()),
        };
        input.attrs.clear();
        *input.pat = parse_quote!(#name);
        names.push(name);
    }
    let (key, call) = (key(&function.name), dispatch(function, &names, latent));
    item.block = parse_quote!({ #key #call });
}

/// `names` are the dispatcher's parameters, which start with `this` and `lua`.
fn dispatch(function: &Function, names: &[Ident], latent: bool) -> TokenStream {
    let (this, lua) = (&names[0], &names[1]);
    let (mut sent, mut received) = (Vec::new(), Vec::new());
    let (mut outs, mut out_types) = (Vec::new(), Vec::new());
    for (param, name) in function.params.iter().zip(names).skip(2) {
        sent.push(match param.passing {
            Passing::Out => quote!(::lua_bridge::Value::Nil),
            Passing::InOut => quote!(::core::clone::Clone::clone(&*#name)),
            _ => quote!(#name),
        });
        received.push(if param.is_out() { quote!(_) } else { quote!(#name) });
        if param.is_out() {
            outs.push(name);
            out_types.push(referent(&param.ty));
        }
    }
    let (span, native) = (blaming(&function.sig.ident), native_name(&function.sig.ident));
    let call = quote_spanned!(span=> #lua, #this, &__KEY, (#(#sent,)*), |#lua, (#(#received,)*)|);
    // The function may declare any error that ours converts into.
    let native = quote!(::lua_bridge::__private::Outcome::<::lua_bridge::__private::Liberal, _>::settle(Self::#native(#(#names),*)));
    if outs.is_empty() {
        let dispatch = if latent { "dispatch_latent" } else { "dispatch" };
        let dispatch = Ident::new(dispatch, span);
        return quote_spanned!(span=> ::lua_bridge::Lua::#dispatch(#call #native).map_err(::core::convert::From::from));
    }
    let returned: Vec<_> = (0..outs.len()).map(|n| format_ident!("__out{n}")).collect();
    quote_spanned! {span=>
        let (__result, (#(#returned,)*)) = ::lua_bridge::__private::dispatch_with_outs(#call {
            ::core::result::Result::Ok((#native?, (#(::core::option::Option::None::<#out_types>,)*)))
        })?;
        #(if let ::core::option::Option::Some(__value) = #returned {
            *#outs = __value;
        })*
        ::core::result::Result::Ok(__result)
    }
}
