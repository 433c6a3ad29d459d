//! Host functions that return a future.

#![allow(unsafe_code)]

use std::fmt;
use std::pin::Pin;

use crate::error::Result;
use crate::script::tasks::latent::{not_alone, wait_for};
use crate::value::sealed::{Out, Sealed};
use crate::value::{
    ErasedFn, Exit, HostFn, IntoLuaMulti, Param, Returns, Shape, WithoutLua, for_each_arity,
};
use crate::vm::{Lua, State};

/// A future as the result of a host function, which makes that latent.
///
/// An `async fn` whose parameters are all owned can be registered as it is. Return this from a
/// function that first needs `&mut Lua` or a borrowed parameter.
///
/// ```
/// use lua_bridge::{Async, Env};
///
/// let mut env = Env::new()?;
/// env.register("Double", async |n: i64| n * 2)?;
/// env.register("Shout", |text: &str| {
///     let text = text.to_owned();
///     Async::new(async move { text.to_uppercase() })
/// })?;
/// env.exec("Bridge.Task(function() said = Shout('hi') .. Double(2) end)")?;
///
/// let mut context = std::task::Context::from_waker(std::task::Waker::noop());
/// while env.poll_futures(&mut context).is_pending() {}
/// assert_eq!(env.global::<String>("said")?, "HI4");
/// # Ok::<(), lua_bridge::Error>(())
/// ```
#[must_use = "return this from the latent function"]
pub struct Async<T>(Pin<Box<dyn Future<Output = Result<T>>>>);

impl<T: IntoLuaMulti + 'static> Async<T> {
    /// Wraps a future whose output is a `T` or a `Result<T>`. It need not be `Send`.
    pub fn new(future: impl Future<Output: Returns<Success = T>> + 'static) -> Self {
        Self(Box::pin(async move { future.await.into_result() }))
    }
}

impl<T> fmt::Debug for Async<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Async").finish_non_exhaustive()
    }
}

impl<T> Sealed<Out> for Async<T> {}

impl<T: IntoLuaMulti + 'static> IntoLuaMulti for Async<T> {
    const LATENT: bool = true;

    fn shapes(all: &mut Vec<Shape>) {
        T::shapes(all);
    }

    fn push_all(self, _: &mut Lua) -> Result<()> {
        Err(not_alone("an Async"))
    }

    unsafe fn finish_all(self, state: State) -> Exit {
        // SAFETY: `finish_all` is called with the running thread and nothing to drop but `self`,
        // whose future moves into the closure.
        unsafe { wait_for(state, |lua| lua.wait_on::<T>(self.0).map(|pending| pending.permit)) }
    }
}

/// Marks the [`HostFn`]s that return a bare future.
pub enum Awaited {}

macro_rules! async_fns {
    ($(($part:ident $marker:ident))*) => {
        #[allow(non_snake_case, reason = "types name their values")]
        impl<F, R, $($part, $marker),*> HostFn<(Awaited, R, $(($part, $marker),)*)> for F
        where
            F: FnMut($($part),*) -> R + 'static,
            R: Future<Output: Returns<Success: 'static>> + 'static,
            $($part: for<'s, 'o> Param<$marker, Item<'s, 'o> = $part> + 'static,)*
        {
            unsafe fn __erase<const UNCHECKED: bool>(mut self) -> ErasedFn {
                let wrapped = move |$($part: $part),*| Async::new(self($($part),*));
                // SAFETY: the wrapper holds the function alone, and is shared only if that would be.
                unsafe { HostFn::<(WithoutLua, _, $(($part, $marker),)*)>::__erase::<UNCHECKED>(wrapped) }
            }
        }
    };
}

for_each_arity!(async_fns);
