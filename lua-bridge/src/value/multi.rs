//! Lists of values: the arguments and results of a call.

#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};

use super::convert::{Exit, FromLua, IntoLua, Push};
use super::nesting::nested;
use super::shape::Shape;
use crate::error::{Error, Result};
use crate::vm::{Lua, LuaType, Results, StackIndex, State};
use sealed::{In, Out, Sealed};

/// Keeps other crates from implementing a trait. Each sealed trait has a marker of its own.
pub(crate) mod sealed {
    pub trait Sealed<Marker> {}
    pub enum In {}
    pub enum Out {}
    pub enum Outcome {}
    pub enum Tuple {}
}

/// Zero or more values from Lua: `()`, one [`FromLua`] type, a tuple of up to 16, or [`Variadic`].
///
/// Missing values are nil, and extra ones are ignored.
pub trait FromLuaMulti: Sized + Sealed<In> {
    /// How many slots this takes; a variadic takes all that are left, and counts as none.
    #[doc(hidden)]
    const COUNT: usize;

    /// Converts the slots from `first` on. `number` is that of the first, for messages.
    #[doc(hidden)]
    fn from_slots(lua: &mut Lua, first: StackIndex, number: usize) -> Result<Self>;
}

/// Zero or more values for Lua: `()`, one [`IntoLua`] type, a tuple of up to 16, or [`Variadic`].
pub trait IntoLuaMulti: Sized + Sealed<Out> {
    /// A function that returns this suspends its caller.
    #[doc(hidden)]
    const LATENT: bool = false;

    /// It outlives its call, and so may hold the copies of that call's arguments.
    #[doc(hidden)]
    const __KEEPS_ARGUMENTS: bool = false;

    /// Tells such a result how many bytes those copies take.
    #[doc(hidden)]
    fn __keep(&mut self, _bytes: usize) {}

    /// How many bytes of text these values hold.
    #[doc(hidden)]
    fn __text_len(&self) -> usize {
        0
    }

    #[doc(hidden)]
    fn shapes(all: &mut Vec<Shape>);

    #[doc(hidden)]
    fn push_all(self, lua: &mut Lua) -> Result<()>;

    /// Makes the results of a leaf call as `push_all` would, or declines.
    ///
    /// # Safety
    /// This may move out of `self`, so either the results or `self` is then forgotten.
    #[doc(hidden)]
    #[cfg_attr(optimized, inline(always))]
    unsafe fn __add_results(&self, _: &mut Results<'_>) -> Option<()> {
        None
    }

    /// Ends a callback with these results.
    ///
    /// # Safety
    /// `state` is running the callback, and no frame between here and Lua has anything to drop.
    #[doc(hidden)]
    #[cfg_attr(optimized, inline(always))]
    unsafe fn finish_all(self, state: State) -> Exit {
        // SAFETY: the calling frames have nothing to drop, and `self` moves into the closure.
        unsafe { Exit::after(state, |lua| self.push_all(lua)) }
    }
}

/// Converts a script function's results. Where one is expected, none at all is an error, even
/// if nil would convert.
#[cfg_attr(optimized, inline(always))]
pub(crate) fn required_results<R: FromLuaMulti>(lua: &mut Lua, first: StackIndex) -> Result<R> {
    let results = R::from_slots(lua, first, 1)?;
    if R::COUNT > 0 && lua.type_at(first) == LuaType::None {
        return Err(Error::expected("a result", "no value"));
    }
    Ok(results)
}

impl<T: FromLua> Sealed<In> for T {}

impl<T: FromLua> FromLuaMulti for T {
    const COUNT: usize = 1;

    #[cfg_attr(optimized, inline(always))]
    fn from_slots(lua: &mut Lua, first: StackIndex, number: usize) -> Result<Self> {
        T::from_slot(lua, first).map_err(|error| blame_result(error, number))
    }
}

#[cold]
fn blame_result(error: Error, number: usize) -> Error {
    error.context(format_args!("result #{number}"))
}

impl<T: IntoLua> Sealed<Out> for T {}

impl<T: IntoLua> IntoLuaMulti for T {
    fn shapes(all: &mut Vec<Shape>) {
        all.push(T::produces());
    }

    fn __text_len(&self) -> usize {
        self.__string_len()
    }

    #[cfg_attr(optimized, inline(always))]
    fn push_all(self, lua: &mut Lua) -> Result<()> {
        self.push_onto(lua)
    }

    #[cfg_attr(optimized, inline(always))]
    unsafe fn __add_results(&self, results: &mut Results<'_>) -> Option<()> {
        // SAFETY: the register goes into the results, and the caller forgets those or `self`.
        results.add(unsafe { self.__to_register(results.registers()) }?)
    }

    #[cfg_attr(optimized, inline(always))]
    unsafe fn finish_all(self, state: State) -> Exit {
        // SAFETY: the calling frames have nothing to drop, and `self` moves on.
        unsafe { self.finish_call(state) }
    }
}

