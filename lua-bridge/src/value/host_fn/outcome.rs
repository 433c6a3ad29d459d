//! What a host function can return.
//!
//! A closure that ends in a bare `Ok(..)` compiles only while one type of error is possible. So
//! closures are [`Strict`], and only functions that declare their error are [`Liberal`].

#![allow(missing_docs, reason = "users name none of this but `Returns`")]

use std::marker::PhantomData;

use super::described::{Described, Via};
use crate::error::{BoxedError, Error, Result};
use crate::value::convert::IntoLua;
use crate::value::multi::IntoLuaMulti;
use crate::value::multi::sealed::{self, Sealed};

/// What a host function returns: any [`IntoLuaMulti`] type, bare or in this crate's [`Result`].
pub trait Returns: Sealed<sealed::Outcome> {
    /// What the script gets.
    type Success: IntoLuaMulti;

    #[doc(hidden)]
    fn into_result(self) -> Result<Self::Success>;
}

impl<T: IntoLuaMulti> Sealed<sealed::Outcome> for T {}
impl<T: IntoLuaMulti> Sealed<sealed::Outcome> for Result<T> {}

impl<T: IntoLuaMulti> Returns for T {
    type Success = T;

    #[cfg_attr(optimized, inline(always))]
    fn into_result(self) -> Result<T> {
        Ok(self)
    }
}

impl<T: IntoLuaMulti> Returns for Result<T> {
    type Success = T;

    #[cfg_attr(optimized, inline(always))]
    fn into_result(self) -> Self {
        self
    }
}

/// The only error is [`Error`].
pub enum Strict {}

/// The error is any that converts into a boxed one.
pub enum Liberal {}

// The markers that keep implementations apart.
pub enum Own {}
pub enum Unsendable {}
pub struct Bare<M>(PhantomData<M>);
pub struct Failing<M, E>(PhantomData<(M, E)>);

/// Everything that a host function can return, where errors are as `Errors` says.
#[diagnostic::on_unimplemented(
    message = "a host function cannot return `{Self}`",
    label = "the result does not convert",
    note = "derive `Struct`, `Class`, `Enum` or `IntoLua` for the value, or describe another crate's type with `#[lua(foreign = \"..\")]`",
    note = "an error must be a string, an `anyhow::Error`, or implement `std::error::Error + Send + Sync`",
    note = "a closure's error is `lua_bridge::Error`: write `Ok(..?)`, or wrap the closure in `fallible(..)`",
    note = "a future in a `Result` goes in `Async::new(..)`",
    note = "a closure returns an iterator as `Iter::new(..)`, and no function returns an optional one"
)]
pub trait Outcome<Errors, M> {
    type Success: IntoLuaMulti;

    fn settle(self) -> Result<Self::Success>;
}

/// The value of an outcome, of a constant or of a default.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not convert to Lua",
    note = "derive `Struct`, `Enum` or `IntoLua` for it, or describe another crate's struct with `#[lua(foreign = \"..\")]`"
)]
pub trait Produced<M> {
    type Values: IntoLuaMulti;

    fn produce(self) -> Self::Values;
}

impl<T: IntoLuaMulti> Produced<Own> for T {
    type Values = T;

    #[cfg_attr(optimized, inline(always))]
    fn produce(self) -> T {
        self
    }
}

impl<T: Described<M, Local: IntoLua>, M> Produced<Via<M>> for T {
    type Values = T::Local;

    #[cfg_attr(optimized, inline(always))]
    fn produce(self) -> T::Local {
        self.wrap()
    }
}

/// Marks a tuple whose first described part is the one at this index.
pub struct Mixed<const FIRST: usize, M>(PhantomData<M>);

/// Each row has the parts that convert as they are, the first described one, and the rest.
macro_rules! mixed_tuples {
    ($($first:literal: [$($own:ident)*] [$($part:ident $marker:ident)*];)*) => {$(
        #[allow(non_snake_case, reason = "types name their values")]
        impl<$($own: IntoLuaMulti,)* T: Described<M, Local: IntoLua>, M, $($part: Produced<$marker>, $marker),*>
            Produced<Mixed<$first, (M, $($marker),*)>> for ($($own,)* T, $($part),*)
        {
            type Values = ($($own,)* T::Local, $($part::Values),*);

            fn produce(self) -> Self::Values {
                let ($($own,)* described, $($part),*) = self;
                ($($own,)* described.wrap(), $($part.produce()),*)
            }
        }
    )*};
}

mixed_tuples! {
    0: [] [B MB]; 1: [A] [];
    0: [] [B MB C MC]; 1: [A] [C MC]; 2: [A B] [];
    0: [] [B MB C MC D MD]; 1: [A] [C MC D MD]; 2: [A B] [D MD]; 3: [A B C] [];
}

/// The error of a [`Liberal`] outcome.
pub trait Failure<M> {
    fn into_error(self) -> Error;
}

impl<E: Into<BoxedError> + 'static> Failure<Own> for E {
    fn into_error(self) -> Error {
        Error::from_any(self)
    }
}

impl Failure<Unsendable> for Box<dyn std::error::Error> {
    fn into_error(self) -> Error {
        self.into()
    }
}

macro_rules! outcomes {
    ($([$($generics:tt)*] $errors:ident, $marker:ty, $ty:ty => $success:ty, |$this:ident| $body:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Outcome<$errors, $marker> for $ty {
            type Success = $success;

            #[cfg_attr(optimized, inline(always))]
            fn settle(self) -> Result<$success> {
                let $this = self;
                $body
            }
        }
    )*};
}

outcomes! {
    [R: Returns] Strict, Own, R => R::Success, |it| it.into_result();
    [T: Described<M, Local: IntoLua>, M] Strict, Bare<M>, T => T::Local, |it| Ok(it.wrap());
    [T: Described<M, Local: IntoLua>, M] Strict, Failing<M, Own>, Result<T> => T::Local, |it| it.map(T::wrap);
    [T: Produced<M>, M] Liberal, Bare<M>, T => T::Values, |it| Ok(it.produce());
    [T: Produced<M>, M, E: Failure<N>, N] Liberal, Failing<M, N>, Result<T, E> => T::Values,
        |it| it.map(T::produce).map_err(E::into_error);
}
