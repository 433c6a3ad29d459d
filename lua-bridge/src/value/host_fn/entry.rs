//! Rust functions and closures as Lua functions, each with a C function of its own.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::c_int;
use std::mem::needs_drop;
use std::ptr::NonNull;

use super::param::{Detached, Mode, Param, Params};
use crate::error::{Error, Result};
use crate::value::convert::Exit;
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
    /// `UNCHECKED` says that no check against re-entry is needed: the function is `Copy`, or only
    /// one `Env` will ever have it.
    #[doc(hidden)]
    fn erase<const UNCHECKED: bool>(self) -> ErasedFn;
}

/// A function that `#[export]` found.
pub struct Exported(ErasedFn);

/// Keeps the knowledge that a function is `Copy`, which a builder's bound would lose.
pub fn exported<M>(function: impl HostFn<M> + Copy) -> Exported {
    Exported(function.erase::<true>())
}

#[doc(hidden)]
#[diagnostic::do_not_recommend]
impl HostFn<Exported> for Exported {
    fn erase<const UNCHECKED: bool>(self) -> ErasedFn {
        self.0
    }
}

/// A host function with its types erased. Users cannot name it, so `HostFn` is sealed.
#[derive(Clone)]
pub struct ErasedFn {
    pub(crate) callable: Callable,
    pub(crate) params: Vec<(Shape, Mode)>,
    pub(crate) results: Vec<Shape>,
    pub(crate) latent: bool,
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

    #[inline(always)]
    fn into_result(self) -> Result<T> {
        Ok(self)
    }
}

impl<T: IntoLuaMulti> Returns for Result<T> {
    type Success = T;

    #[inline(always)]
    fn into_result(self) -> Self {
        self
    }
}

/// A function whose result may borrow from the argument slots, for `'s`, but from no object.
/// So converting the result can safely run any script.
pub trait Invoke<'s, Kind, P: Params>: Sized {
    type Output: Returns;
    const TAKES_LUA: bool;

    /// # Safety
    /// `held` has just been prepared, and the arguments are on the stack.
    unsafe fn invoke(
        this: &RefCell<Self>,
        lua: &mut Lua,
        held: &mut P::Held,
    ) -> Result<Self::Output>;
}

pub enum WithoutLua {}
pub enum WithLua {}

pub(super) type Success<F, Kind, P> = <<F as Invoke<'static, Kind, P>>::Output as Returns>::Success;

/// Whether a call can make its own `F` rather than find the closure's.
pub(super) const fn is_stateless<F>(unchecked: bool) -> bool {
    unchecked && size_of::<F>() == 0 && !needs_drop::<F>()
}

/// Runs every phase but the pushing of results.
#[inline(always)]
unsafe fn run<F, Kind, P, const UNCHECKED: bool>(
    lua: &mut Lua,
) -> Result<(Success<F, Kind, P>, P::Held)>
where
    F: for<'s> Invoke<'s, Kind, P>,
    P: Params,
{
    // SAFETY: `erased` pairs this entry with a `RefCell<F>`. An `F` with no bytes and no drop has
    // no state to be released, and `UNCHECKED` means that its copy aliases no other call's `&mut F`.
    // `F` works for every `'s`, so it cannot tell that `'static` stands for the rest of this call.
    unsafe {
        let (stateless, shared);
        let function = if const { is_stateless::<F>(UNCHECKED) } {
            stateless = RefCell::new(NonNull::<F>::dangling().read());
            &stateless
        } else {
            shared = closure_data::<RefCell<F>>(lua)?;
            &*shared
        };
        let mut held = P::prepare(lua)?;
        let result =
            <F as Invoke<'static, Kind, P>>::invoke(function, lua, &mut held)?.into_result()?;
        P::commit(&mut held, lua)?;
        Ok((result, held))
    }
}

