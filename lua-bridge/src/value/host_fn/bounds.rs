//! Which Rust functions Lua can call.
//!
//! Where several implementations could apply and none does, the compiler blames the whole function.
//! So [`Bind`] has just one, whose bounds look at the parameters and the result one by one.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::rc::Rc;

use super::entry::{ErasedFn, Glue, Invoke, Trial, WithLua, WithoutLua};
use super::outcome::{Liberal, Outcome, Strict};
use super::param::{Detached, Param, Params};
use crate::error::Result;
use crate::value::function::{Function, function_from};
use crate::value::multi::for_each_arity;
use crate::vm::Lua;

/// A function or closure that Lua can call.
///
/// It takes up to 16 parameters of these kinds:
///
/// | Parameter | Meaning |
/// |---|---|
/// | `&mut Lua`, first | The token. The closure must then be `Fn`, since a script may call it again; otherwise `FnMut` will do. |
/// | any [`FromLua`](crate::FromLua) type, or a `foreign` struct | A converted copy. |
/// | `&str`, `&[u8]`, `&Path`, `&OsStr`, `&CStr` | Borrowed from the argument. The result may borrow from these. |
/// | `&T`, `&mut T` | Borrows an object or struct. Not allowed beside `&mut Lua`: take [`Obj<T>`](crate::Obj). |
/// | [`Out<T>`](crate::Out), [`InOut<T>`](crate::InOut) | Returned after the result. |
/// | [`Variadic<T>`](crate::Variadic), last | All remaining arguments. |
///
/// It returns any [`IntoLuaMulti`](crate::IntoLuaMulti) or `foreign` type, bare or in this crate's
/// [`Result`]. With the `async` feature, it may return a future of one. For other errors, see
/// [`fallible`].
#[diagnostic::on_unimplemented(
    message = "Lua cannot call `{Self}`",
    label = "this is no function of up to 16 parameters that can be called again",
    note = "wrap an async closure that captures in `lua_bridge::async_fn(..)`",
    note = "any other closure must not give away what it captures: clone that"
)]
pub trait HostFn<Marker>: 'static {
    /// With `UNCHECKED`, a function that captures nothing is not checked for re-entry.
    ///
    /// # Safety
    /// With `UNCHECKED`, the function is `Copy`, or only one `Env` will ever have it.
    #[doc(hidden)]
    unsafe fn __erase<const UNCHECKED: bool>(self) -> ErasedFn;
}

impl<F: Bind<Strict, M> + 'static, M> HostFn<M> for F {
    unsafe fn __erase<const UNCHECKED: bool>(self) -> ErasedFn {
        // SAFETY: the function is `'static`, and our caller answers for `UNCHECKED`.
        unsafe { self.erase::<UNCHECKED, false>() }
    }
}

/// Like [`HostFn`], for a closure that may borrow: see [`Scope::function`](crate::Scope::function).
pub trait ScopedFn<Marker> {
    /// # Safety
    /// The result and its clones are dropped before anything that the closure borrows.
    #[doc(hidden)]
    unsafe fn __erase_scoped(self) -> ErasedFn;
}

impl<F: Bind<Strict, M>, M> ScopedFn<M> for F {
    unsafe fn __erase_scoped(self) -> ErasedFn {
        // SAFETY: the call is not `UNCHECKED`, and our caller drops the result in time.
        unsafe { self.erase::<false, true>() }
    }
}

/// A function whose types are erased already.
pub struct Erased(pub(crate) ErasedFn);

#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl HostFn<Erased> for Erased {
    unsafe fn __erase<const UNCHECKED: bool>(self) -> ErasedFn {
        self.0
    }
}

/// Lets a function or closure return any error that converts into a boxed one, as an exported
/// function can. The host gets that error back as `source()`.
///
/// ```
/// use lua_bridge::{Env, fallible};
/// use std::num::ParseIntError;
///
/// fn port(text: &str) -> Result<u16, ParseIntError> {
///     text.parse()
/// }
///
/// let mut env = Env::new()?;
/// env.register("Port", fallible(port))?;
/// let error = env.exec("Port('http')").unwrap_err();
/// assert!(std::error::Error::source(&error).unwrap().is::<ParseIntError>());
/// # Ok::<(), lua_bridge::Error>(())
/// ```
pub fn fallible<M>(function: impl Bind<Liberal, M> + 'static) -> impl HostFn<Erased> {
    // SAFETY: the function is `'static`, and the call is not `UNCHECKED`.
    Erased(unsafe { function.erase::<false, false>() })
}

/// Erases what `#[export]` found while it is known to be `Copy`, which a builder could not tell.
pub fn exported<Errors, M>(function: impl Bind<Errors, M> + Copy + 'static) -> Erased {
    // SAFETY: the function is `Copy` and `'static`.
    Erased(unsafe { function.erase::<true, false>() })
}

/// Gives a function to one `Env`, and to no other. Its errors mention `name`, unless that is empty.
pub fn host_function<M>(lua: &mut Lua, name: &str, function: impl HostFn<M>) -> Result<Function> {
    // SAFETY: the callable goes to this `Env`, and nobody keeps a clone.
    function_from(lua, unsafe { function.__erase::<true>() }.callable.named(name))
}

/// Erases a function that any number of `Env`s may share.
pub(crate) fn erase_shared<M>(function: impl HostFn<M>) -> ErasedFn {
    // SAFETY: the call is not `UNCHECKED`.
    unsafe { function.__erase::<false>() }
}

/// Erases a function of the parameters `P`, in generic code where those cannot be inferred.
#[cfg(feature = "async")]
pub(crate) fn erase_as<F, P: Tried>(function: F) -> Erased
where
    F: for<'s> Invoke<'s, (WithoutLua, Strict, super::outcome::Own), P> + 'static,
{
    // SAFETY: the function is `'static`, and the call is not `UNCHECKED`.
    Erased(unsafe { Glue::<F, _, P, false, false>::erase(function) })
}

