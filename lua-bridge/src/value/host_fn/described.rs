//! Other crates' types as parameters and results.
//!
//! Rust lets no user implement our conversions for a third crate's type. It does allow a trait of
//! ours that has one of the user's types as its parameter, and the compiler finds that type itself.

#![allow(unsafe_code, missing_docs)]

use std::marker::PhantomData;

use super::param::{Claim, Detached, Param, Scratch};
use crate::error::Result;
use crate::value::convert::FromLua;
use crate::value::shape::Shape;
use crate::vm::{Lua, Register, StackIndex};

/// A type that the user's `Description` describes, with `#[lua(foreign = "..")]`.
pub trait Described<Description>: Sized + 'static {
    /// The same value in a type that has the conversions.
    type Local;

    fn wrap(self) -> Self::Local;

    fn unwrap(local: Self::Local) -> Self;
}

/// Marks an implementation for described types.
pub struct Via<M>(PhantomData<M>);

/// Marks an `Option` or a `Vec` of them.
pub struct Within<M>(PhantomData<M>);

impl<M> Detached for Via<M> {}

impl<T: Described<M>, M> Described<Within<M>> for Option<T> {
    type Local = Option<T::Local>;

    fn wrap(self) -> Self::Local {
        self.map(T::wrap)
    }

    fn unwrap(local: Self::Local) -> Self {
        local.map(T::unwrap)
    }
}

impl<T: Described<M>, M> Described<Within<M>> for Vec<T> {
    type Local = Vec<T::Local>;

    fn wrap(self) -> Self::Local {
        self.into_iter().map(T::wrap).collect()
    }

    fn unwrap(local: Self::Local) -> Self {
        local.into_iter().map(T::unwrap).collect()
    }
}

// SAFETY: the item is owned.
#[diagnostic::do_not_recommend]
unsafe impl<T: Described<M, Local: FromLua>, M> Param<Via<M>> for T {
    type Held = Option<T::Local>;
    type Item<'s, 'o> = T;
    const IN_REGISTERS: bool = T::Local::__READS_REGISTERS && !std::mem::needs_drop::<T::Local>();

    fn shape() -> Shape {
        T::Local::accepts()
    }

    #[inline]
    fn fetch(lua: &mut Lua, at: StackIndex) -> Result<Self::Held> {
        T::Local::from_slot(lua, at).map(Some)
    }

    #[inline]
    unsafe fn peek(value: Register<'_>, _: *mut Scratch) -> Option<(Self::Held, Option<Claim>)> {
        Some((Some(T::Local::__from_register(value)?), None))
    }

    #[inline]
    unsafe fn item<'s, 'o>(held: &'o mut Self::Held) -> Self::Item<'s, 'o> {
        T::unwrap(held.take().expect("`item` is called once"))
    }
}
