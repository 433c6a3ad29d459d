//! The instances of a generic type. Scripts see each as a type of its own.

use syn::{GenericArgument, GenericParam, Generics, Ident, PathArguments, Type, parse_quote};

use crate::errors::Errors;
use crate::model::Instance;
use crate::types::{is_named, last_segment};

/// Whether there is a generic parameter other than a lifetime.
pub fn has_types(generics: &Generics) -> bool {
    generics.params.iter().any(|it| !matches!(it, GenericParam::Lifetime(_)))
}

fn arguments(ty: &Type) -> Vec<&GenericArgument> {
    match last_segment(ty).map(|it| &it.arguments) {
        Some(PathArguments::AngleBracketed(list)) => list.args.iter().collect(),
        _ => Vec::new(),
    }
}

/// Matches `ty`, such as `Stack<i32>`, against the `pattern` that `generics` are for: `Stack<T>`.
pub fn instance(generics: &Generics, pattern: &Type, ty: Type, errors: &mut Errors) -> Instance {
    let (wanted, given) = (arguments(pattern), arguments(&ty));
    let is_same_type = last_segment(pattern).is_some_and(|it| is_named(&ty, &it.ident.to_string()));
    let argument = |name: &Ident| {
        let is_name = |it: &&GenericArgument| matches!(it, GenericArgument::Type(it) if is_named(it, &name.to_string()));
        given
            .get(wanted.iter().position(is_name)?)
            .filter(|_| is_same_type && wanted.len() == given.len())
    };
    let aliases = generics.params.iter().filter_map(|param| match param {
        GenericParam::Type(syn::TypeParam { ident, .. }) => {
            Some(argument(ident).map(|it| parse_quote!(#[allow(dead_code)] type #ident = #it;)))
        }
        GenericParam::Const(syn::ConstParam { ident, ty, .. }) => Some(
            argument(ident).map(|it| parse_quote!(#[allow(dead_code)] const #ident: #ty = #it;)),
        ),
        GenericParam::Lifetime(_) => None,
    });
    let aliases = aliases.collect::<Option<_>>().unwrap_or_else(|| {
        errors.at(&ty, "an instance names this very type, with an argument for each parameter");
        Vec::new()
    });
    if let Some(lifetime) = generics.lifetimes().next() {
        errors.at(lifetime, "a type with generic parameters cannot have lifetimes too");
    }
    Instance { ty, aliases }
}