/// A function that Lua can call, whose errors are as `Errors` says.
pub trait Bind<Errors, Marker> {
    /// # Safety
    /// With `UNCHECKED`, the function is `Copy`, or only one `Env` will ever have it. Unless it is
    /// `'static`, it is `SCOPED`, and the result is dropped before anything that it borrows.
    unsafe fn erase<const UNCHECKED: bool, const SCOPED: bool>(self) -> ErasedFn;
}

impl<F, Errors, Args, ArgMarkers, R, M> Bind<Errors, (Args, ArgMarkers, R, M)> for F
where
    F: Takes<Args, R> + Repeats<Args>,
    Args: Converted<ArgMarkers> + Split<ArgMarkers>,
    R: Outcome<Errors, M>,
    Args::List: Glued<F, (Args::Kind, Errors, M)>,
{
    unsafe fn erase<const UNCHECKED: bool, const SCOPED: bool>(self) -> ErasedFn {
        // SAFETY: `glue` has this method's contract.
        unsafe { Args::List::glue::<UNCHECKED, SCOPED>(self) }
    }
}

/// Parameters that `F` can be called with. As a bound on them and not on `F`, this waits until they
/// are inferred; the compiler would give up on a generic `F` before that.
pub trait Glued<F, Kind> {
    /// # Safety
    /// With `UNCHECKED`, the function is `Copy`, or only one `Env` will ever have it. Unless it is
    /// `'static`, it is `SCOPED`, and the result is dropped before anything that it borrows.
    unsafe fn glue<const UNCHECKED: bool, const SCOPED: bool>(function: F) -> ErasedFn;
}

impl<P: Tried, F: for<'s> Invoke<'s, Kind, P>, Kind> Glued<F, Kind> for P {
    unsafe fn glue<const UNCHECKED: bool, const SCOPED: bool>(function: F) -> ErasedFn {
        // SAFETY: `Glue::erase` has this method's contract.
        unsafe { Glue::<F, Kind, P, UNCHECKED, SCOPED>::erase(function) }
    }
}

/// Lets the compiler infer the parameters and the result.
pub trait Takes<Args, R> {}

/// Fails before `Invoke` would, so that the compiler shows the notes of [`HostFn`].
pub trait Repeats<Args> {}

/// Lets the compiler infer the marker of each parameter.
pub trait Converted<Markers> {}

/// The first parameter, which may be the token.
pub trait First<M> {}

pub enum Token {}
pub struct NoToken<M>(PhantomData<M>);

impl First<Token> for &mut Lua {}
impl<T: Param<M>, M> First<NoToken<M>> for T {}
impl Converted<()> for () {}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a parameter beside `&mut Lua`",
    label = "a script could reach the value while it is borrowed",
    note = "take `Obj<T>` in place of `&T` or `&mut T`, or a struct by value"
)]
pub trait BesideToken<M> {}

#[diagnostic::do_not_recommend]
impl<T, M: Detached> BesideToken<M> for T {}

/// Parts the token from the parameters that scripts see.
pub trait Split<Markers> {
    /// [`WithLua`] or [`WithoutLua`].
    type Kind;
    type List: Tried;
}

impl Split<()> for () {
    type Kind = WithoutLua;
    type List = ();
}

/// Parameters that can each try an argument.
pub trait Tried: Params {
    fn trials() -> Vec<Trial>;
}

fn trial<P: Param<M>, M>() -> Trial {
    let fetch: fn(&mut Lua, _) -> _ = |lua, at| P::fetch(&mut lua.guard(), at).map(drop);
    Trial { convert: Rc::new(fetch), rounds: P::ROUNDS }
}

/// Each list of parameters, with one more in front: `Z`, or the token.
macro_rules! bounds {
    ($(($part:ident $marker:ident))*) => {
        #[diagnostic::do_not_recommend]
        impl<F: FnOnce(Z, $($part),*) -> R, R, Z, $($part),*> Takes<(Z, $($part,)*), R> for F {}

        #[diagnostic::do_not_recommend]
        impl<F: FnMut(Z, $($part),*) -> R, R, Z, $($part),*> Repeats<(Z, $($part,)*)> for F {}

        impl<Z: First<MZ>, MZ, $($part: Param<$marker>, $marker),*> Converted<(MZ, $($marker,)*)>
            for (Z, $($part,)*) {}

        impl<$($part: Param<$marker> + BesideToken<$marker>, $marker),*> Split<(Token, $($marker,)*)>
            for (&mut Lua, $($part,)*)
        {
            type Kind = WithLua;
            type List = ($(($part, $marker),)*);
        }

        impl<$($part: Param<$marker>, $marker),*> Tried for ($(($part, $marker),)*) {
            fn trials() -> Vec<Trial> {
                vec![$(trial::<$part, $marker>()),*]
            }
        }

        bounds!(@no_token $(($part $marker))*);
    };
    (@no_token) => {};
    (@no_token ($first:ident $first_marker:ident) $(($part:ident $marker:ident))*) => {
        impl<$first: Param<$first_marker>, $first_marker, $($part: Param<$marker>, $marker),*>
            Split<(NoToken<$first_marker>, $($marker,)*)> for ($first, $($part,)*)
        {
            type Kind = WithoutLua;
            type List = (($first, $first_marker), $(($part, $marker),)*);
        }
    };
}

for_each_arity!(bounds);

#[diagnostic::do_not_recommend]
impl<F: FnOnce() -> R, R> Takes<(), R> for F {}

#[diagnostic::do_not_recommend]
impl<F: FnMut() -> R, R> Repeats<()> for F {}
