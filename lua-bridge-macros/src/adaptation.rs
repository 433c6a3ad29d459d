//! How an exported function differs from one that `HostFn` takes as it is.

use syn::Type;

use crate::model::{Function, Param, Passing, Role};
use crate::types::{
    bare, borrows, inside, is_byte_slice, is_string, iterator_item, optional_reference, referent,
    wrapped,
};

/// How to turn a result into a value that Lua can take once the call's borrows have ended.
pub enum Copying {
    Keep,
    /// A reference or a `Cow`.
    ToOwned,
    /// Like `ToOwned`, but a `Vec<u8>` would reach Lua as an array.
    Bytes,
    /// An `Option`, a `Result` or an array.
    Map(Box<Copying>),
    Vec(Box<Copying>),
    Tuple(Vec<Copying>),
    /// A `&mut` to this type, which may be the one that a method was called on.
    Receiver(Box<Type>),
    /// An iterator, whose items are all taken at once unless it is lazy.
    Iter {
        item: Box<Copying>,
        is_lazy: bool,
    },
}

impl Copying {
    /// Fails with the part of `ty` that there is no way to copy. With `may_borrow`, only what has
    /// no conversion as a reference is copied.
    pub fn plan(ty: &Type, may_borrow: bool) -> Result<Self, &Type> {
        let can_stay = may_borrow || !borrows(ty);
        let within = |inner, wrap: fn(Box<Self>) -> Self| {
            let plan = Self::plan(inner, may_borrow)?;
            Ok(if plan.is_keep() { plan } else { wrap(plan.into()) })
        };
        let owned = |target| match target {
            _ if borrows(target) => Err(ty),
            _ if is_byte_slice(target) => Ok(Self::Bytes),
            _ => Ok(Self::ToOwned),
        };
        if let Some((item, is_lazy)) = iterator_item(ty) {
            return Ok(Self::Iter { item: Self::plan(item, false)?.into(), is_lazy });
        }
        match bare(ty) {
            Type::Reference(reference) if can_stay && is_string(reference) => Ok(Self::Keep),
            Type::Reference(reference) => owned(&reference.elem),
            Type::Array(array) => within(&array.elem, Self::Map),
            Type::Tuple(tuple) => {
                let parts = tuple.elems.iter().map(|part| Self::plan(part, may_borrow));
                let parts = parts.collect::<Result<Vec<_>, _>>()?;
                Ok(if parts.iter().all(Self::is_keep) { Self::Keep } else { Self::Tuple(parts) })
            }
            _ => {
                if let Some(inner) = wrapped(ty) {
                    within(inner, Self::Map)
                } else if let Some(inner) = inside(ty, "Vec") {
                    within(inner, Self::Vec)
                } else if let Some(target) = inside(ty, "Cow").filter(|_| !may_borrow) {
                    owned(target)
                } else if can_stay {
                    Ok(Self::Keep)
                } else {
                    Err(ty)
                }
            }
        }
    }

    /// For a method that may return its own `&mut self`.
    fn chained(function: &Function) -> Option<Self> {
        fn plan(ty: &Type) -> Copying {
            match wrapped(ty) {
                Some(inner) => Copying::Map(plan(inner).into()),
                None => Copying::Receiver(referent(ty).clone().into()),
            }
        }
        let can_chain = matches!(function.role, Role::Plain | Role::Operator(_))
            && function.sig.asyncness.is_none()
            && function.params.first().is_some_and(|it| it.passing == Passing::Borrowed);
        function.result().filter(|_| can_chain && function.returns_receiver).map(plan)
    }

    /// For a function that has nothing to borrow from.
    fn make_lazy(&mut self) {
        match self {
            Self::Iter { is_lazy, .. } => *is_lazy = true,
            Self::Map(inner) => inner.make_lazy(),
            _ => {}
        }
    }

    pub fn has_receiver(&self) -> bool {
        match self {
            Self::Map(inner) => inner.has_receiver(),
            _ => matches!(self, Self::Receiver(_)),
        }
    }

    pub fn is_keep(&self) -> bool {
        matches!(self, Self::Keep)
    }
}

pub enum Adaptation {
    /// The function itself will do, and its result may borrow from string arguments.
    Direct,
    /// A closure arranges the arguments. Its result cannot borrow at all.
    Closure(Copying),
}

impl Adaptation {
    /// Fails with the part of the result that there is no way to copy.
    pub fn of(function: &Function) -> Result<Self, &Type> {
        if let Some(chained) = Copying::chained(function) {
            return Ok(Self::Closure(chained));
        }
        let params = &function.params;
        let plan = |may_borrow| {
            function.result().map_or(Ok(Copying::Keep), |ty| Copying::plan(ty, may_borrow))
        };
        let may_borrow =
            params.iter().all(|param| matches!(param.passing, Passing::Owned | Passing::Text));
        let owns_all = params.iter().all(|param| param.passing == Passing::Owned);
        let is_arranged = params.iter().all(is_taken_as_it_is)
            && !params.iter().skip(1).any(|param| param.passing == Passing::Token)
            && (owns_all || function.sig.asyncness.is_none());
        if is_arranged && plan(may_borrow)?.is_keep() {
            return Ok(Self::Direct);
        }
        let mut copying = plan(false)?;
        if owns_all {
            copying.make_lazy();
        }
        Ok(Self::Closure(copying))
    }
}

fn is_taken_as_it_is(param: &Param) -> bool {
    let target = optional_reference(&param.ty).map(|reference| bare(&reference.elem));
    !param.is_out()
        && param.passing != Passing::Lent
        && !matches!(target, Some(Type::TraitObject(_)))
}
