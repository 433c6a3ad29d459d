//! The `FunctionDef` of an exported function.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Expr, ExprLit, Lit, Type};

use super::callable::callable;
use super::{blaming, produced, with_doc};
use crate::model::{Function, Param, Passing};
use crate::types::{optional_reference, without_lifetimes};

/// `path` names the Rust function.
pub fn definition(function: &Function, path: TokenStream) -> TokenStream {
    let (name, callable) = (&function.name, callable(function, path));
    let start = if function.is_method() { quote!(method) } else { quote!(new) };
    let names: Vec<_> = function.arguments().map(|param| &param.name).collect();
    let names = (!names.is_empty()).then(|| quote!(.param_names([#(#names),*])));
    let defaults = function.arguments().filter_map(default);
    let (doc, overload) =
        (with_doc(&function.doc), function.overload.as_ref().map(|_| quote!(.overload())));
    quote!(::lua_bridge::FunctionDef::#start(#name, #callable) #names #(#defaults)* #overload #doc)
}

/// The builder call for a default, which the compiler checks against the parameter's type.
fn default(param: &Param) -> Option<TokenStream> {
    let (name, value) = (&param.name, param.default.as_ref()?);
    let ty = without_lifetimes(match optional_reference(&param.ty) {
        Some(reference) if param.passing != Passing::Text => &reference.elem,
        _ => &param.ty,
    });
    let value = typed_default(&ty, value);
    let value = produced(value);
    Some(quote!(.default(#name, #value)))
}

/// A default as a `ty`. A literal will do for a `String`.
pub fn typed_default(ty: &Type, value: &Expr) -> TokenStream {
    let span = blaming(value);
    match value {
        Expr::Lit(ExprLit { lit: Lit::Str(_), .. }) => {
            quote_spanned!(span=> <#ty as ::core::convert::From<_>>::from(#value))
        }
        _ => quote_spanned!(span=> ::core::convert::identity::<#ty>(#value)),
    }
}
