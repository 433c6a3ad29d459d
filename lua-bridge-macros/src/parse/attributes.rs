//! The attributes of an item, other than its options.

use proc_macro2::{TokenStream, TokenTree};
use syn::{
    Attribute, Expr, ExprLit, FnArg, ImplItem, Item, Lit, LitStr, Meta, Signature, TraitItem,
    parse_quote,
};

use crate::model::Doc;

pub fn doc(attrs: &[Attribute]) -> Doc {
    let line = |attr: &Attribute| match &attr.meta {
        Meta::NameValue(pair) if pair.path.is_ident("doc") => Some(match &pair.value {
            Expr::Lit(ExprLit { lit: Lit::Str(literal), .. }) => {
                let text = literal.value();
                let text = LitStr::new(text.strip_prefix(' ').unwrap_or(&text), literal.span());
                parse_quote!(#text)
            }
            computed => computed.clone(),
        }),
        _ => None,
    };
    attrs.iter().filter_map(line).collect()
}

pub fn cfgs(attrs: &[Attribute]) -> Vec<Attribute> {
    attrs.iter().filter(|attr| attr.path().is_ident("cfg")).cloned().collect()
}

/// Whether this is `#[cfg_attr(.., lua(..))]`, which an attribute macro gets unevaluated.
pub fn is_conditional_option(attr: &Attribute) -> bool {
    let has_option = |tokens: &TokenStream| {
        let tokens: Vec<_> = tokens.clone().into_iter().collect();
        tokens.windows(2).any(
            |pair| matches!(pair, [TokenTree::Ident(name), TokenTree::Group(_)] if name == "lua"),
        )
    };
    matches!(&attr.meta, Meta::List(list) if list.path.is_ident("cfg_attr") && has_option(&list.tokens))
}

/// Removes every `#[lua(..)]`, which the compiler knows only under a derive.
pub fn strip_options(item: &mut Item) {
    fn strip(attrs: &mut Vec<Attribute>) {
        attrs.retain(|attr| !attr.path().is_ident("lua") && !is_conditional_option(attr));
    }

    fn strip_function(attrs: &mut Vec<Attribute>, sig: &mut Signature) {
        strip(attrs);
        for input in &mut sig.inputs {
            match input {
                FnArg::Receiver(receiver) => strip(&mut receiver.attrs),
                FnArg::Typed(typed) => strip(&mut typed.attrs),
            }
        }
    }

    match item {
        Item::Fn(function) => strip_function(&mut function.attrs, &mut function.sig),
        Item::Impl(block) => {
            strip(&mut block.attrs);
            for member in &mut block.items {
                match member {
                    ImplItem::Fn(it) => strip_function(&mut it.attrs, &mut it.sig),
                    ImplItem::Const(it) => strip(&mut it.attrs),
                    ImplItem::Macro(it) => strip(&mut it.attrs),
                    _ => {}
                }
            }
        }
        Item::Trait(item) => {
            strip(&mut item.attrs);
            for member in &mut item.items {
                match member {
                    TraitItem::Fn(it) => strip_function(&mut it.attrs, &mut it.sig),
                    TraitItem::Macro(it) => strip(&mut it.attrs),
                    _ => {}
                }
            }
        }
        _ => {}
    }
}
