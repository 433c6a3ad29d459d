//! Rust functions and closures as Lua functions.
//!
//! Each function type gets a C function of its own, [`Glue::entry`], which runs the phases that
//! `param` describes and then pushes the results.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::c_int;
use std::marker::PhantomData;
use std::mem::needs_drop;
use std::ptr::NonNull;

use super::param::{Detached, Mode, Param, Params};
use crate::error::{Error, Result};
use crate::value::convert::Exit;
use crate::value::function::{Function, function_from};
use crate::value::multi::sealed::{Outcome, Sealed};
use crate::value::multi::{IntoLuaMulti, for_each_arity};
use crate::value::shape::Shape;
use crate::vm::{Callable, Leaf, Lua, State, closure_data, guarded};

/// A function or closure that Lua can call.
///
/// It takes up to 16 parameters of these kinds:
///
/// | Parameter | Meaning |
/// |---|---|
/// | `&mut Lua`, first | The token. The closure must then be `Fn`, since a script may call it again; otherwise `FnMut` will do. |
/// | any [`FromLua`](crate::FromLua) type | A converted copy. |
/// | `&str`, `&[u8]` | Borrowed from the argument. The result may borrow from these. |
/// | `&T`, `&mut T` | Borrows an object or struct. Not allowed beside `&mut Lua`: take [`Obj<T>`](crate::Obj). |
/// | [`Out<T>`](crate::Out), [`InOut<T>`](crate::InOut) | Returned after the result. |
/// | [`Variadic<T>`](crate::Variadic), last | All remaining arguments. |
///
/// It returns any [`IntoLuaMulti`] type, bare or in this crate's [`Result`].
#[diagnostic::on_unimplemented(
    message = "Lua cannot call `{Self}`",
    note = "each parameter needs a type annotation and a conversion, and `&mut Lua` comes first",
    note = "beside `&mut Lua`, take `Obj<T>` in place of `&T` or `&mut T`, and make the closure `Fn`",
    note = "the result cannot borrow from an object: return a copy"
)]
pub trait HostFn<Marker>: 'static {
    /// With `UNCHECKED`, a function that captures nothing is not checked for re-entry.
    ///
    /// # Safety
    /// With `UNCHECKED`, the function is `Copy`, or only one `Env` will ever have it.
    #[doc(hidden)]
    unsafe fn __erase<const UNCHECKED: bool>(self) -> ErasedFn;
}

/// A host function with its types erased. Users cannot name it, so `HostFn` is sealed.
#[derive(Clone)]
pub struct ErasedFn {
    pub(crate) callable: Callable,
    pub(crate) params: Vec<(Shape, Mode)>,
    pub(crate) results: Vec<Shape>,
    pub(crate) latent: bool,
}

/// Gives a function to one `Env`, and to no other. Its errors mention `name`, unless that is empty.
pub fn host_function<M>(lua: &mut Lua, name: &str, function: impl HostFn<M>) -> Result<Function> {
    // SAFETY: the callable goes to this `Env`, and nobody keeps a clone.
    function_from(lua, unsafe { function.__erase::<true>() }.callable.named(name))
}

/// A function that `#[export]` found.
pub struct Exported(ErasedFn);

/// Erases a function while it is known to be `Copy`, which a builder's bound would not tell.
pub fn exported<M>(function: impl HostFn<M> + Copy) -> Exported {
    // SAFETY: the function is `Copy`.
    Exported(unsafe { function.__erase::<true>() })
}

/// Erases a function that any number of `Env`s may share.
pub(crate) fn erase_shared<M>(function: impl HostFn<M>) -> ErasedFn {
    // SAFETY: the call is not `UNCHECKED`.
    unsafe { function.__erase::<false>() }
}

#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl HostFn<Exported> for Exported {
    unsafe fn __erase<const UNCHECKED: bool>(self) -> ErasedFn {
        self.0
    }
}

/// What a host function returns: any [`IntoLuaMulti`] type, bare or in this crate's [`Result`].
pub trait Returns: Sealed<Outcome> {
    /// What the script gets.
    type Success: IntoLuaMulti;

    #[doc(hidden)]
    fn into_result(self) -> Result<Self::Success>;
}

