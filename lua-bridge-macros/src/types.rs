//! What a type's spelling tells. A macro cannot see through aliases, so a path counts by its
//! last segment.

use syn::punctuated::Punctuated;

use syn::token::Plus;
use syn::visit::{self, Visit};
use syn::visit_mut::{self, VisitMut};
use syn::{
    CapturedParam, GenericArgument, Lifetime, PathArguments, PathSegment, Type, TypeParamBound,
    TypeReference,
};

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

/// The `T` of `Option<T>` or `Result<T, ..>`.
pub fn wrapped(ty: &Type) -> Option<&Type> {
    inside(ty, "Option").or(inside(ty, "Result"))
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
    with_lifetime(ty, "'_")
}

/// `ty` with `name` for each lifetime but `'static`.
pub fn with_lifetime(ty: &Type, name: &str) -> Type {
    struct Replace<'a>(&'a str);
    impl VisitMut for Replace<'_> {
        fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
            if lifetime.ident != "static" {
                *lifetime = Lifetime::new(self.0, lifetime.span());
            }
        }
    }
    let mut ty = ty.clone();
    Replace(name).visit_type_mut(&mut ty);
    ty
}

/// Whether this is a named type with lifetimes, such as `Context<'a>`.
pub fn has_lifetimes(ty: &Type) -> bool {
    let Some(PathArguments::AngleBracketed(list)) = last_segment(ty).map(|it| &it.arguments) else {
        return false;
    };
    list.args.iter().any(|it| matches!(it, GenericArgument::Lifetime(it) if it.ident != "static"))
}

/// Writes `own` for each `Self` in `ty`.
pub fn replace_self(ty: &mut Type, own: &Type) {
    struct Replace<'a>(&'a Type);
    impl VisitMut for Replace<'_> {
        fn visit_type_mut(&mut self, ty: &mut Type) {
            match ty {
                Type::Path(path) if path.path.is_ident("Self") => *ty = self.0.clone(),
                _ => visit_mut::visit_type_mut(self, ty),
            }
        }
    }
    Replace(own).visit_type_mut(ty);
}

/// Whether this is one of the standard types that are a string in Lua, other than `str` and `[u8]`.
/// It may also be the user's class of such a name, so only what suits both may rest on this.
pub fn may_be_os_string(ty: &Type) -> bool {
    ["Path", "OsStr", "CStr"].iter().any(|name| is_named(ty, name))
}

/// False for slices and strings.
pub fn is_sized(ty: &Type) -> bool {
    !matches!(bare(ty), Type::Slice(_)) && !is_named(ty, "str") && !may_be_os_string(ty)
}

const ITERATORS: &[&str] =
    &["Iterator", "IntoIterator", "DoubleEndedIterator", "ExactSizeIterator", "FusedIterator"];

/// Traits that say nothing of how a type converts.
const INERT: &[&str] = &["Send", "Sync", "Unpin", "Sized", "Clone", "Copy", "Debug"];

fn traits(bounds: &Punctuated<TypeParamBound, Plus>) -> impl Iterator<Item = &PathSegment> {
    bounds.iter().filter_map(|bound| match bound {
        TypeParamBound::Trait(bound) => bound.path.segments.last(),
        _ => None,
    })
}

/// The type that a trait's arguments give its associated type, such as the `T` of `Item = T`.
fn associated_type(bound: &PathSegment) -> Option<&Type> {
    let PathArguments::AngleBracketed(list) = &bound.arguments else { return None };
    list.args
        .iter()
        .find_map(|it| if let GenericArgument::AssocType(it) = it { Some(&it.ty) } else { None })
}

/// Whether a result is, or is the future of, an `impl Trait` that may stand for a `Result`.
pub fn hides_error(ty: &Type) -> bool {
    let Type::ImplTrait(opaque) = bare(ty) else { return false };
    match traits(&opaque.bounds).find(|it| it.ident == "Future").and_then(associated_type) {
        Some(output) => hides_error(output),
        None => iterator_item(ty).is_none(),
    }
}

/// The item of `impl Iterator<Item = ..>` or `Box<dyn Iterator<Item = ..>>`, and whether the type
/// says that it borrows nothing.
pub fn iterator_item(ty: &Type) -> Option<(&Type, bool)> {
    let is_static = |bound: &TypeParamBound| match bound {
        TypeParamBound::Lifetime(lifetime) => lifetime.ident == "static",
        TypeParamBound::PreciseCapture(list) => {
            !list.params.iter().any(|it| matches!(it, CapturedParam::Lifetime(_)))
        }
        _ => false,
    };
    let (bounds, is_static) = match (bare(ty), inside(ty, "Box").map(bare)) {
        (Type::ImplTrait(it), _) => (&it.bounds, it.bounds.iter().any(is_static)),
        (_, Some(Type::TraitObject(it))) => (&it.bounds, !borrows(ty)),
        _ => return None,
    };
    // Any other trait may bring a conversion of its own.
    if !traits(bounds).all(|it| ITERATORS.iter().chain(INERT).any(|name| it.ident == name)) {
        return None;
    }
    Some((traits(bounds).find_map(associated_type)?, is_static))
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
