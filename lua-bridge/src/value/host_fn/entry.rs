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
use std::rc::Rc;

use super::bounds::Tried;
use super::outcome::Outcome;
use super::param::{Mode, Param, Params};
use crate::error::{Error, Result};
use crate::value::convert::Exit;
use crate::value::multi::{IntoLuaMulti, for_each_arity};
use crate::value::nesting::copied_ever;
use crate::value::shape::Shape;
use crate::vm::{Callable, Leaf, Lua, StackIndex, State, closure_data, guarded_entry};

/// How to find out whether a parameter of an overload takes an argument.
#[derive(Clone)]
pub struct Trial {
    /// Converts the argument, and drops the result.
    pub(crate) convert: Rc<Convert>,
    /// Whether that rounds floats.
    pub(crate) rounds: bool,
}

type Convert = dyn Fn(&mut Lua, StackIndex) -> Result<()>;

/// A host function with its types erased. Users cannot name it, so `HostFn` is sealed.
#[derive(Clone)]
pub struct ErasedFn {
    pub(crate) callable: Callable,
    pub(crate) params: Vec<(Shape, Mode)>,
    /// One for each parameter, or none at all.
    pub(crate) trials: Vec<Trial>,
    pub(crate) results: Vec<Shape>,
    pub(crate) latent: bool,
}

/// Calls a function with the parameters `P`. `Kind` has [`WithLua`] or [`WithoutLua`], and the
/// parameters of its [`Outcome`].
///
/// The result may borrow from the argument slots, for `'s`, but from no object. So converting the
/// result can safely run any script.
pub trait Invoke<'s, Kind, P: Params>: Sized {
    type Success: IntoLuaMulti;
    const TAKES_LUA: bool;

    /// # Safety
    /// `held` comes straight from `P::prepare` or `P::peek`, and the arguments stay in place for `'s`.
    unsafe fn invoke(f: &RefCell<Self>, lua: &mut Lua, held: &mut P::Held)
    -> Result<Self::Success>;
}

pub enum WithoutLua {}
pub enum WithLua {}

/// What a call gives the script. Here `'static` stands for the rest of the call: `F` works for
/// every `'s`, so it cannot tell.
pub(super) type Success<F, Kind, P> = <F as Invoke<'static, Kind, P>>::Success;

/// The code between Lua and a function of the type `F`. No value of this type is ever made.
pub(super) struct Glue<F, Kind, P, const UNCHECKED: bool, const SCOPED: bool>(
    PhantomData<(F, Kind, P)>,
);

impl<F, Kind, P: Params, const UNCHECKED: bool, const SCOPED: bool>
    Glue<F, Kind, P, UNCHECKED, SCOPED>
where
    F: for<'s> Invoke<'s, Kind, P>,
{
    /// # Safety
    /// With `UNCHECKED`, the function is `Copy`, or only one `Env` will ever have it. Unless it is
    /// `'static`, it is `SCOPED`, and the result is dropped before anything that it borrows.
    pub(super) unsafe fn erase(function: F) -> ErasedFn
    where
        P: Tried,
    {
        // `BesideToken` gives users the error message. It is a safe trait, so soundness rests on this.
        const { assert!(!F::TAKES_LUA || P::BORROWS == 0) };
        let mut results = Vec::new();
        Success::<F, Kind, P>::shapes(&mut results);
        // SAFETY: the entry and the leaf both read the data as a `RefCell<F>`, and call it alike.
        // Our caller drops the callable in time.
        let callable = unsafe {
            Callable::borrowing(Self::entry, RefCell::new(function)).with_leaf(Self::leaf())
        };
        ErasedFn {
            callable,
            params: P::describe(),
            trials: P::trials(),
            results,
            latent: Success::<F, Kind, P>::LATENT,
        }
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
                let (result, held) = guarded_entry(state, |lua| Self::run(lua));
                Exit::after(state, |lua| {
                    result.push_all(lua).and_then(|()| P::push_outs(held, lua))
                })
            } else {
                guarded_entry(state, |lua| Self::run(lua).map(|(result, _)| result))
                    .finish_all(state)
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
            let copied = |lua: &Lua| match Success::<F, Kind, P>::__KEEPS_ARGUMENTS {
                true => copied_ever(lua),
                false => 0,
            };
            let before = copied(lua);
            let mut held = P::prepare(lua)?;
            let kept = copied(lua).wrapping_sub(before);
            let mut result = F::invoke(function, lua, &mut held)?;
            if const { Success::<F, Kind, P>::__KEEPS_ARGUMENTS } {
                result.__keep(kept);
            }
            P::commit(&mut held, lua)?;
            Ok((result, held))
        }
    }

    /// Whether a call can make its own `F`, which saves it from finding the closure's. An `Fn`
    /// that takes the token may be re-entered anyway. A scoped one must find out if it is released.
    pub(super) const IS_STATELESS: bool = (UNCHECKED || <F as Invoke<'static, Kind, P>>::TAKES_LUA)
        && !SCOPED
        && size_of::<F>() == 0
        && !needs_drop::<F>();

    /// # Safety
    /// The function [is stateless](Self::IS_STATELESS), and the running closure was made with one.
    #[cfg_attr(optimized, inline(always))]
    pub(super) unsafe fn stateless_copy() -> RefCell<F> {
        // SAFETY: an `F` exists, and has no bytes and no drop. It is `Fn`, or by `UNCHECKED` it is
        // `Copy` or only one `Env` has it, and with no token it cannot make that one call it again.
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
        impl<'s, F, Errors, M, R: Outcome<Errors, M>, $($part: Param<$marker>, $marker),*>
            Invoke<'s, (WithoutLua, Errors, M), ($(($part, $marker),)*)> for F
        where
            F: for<'o> FnMut($($part::Item<'s, 'o>),*) -> R,
        {
            type Success = R::Success;
            const TAKES_LUA: bool = false;

            #[cfg_attr(optimized, inline(always))]
            unsafe fn invoke(f: &RefCell<F>, _: &mut Lua, held: &mut ($($part::Held,)*)) -> Result<R::Success> {
                let ($($part,)*) = held;
                let mut function = f.try_borrow_mut().map_err(|_| reentered())?;
                // SAFETY: `held` is fresh, and the arguments are in place. The function has no
                // token, so no script runs while it borrows objects.
                (*function)($(unsafe { $part::item($part) }),*).settle()
            }
        }

        #[allow(unused, non_snake_case, reason = "no parameters; types name their values")]
        impl<'s, F, Errors, M, R: Outcome<Errors, M>, $($part: Param<$marker>, $marker),*>
            Invoke<'s, (WithLua, Errors, M), ($(($part, $marker),)*)> for F
        where
            F: for<'o> Fn(&'o mut Lua, $($part::Item<'s, 'o>),*) -> R,
        {
            type Success = R::Success;
            const TAKES_LUA: bool = true;

            #[cfg_attr(optimized, inline(always))]
            unsafe fn invoke(f: &RefCell<F>, lua: &mut Lua, held: &mut ($($part::Held,)*)) -> Result<R::Success> {
                let ($($part,)*) = held;
                // SAFETY: only the `WithoutLua` kind borrows its cell mutably, and a closure has one kind.
                let function = unsafe { &*f.as_ptr() };
                // SAFETY: `held` is fresh, and the arguments are in place. `Glue::erase` has
                // checked that no parameter borrows an object, so scripts may run.
                function(lua, $(unsafe { $part::item($part) }),*).settle()
            }
        }
    };
}

for_each_arity!(host_fns);
