//! What the macros' output calls. None of it is part of the stable API.

#![allow(missing_docs)]

use std::marker::PhantomData;

pub use inventory;

use crate::object::Copier;
use crate::value::IntoLua;

pub use crate::env::{open_module, push_module};
pub use crate::object::{Chained, Receiver, Waiting, enum_type};
pub use crate::reflect::{Export, Family, ForeignField, Lent, Target, Unsized};
pub use crate::script::{ForeignObject, dispatch_with_outs};
pub use crate::value::derived::*;
pub use crate::value::{
    Described, Liberal, Outcome, Own, Produced, Reader, Strict, Writer, collected, exported,
};
pub use crate::vm::{drop_last, require_own_vm};

pub use crate::__probe as probe;

/// Lets a macro write any type where a path is needed.
pub type Same<T> = T;

/// Finds out whether `T` has a trait: an inherent item wins where its bound holds.
pub struct Probe<T>(PhantomData<T>);

pub type Equal<T> = fn(&T, &T) -> bool;

impl<T: Default> Probe<T> {
    pub const DEFAULT: Option<fn() -> T> = Some(T::default);
}

impl<T: PartialEq> Probe<T> {
    pub const EQUAL: Option<Equal<T>> = Some(T::eq);
}

impl<T: Clone + IntoLua + 'static> Probe<T> {
    pub const COPIER: Option<Copier<T>> = Some(Copier::CLONING);
}

/// A struct that only describes another crate's type.
pub trait Description {}

impl<T: Description> Probe<PhantomData<T>> {
    pub const IS_DESCRIPTION: bool = true;
}

/// A parameter whose type shows a lifetime borrows a class that is lent, or else an ordinary one.
impl<F: Family> Probe<F> {
    pub fn with<R>(
        class: Option<&Lent<F>>,
        body: impl for<'o, 'a> FnOnce(Option<&'o F::Of<'a>>) -> R,
    ) -> R {
        match class {
            Some(class) => class.with(|it| body(Some(it))),
            None => body(None),
        }
    }

    pub fn with_mut<R>(
        class: Option<&mut Lent<F>>,
        body: impl for<'o, 'a> FnOnce(Option<&'o mut F::Of<'a>>) -> R,
    ) -> R {
        match class {
            Some(class) => class.with_mut(|it| body(Some(it))),
            None => body(None),
        }
    }
}

pub trait Lacking<T> {
    const DEFAULT: Option<fn() -> T> = None;
    const EQUAL: Option<Equal<T>> = None;
    const COPIER: Option<Copier<T>> = None;
    const IS_DESCRIPTION: bool = false;

    fn with<R>(class: Option<&T>, body: impl FnOnce(Option<&T>) -> R) -> R {
        body(class)
    }

    fn with_mut<R>(class: Option<&mut T>, body: impl FnOnce(Option<&mut T>) -> R) -> R {
        body(class)
    }
}

impl<T> Lacking<T> for Probe<T> {}

#[doc(hidden)]
#[macro_export]
macro_rules! __probe {
    ($ty:ty, $($item:tt)*) => {{
        #[allow(unused_imports)]
        use $crate::__private::Lacking as _;
        $crate::__private::Probe::<$ty>::$($item)*
    }};
}