impl<T: IntoLuaMulti> Sealed<Outcome> for T {}
impl<T: IntoLuaMulti> Sealed<Outcome> for Result<T> {}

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

/// Calls a function with the parameters `P`. `Kind` is [`WithLua`] or [`WithoutLua`].
///
/// The result may borrow from the argument slots, for `'s`, but from no object. So converting the
/// result can safely run any script.
pub trait Invoke<'s, Kind, P: Params>: Sized {
    type Output: Returns;
    const TAKES_LUA: bool;

    /// # Safety
    /// `held` comes straight from `P::prepare` or `P::peek`, and the arguments stay in place for `'s`.
    unsafe fn invoke(f: &RefCell<Self>, lua: &mut Lua, held: &mut P::Held) -> Result<Self::Output>;
}

pub enum WithoutLua {}
pub enum WithLua {}

/// What a call gives the script. Here `'static` stands for the rest of the call: `F` works for
/// every `'s`, so it cannot tell.
pub(super) type Success<F, Kind, P> = <<F as Invoke<'static, Kind, P>>::Output as Returns>::Success;

/// The code between Lua and a function of the type `F`. No value of this type is ever made.
pub(super) struct Glue<F, Kind, P, const UNCHECKED: bool>(PhantomData<(F, Kind, P)>);

impl<F, Kind, P: Params, const UNCHECKED: bool> Glue<F, Kind, P, UNCHECKED>
where
    F: for<'s> Invoke<'s, Kind, P> + 'static,
{
    fn erase(function: F) -> ErasedFn {
        // `Detached` gives users the error message. It is a safe trait, so soundness rests on this.
        const { assert!(!F::TAKES_LUA || P::BORROWS == 0) };
        let mut results = Vec::new();
        Success::<F, Kind, P>::shapes(&mut results);
        // SAFETY: the entry and the leaf both read the data as a `RefCell<F>`, and call it alike.
        let callable =
            unsafe { Callable::new(Self::entry, RefCell::new(function)).with_leaf(Self::leaf()) };
        ErasedFn { callable, params: P::describe(), results, latent: Success::<F, Kind, P>::LATENT }
    }

    fn leaf() -> Option<Leaf> {
        #[cfg(direct)]
        if const { !F::TAKES_LUA && P::IN_REGISTERS && !Success::<F, Kind, P>::LATENT } {
            return Some(Self::leaf_entry);
        }
        None
    }

    /// # Safety
    /// Lua calls this, for a closure whose data is a `RefCell<F>`.
    unsafe extern "C-unwind" fn entry(state: State) -> c_int {
        // SAFETY: Lua passes the running thread, and the closure has the data that `run` needs.
        // Each value moves into the next call, so this frame has nothing to drop if Lua raises.
        let exit = unsafe {
            if P::HAS_OUTS {
                let (result, held) = guarded(state, |lua| Self::run(lua));
                Exit::after(state, |lua| {
                    result.push_all(lua).and_then(|()| P::push_outs(held, lua))
                })
            } else {
                guarded(state, |lua| Self::run(lua).map(|(result, _)| result)).finish_all(state)
            }
        };
        exit.count()
    }

    /// Runs every phase but the pushing of results.
    ///
    /// # Safety
    /// The running closure's data is a `RefCell<F>`. The result is used only during this call.
    #[cfg_attr(optimized, inline(always))]
    unsafe fn run(lua: &mut Lua) -> Result<(Success<F, Kind, P>, P::Held)> {
        // SAFETY: the closure was made with an `F`, and its data is a `RefCell` of that. `held` goes
        // straight from `prepare` to `invoke`, and the frame keeps the arguments to the call's end.
        unsafe {
            let (copy, shared);
            let function = if Self::IS_STATELESS {
                copy = Self::stateless_copy();
                &copy
            } else {
                shared = closure_data::<RefCell<F>>(lua)?;
                &**shared
            };
            let mut held = P::prepare(lua)?;
            let result = F::invoke(function, lua, &mut held)?.into_result()?;
            P::commit(&mut held, lua)?;
            Ok((result, held))
        }
    }

    /// Whether a call can make its own `F`, which saves it from finding the closure's.
    pub(super) const IS_STATELESS: bool = UNCHECKED && size_of::<F>() == 0 && !needs_drop::<F>();

    /// # Safety
    /// The function [is stateless](Self::IS_STATELESS), and the running closure was made with one.
    #[cfg_attr(optimized, inline(always))]
    pub(super) unsafe fn stateless_copy() -> RefCell<F> {
        // SAFETY: an `F` exists, and has no bytes and no drop. By `UNCHECKED`, it is `Copy` or `Fn`,
        // or else only one `Env` has it, and with no token it cannot make that one call it again.
        RefCell::new(unsafe { NonNull::<F>::dangling().read() })
    }
}

