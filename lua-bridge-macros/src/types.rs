//! What a type's spelling tells. A macro cannot see through aliases, so a path counts by its
//! last segment.

use syn::visit::{self, Visit};
use syn::visit_mut::VisitMut;
use syn::{GenericArgument, Lifetime, PathArguments, PathSegment, Type, TypeReference};

/// Strips parentheses, and the invisible groups that `macro_rules` leaves.
pub fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => bare(&group.elem),
        Type::Paren(paren) => bare(&paren.elem),
        _ => ty,
    }
}

pub fn last_segment(ty: &Type) -> Option<&PathSegment> {
    if let Type::Path(path) = bare(ty) { path.path.segments.last() } else { None }
}

pub fn is_named(ty: &Type, name: &str) -> bool {
    last_segment(ty).is_some_and(|segment| segment.ident == name)
}

/// The types between a path's last angle brackets.
pub fn arguments(ty: &Type) -> Vec<&Type> {
    let Some(PathArguments::AngleBracketed(list)) = last_segment(ty).map(|it| &it.arguments) else {
        return Vec::new();
    };
    (list.args.iter())
        .filter_map(|it| if let GenericArgument::Type(ty) = it { Some(ty) } else { None })
        .collect()
}

/// The `T` of `name<T, ..>`.
pub fn inside<'a>(ty: &'a Type, name: &str) -> Option<&'a Type> {
    arguments(ty).first().copied().filter(|_| is_named(ty, name))
}

pub fn reference(ty: &Type) -> Option<&TypeReference> {
    if let Type::Reference(reference) = bare(ty) { Some(reference) } else { None }
}

/// The reference of `&T` or `Option<&T>`.
pub fn optional_reference(ty: &Type) -> Option<&TypeReference> {
    reference(inside(ty, "Option").unwrap_or(ty))
}

/// The `T` of `&T` or `&mut T`; any other type as it is.
pub fn referent(ty: &Type) -> &Type {
    reference(ty).map_or(ty, |reference| &reference.elem)
}

pub fn is_mutable_reference(ty: &Type) -> bool {
    reference(ty).is_some_and(|reference| reference.mutability.is_some())
}

pub fn is_byte_slice(ty: &Type) -> bool {
    matches!(bare(ty), Type::Slice(slice) if is_named(&slice.elem, "u8"))
}

/// Whether this is `&str` or `&[u8]`.
pub fn is_string(reference: &TypeReference) -> bool {
    reference.mutability.is_none()
        && (is_named(&reference.elem, "str") || is_byte_slice(&reference.elem))
}

pub fn tuple_length(ty: &Type) -> Option<usize> {
    if let Type::Tuple(tuple) = bare(ty) { Some(tuple.elems.len()) } else { None }
}

/// The outermost part of `ty` that passes `test`, which may be all of it.
pub fn find(ty: &Type, test: impl Fn(&Type) -> bool) -> Option<&Type> {
    struct Search<'a, F>(F, Option<&'a Type>);
    impl<'a, F: Fn(&Type) -> bool> Visit<'a> for Search<'a, F> {
        fn visit_type(&mut self, ty: &'a Type) {
            if self.0(ty) {
                self.1.get_or_insert(ty);
            } else {
                visit::visit_type(self, ty);
            }
        }
    }
    let mut search = Search(test, None);
    search.visit_type(ty);
    search.1
}

/// Whether `ty` shows a lifetime other than `'static`.
pub fn borrows(ty: &Type) -> bool {
    struct Search(bool);
    impl Visit<'_> for Search {
        fn visit_lifetime(&mut self, lifetime: &Lifetime) {
            self.0 |= lifetime.ident != "static";
        }

        fn visit_type_reference(&mut self, reference: &TypeReference) {
            self.0 |= reference.lifetime.is_none();
            visit::visit_type_reference(self, reference);
        }
    }
    let mut search = Search(false);
    search.visit_type(ty);
    search.0
}

/// `ty` as it can be written outside the function that declares its lifetimes.
pub fn without_lifetimes(ty: &Type) -> Type {
    struct Erase;
    impl VisitMut for Erase {
        fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
            if lifetime.ident != "static" {
                *lifetime = Lifetime::new("'_", lifetime.span());
            }
        }
    }
    let mut ty = ty.clone();
    Erase.visit_type_mut(&mut ty);
    ty
}

/// A zero-sized field whose contents the bridge keeps.
#[derive(Clone, Copy, PartialEq)]
pub enum Marker {
    Multicast,
    Delegate,
    Slot,
}

impl Marker {
    /// A type without arguments is never a marker, which leaves users a `Slot` of their own.
    pub fn of(ty: &Type) -> Option<Self> {
        [("Multicast", Self::Multicast), ("Delegate", Self::Delegate), ("Slot", Self::Slot)]
            .into_iter()
            .find_map(|(name, marker)| inside(ty, name).map(|_| marker))
    }
}
