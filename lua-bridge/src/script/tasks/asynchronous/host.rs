//! Host functions that return a future.

#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::rc::Rc;

use crate::error::Result;
use crate::script::tasks::latent::{not_alone, wait_for};
use crate::value::sealed::{Out, Sealed};
use crate::value::{
    Erased, Exit, HostFn, IntoLuaMulti, Liberal, Outcome, Param, Returns, Shape, charge_while_held,
    erase_as, for_each_arity,
};
use crate::vm::{Lua, State};

/// A future as the result of a host function, which makes that latent.
///
/// A function can return any `'static` future as it is. This gives that future a type with a name.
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
pub struct Async<T> {
    future: Pin<Box<dyn Future<Output = Result<T>>>>,
    /// The bytes of the arguments that it may hold, which count against the memory limit.
    bytes: usize,
}

impl<T> Async<T> {
    fn of(future: impl Future<Output = Result<T>> + 'static) -> Self {
        Self { future: Box::pin(future), bytes: 0 }
    }
}

impl<T: IntoLuaMulti + 'static> Async<T> {
    /// Wraps a future whose output is a `T` or a `Result<T>`. It need not be `Send`.
    pub fn new(future: impl Future<Output: Returns<Success = T>> + 'static) -> Self {
        Self::of(async move { future.await.into_result() })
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
    const __KEEPS_ARGUMENTS: bool = true;

    fn __keep(&mut self, bytes: usize) {
        self.bytes = bytes;
    }

    fn shapes(all: &mut Vec<Shape>) {
        T::shapes(all);
    }

    fn push_all(self, _: &mut Lua) -> Result<()> {
        Err(not_alone("an Async"))
    }

    unsafe fn finish_all(self, state: State) -> Exit {
        let begin = move |lua: &mut Lua| {
            let Self { future, bytes } = self;
            let charge = charge_while_held(lua, bytes)?;
            let charged = async move {
                let _charge = charge;
                future.await
            };
            lua.wait_on::<T>(charged).map(|pending| pending.permit)
        };
        // SAFETY: `finish_all` is called with the running thread and nothing to drop but `self`,
        // which has moved into the closure.
        unsafe { wait_for(state, begin) }
    }
}

/// Marks the outcome that is a bare future.
pub struct Awaited<M>(PhantomData<M>);

#[diagnostic::do_not_recommend]
impl<R, Errors, M> Outcome<Errors, Awaited<M>> for R
where
    R: Future<Output: Outcome<Errors, M, Success: 'static>> + 'static,
{
    type Success = Async<<R::Output as Outcome<Errors, M>>::Success>;

    fn settle(self) -> Result<Self::Success> {
        let settle: fn(R::Output) -> Result<_> = Outcome::settle;
        Ok(Async::of(async move { settle(self.await) }))
    }
}

/// Makes a host function of an async closure that uses what it captures. Its calls share the
/// captures, and can wait at the same time. Its parameters are owned, and its error is any that
/// converts into a boxed one.
///
/// Such a closure is no `FnMut`, and Rust cannot choose between that trait and `AsyncFn` for the
/// many functions that have both. So it has to be pointed out.
///
/// ```
/// use lua_bridge::{Env, async_fn};
/// use std::collections::HashMap;
///
/// let prices = HashMap::from([("tea".to_owned(), 3)]);
/// let mut env = Env::new()?;
/// env.register("Price", async_fn(async move |item: String| prices.get(&item).copied()))?;
/// env.exec("Bridge.Task(function() price = Price('tea') end)")?;
///
/// let mut context = std::task::Context::from_waker(std::task::Waker::noop());
/// while env.poll_futures(&mut context).is_pending() {}
/// assert_eq!(env.global::<i32>("price")?, 3);
/// # Ok::<(), lua_bridge::Error>(())
/// ```
pub fn async_fn<M>(function: impl AsyncHostFn<M>) -> impl HostFn<Erased> {
    function.erase()
}

/// An async closure whose futures may borrow from it.
#[diagnostic::on_unimplemented(
    message = "Lua cannot call `{Self}`",
    note = "each parameter needs a type annotation and a conversion, and cannot be a reference",
    note = "calls overlap, so the closure cannot change what it captures: use a `Cell`"
)]
pub trait AsyncHostFn<Marker> {
    fn erase(self) -> Erased;
}

macro_rules! async_fns {
    ($(($part:ident $marker:ident))*) => {
        #[allow(non_snake_case, reason = "types name their values")]
        impl<F, R, M, $($part, $marker),*> AsyncHostFn<(R, M, $(($part, $marker),)*)> for F
        where
            F: AsyncFn($($part),*) -> R + 'static,
            R: Outcome<Liberal, M, Success: 'static> + 'static,
            $($part: for<'s, 'o> Param<$marker, Item<'s, 'o> = $part> + 'static,)*
        {
            fn erase(self) -> Erased {
                let settle: fn(R) -> Result<R::Success> = R::settle;
                let shared = Rc::new(self);
                erase_as::<_, ($(($part, $marker),)*)>(move |$($part: $part),*| {
                    let function = shared.clone();
                    Async::of(async move { settle(function($($part),*).await) })
                })
            }
        }
    };
}

for_each_arity!(async_fns);