/// One definition can serve two `Env`s, and its closure can own the second.
#[cold]
fn reentered() -> Error {
    Error::usage("this function is already running for another `Env`")
}

macro_rules! host_fns {
    ($(($part:ident $marker:ident))*) => {
        #[allow(unused, non_snake_case, reason = "no parameters; types name their values")]
        impl<'s, F, R: Returns, $($part: Param<$marker>, $marker),*>
            Invoke<'s, WithoutLua, ($(($part, $marker),)*)> for F
        where
            F: for<'o> FnMut($($part::Item<'s, 'o>),*) -> R,
        {
            type Output = R;
            const TAKES_LUA: bool = false;

            #[cfg_attr(optimized, inline(always))]
            unsafe fn invoke(f: &RefCell<F>, _: &mut Lua, held: &mut ($($part::Held,)*)) -> Result<R> {
                let ($($part,)*) = held;
                let mut function = f.try_borrow_mut().map_err(|_| reentered())?;
                // SAFETY: `held` is fresh, and the arguments are in place. The function has no
                // token, so no script runs while it borrows objects.
                Ok((*function)($(unsafe { $part::item($part) }),*))
            }
        }

        #[allow(unused, non_snake_case, reason = "no parameters; types name their values")]
        impl<'s, F, R: Returns, $($part: Param<$marker>, $marker: Detached),*>
            Invoke<'s, WithLua, ($(($part, $marker),)*)> for F
        where
            F: for<'o> Fn(&'o mut Lua, $($part::Item<'s, 'o>),*) -> R,
        {
            type Output = R;
            const TAKES_LUA: bool = true;

            #[cfg_attr(optimized, inline(always))]
            unsafe fn invoke(f: &RefCell<F>, lua: &mut Lua, held: &mut ($($part::Held,)*)) -> Result<R> {
                let ($($part,)*) = held;
                // SAFETY: only the `WithoutLua` kind borrows its cell mutably, and a closure has one kind.
                let function = unsafe { &*f.as_ptr() };
                // SAFETY: `held` is fresh, and the arguments are in place. `Glue::erase` has
                // checked that no parameter borrows an object, so scripts may run.
                Ok(function(lua, $(unsafe { $part::item($part) }),*))
            }
        }

        // The first bound lets the compiler infer the parameter types; the second does the work.
        impl<F, R, $($part: Param<$marker>, $marker),*> HostFn<(WithoutLua, R, $(($part, $marker),)*)> for F
        where
            F: FnMut($($part),*) -> R + 'static,
            F: for<'s> Invoke<'s, WithoutLua, ($(($part, $marker),)*)>,
        {
            unsafe fn __erase<const UNCHECKED: bool>(self) -> ErasedFn {
                Glue::<F, WithoutLua, ($(($part, $marker),)*), UNCHECKED>::erase(self)
            }
        }

        impl<F, R, $($part: Param<$marker>, $marker: Detached),*>
            HostFn<(WithLua, R, $(($part, $marker),)*)> for F
        where
            F: Fn(&'static mut Lua, $($part),*) -> R + 'static,
            F: for<'s> Invoke<'s, WithLua, ($(($part, $marker),)*)>,
        {
            unsafe fn __erase<const UNCHECKED: bool>(self) -> ErasedFn {
                // An `Fn` may be re-entered.
                Glue::<F, WithLua, ($(($part, $marker),)*), true>::erase(self)
            }
        }
    };
}

for_each_arity!(host_fns);