/// Any number of values of one type, as the last parameter, argument or result.
///
/// ```
/// use lua_bridge::{Env, Variadic};
///
/// let mut env = Env::new()?;
/// env.register("sum", |terms: Variadic<i64>| terms.iter().sum::<i64>())?;
/// assert_eq!(env.call::<i64>("sum", Variadic(vec![1, 2, 3]))?, 6);
/// # Ok::<(), lua_bridge::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Variadic<T>(pub Vec<T>);

impl<T> Deref for Variadic<T> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        &self.0
    }
}

impl<T> DerefMut for Variadic<T> {
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.0
    }
}

impl<T> FromIterator<T> for Variadic<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        Self(values.into_iter().collect())
    }
}

impl<T> Sealed<In> for Variadic<T> {}
impl<T> Sealed<Out> for Variadic<T> {}

impl<T: FromLua> FromLuaMulti for Variadic<T> {
    const COUNT: usize = 0;

    fn from_slots(lua: &mut Lua, first: StackIndex, number: usize) -> Result<Self> {
        read_rest(lua, first, |lua, at| T::from_slots(lua, at, number + at.get() - first.get()))
            .map(Self)
    }
}

/// Reads every slot from `first` to the top.
pub(super) fn read_rest<T>(
    lua: &mut Lua,
    first: StackIndex,
    read: impl Fn(&mut Lua, StackIndex) -> Result<T>,
) -> Result<Vec<T>> {
    lua.check_value_count()?;
    let slots = (first.get()..lua.next_slot().get()).map(StackIndex::new);
    nested(lua, |lua| slots.map(|at| lua.check_time().and_then(|()| read(lua, at))).collect())
}

impl<T: IntoLua> IntoLuaMulti for Variadic<T> {
    fn shapes(all: &mut Vec<Shape>) {
        all.push(Shape::Variadic(T::produces().into()));
    }

    fn push_all(self, lua: &mut Lua) -> Result<()> {
        lua.ensure(self.len())?;
        self.0.into_iter().try_for_each(|it| lua.check_time().and_then(|()| it.push_onto(lua)))
    }
}

/// Calls a macro 17 times: with 0 to 16 pairs, each the name of a type and of its marker.
macro_rules! for_each_arity {
    ($callee:ident) => {
        for_each_arity!($callee [] (A MA) (B MB) (C MC) (D MD) (E ME) (G MG) (H MH) (I MI)
            (J MJ) (K MK) (L ML) (N MN) (O MO) (P MP) (Q MQ) (S MS));
    };
    ($callee:ident [$($done:tt)*]) => {
        $callee!($($done)*);
    };
    ($callee:ident [$($done:tt)*] $next:tt $($rest:tt)*) => {
        $callee!($($done)*);
        for_each_arity!($callee [$($done)* $next] $($rest)*);
    };
}

pub(crate) use for_each_arity;

macro_rules! tuple {
    ($(($part:ident $marker:ident))*) => {
        impl<$($part),*> Sealed<In> for ($($part,)*) {}
        impl<$($part),*> Sealed<Out> for ($($part,)*) {}
        impl<$($part),*> Sealed<sealed::Tuple> for ($($part,)*) {}

        #[allow(unused, clippy::unused_unit, reason = "the empty tuple")]
        impl<$($part: FromLuaMulti),*> FromLuaMulti for ($($part,)*) {
            const COUNT: usize = 0 $(+ $part::COUNT)*;

            #[cfg_attr(optimized, inline(always))]
            fn from_slots(lua: &mut Lua, first: StackIndex, number: usize) -> Result<Self> {
                let mut taken = 0;
                Ok(($({
                    let part = $part::from_slots(lua, first.plus(taken), number + taken)?;
                    taken += $part::COUNT;
                    part
                },)*))
            }
        }

        #[allow(unused, non_snake_case, reason = "the empty tuple; types name their values")]
        impl<$($part: IntoLuaMulti),*> IntoLuaMulti for ($($part,)*) {
            fn shapes(all: &mut Vec<Shape>) {
                $($part::shapes(all);)*
            }

            fn __text_len(&self) -> usize {
                let ($($part,)*) = self;
                0 $(+ $part.__text_len())*
            }

            #[cfg_attr(optimized, inline(always))]
            fn push_all(self, lua: &mut Lua) -> Result<()> {
                let ($($part,)*) = self;
                $($part.push_all(lua)?;)*
                Ok(())
            }

            #[cfg_attr(optimized, inline(always))]
            unsafe fn __add_results(&self, results: &mut Results<'_>) -> Option<()> {
                let ($($part,)*) = self;
                // SAFETY: the caller forgets every part with the tuple, or else all results.
                $(unsafe { $part.__add_results(results) }?;)*
                Some(())
            }
        }
    };
}

for_each_arity!(tuple);