unsafe extern "C-unwind" fn entry<F, Kind, P, const UNCHECKED: bool>(state: State) -> c_int
where
    F: for<'s> Invoke<'s, Kind, P>,
    P: Params,
{
    // SAFETY: Lua calls this, and each value moves on before anything can raise.
    unsafe {
        if P::HAS_OUTS {
            let (result, held) = guarded(state, |lua| run::<F, Kind, P, UNCHECKED>(lua));
            Exit::after(state, |lua| result.push_all(lua).and_then(|()| P::push_outs(held, lua)))
                .count()
        } else {
            guarded(state, |lua| run::<F, Kind, P, UNCHECKED>(lua).map(|(result, _)| result))
                .finish_all(state)
                .count()
        }
    }
}

fn leaf<F, Kind, P, const UNCHECKED: bool>() -> Option<Leaf>
where
    F: for<'s> Invoke<'s, Kind, P>,
    P: Params,
{
    #[cfg(direct)]
    if const {
        !<F as Invoke<'static, Kind, P>>::TAKES_LUA
            && P::IN_REGISTERS
            && !Success::<F, Kind, P>::LATENT
    } {
        return Some(crate::value::host_fn::leaf::leaf::<F, Kind, P, UNCHECKED>);
    }
    None
}

fn erased<F, Kind, P, const UNCHECKED: bool>(function: F) -> ErasedFn
where
    F: for<'s> Invoke<'s, Kind, P> + 'static,
    P: Params,
{
    let mut results = Vec::new();
    Success::<F, Kind, P>::shapes(&mut results);
    // SAFETY: this is the data that `run` and the leaf expect.
    let callable = unsafe {
        Callable::new(entry::<F, Kind, P, UNCHECKED>, RefCell::new(function)).with_leaf(leaf::<
            F,
            Kind,
            P,
            UNCHECKED,
        >())
    };
    ErasedFn { callable, params: P::describe(), results, latent: Success::<F, Kind, P>::LATENT }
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

            #[inline(always)]
            unsafe fn invoke(this: &RefCell<F>, _: &mut Lua, held: &mut ($($part::Held,)*)) -> Result<R> {
                let ($($part,)*) = held;
                let mut function = this.try_borrow_mut().map_err(|_| reentered())?;
                // SAFETY: the caller's promise. The function has no token, so no Lua runs.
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

            #[inline(always)]
            unsafe fn invoke(this: &RefCell<F>, lua: &mut Lua, held: &mut ($($part::Held,)*)) -> Result<R> {
                let ($($part,)*) = held;
                // SAFETY: nothing borrows this kind of function mutably.
                let function = unsafe { &*this.as_ptr() };
                // SAFETY: the caller's promise. No parameter borrows an object.
                Ok(function(lua, $(unsafe { $part::item($part) }),*))
            }
        }

        // The first bound lets the compiler infer the parameter types; the second does the work.
        impl<F, R, $($part: Param<$marker>, $marker),*> HostFn<(WithoutLua, R, $(($part, $marker),)*)> for F
        where
            F: FnMut($($part),*) -> R + 'static,
            F: for<'s> Invoke<'s, WithoutLua, ($(($part, $marker),)*)>,
        {
            fn erase<const UNCHECKED: bool>(self) -> ErasedFn {
                erased::<F, WithoutLua, ($(($part, $marker),)*), UNCHECKED>(self)
            }
        }

        impl<F, R, $($part: Param<$marker>, $marker: Detached),*>
            HostFn<(WithLua, R, $(($part, $marker),)*)> for F
        where
            F: Fn(&'static mut Lua, $($part),*) -> R + 'static,
            F: for<'s> Invoke<'s, WithLua, ($(($part, $marker),)*)>,
        {
            fn erase<const UNCHECKED: bool>(self) -> ErasedFn {
                // An `Fn` may be re-entered.
                erased::<F, WithLua, ($(($part, $marker),)*), true>(self)
            }
        }
    };
}

for_each_arity!(host_fns);
