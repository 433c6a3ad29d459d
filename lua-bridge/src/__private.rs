//! What the macros' output calls. None of it is part of the stable API.

#![allow(missing_docs)]

use std::marker::PhantomData;

pub use inventory;

pub use crate::object::{Waiting, enum_type};
pub use crate::reflect::{Export, Family, ForeignField, Lent, Target, Unsized};
pub use crate::script::{ForeignObject, dispatch_with_outs};
pub use crate::value::derived::*;
pub use crate::value::{
    Described, Liberal, Outcome, Own, Reader, Strict, Writer, collected, exported,
};

pub use crate::{__probe_default as probe_default, __probe_equal as probe_equal};

/// Lets a macro write any type where a path is needed.
pub type Same<T> = T;

/// Finds out whether `T` has a trait: an inherent constant wins where its bound holds.
pub struct Probe<T>(PhantomData<T>);

pub type Equal<T> = fn(&T, &T) -> bool;

impl<T: Default> Probe<T> {
    pub const DEFAULT: Option<fn() -> T> = Some(T::default);
}

impl<T: PartialEq> Probe<T> {
    pub const EQUAL: Option<Equal<T>> = Some(T::eq);
}

pub trait Lacking<T> {
    const DEFAULT: Option<fn() -> T> = None;
    const EQUAL: Option<Equal<T>> = None;
}

impl<T> Lacking<T> for Probe<T> {}

#[doc(hidden)]
#[macro_export]
macro_rules! __probe_default {
    ($ty:ty) => {{
        #[allow(unused_imports)]
        use $crate::__private::Lacking as _;
        $crate::__private::Probe::<$ty>::DEFAULT
    }};
}

#[doc(hidden)]
#[macro_export]
macro_rules! __probe_equal {
    ($ty:ty) => {{
        #[allow(unused_imports)]
        use $crate::__private::Lacking as _;
        $crate::__private::Probe::<$ty>::EQUAL
    }};
}
