//! The handle, and the requests that it makes.

use std::fmt;
use std::sync::Arc;

use super::job;
use super::oneshot::{Sender, channel};
use super::reply::{KeepOpen, Reply, Request};
use crate::error::Result;
use crate::value::{FromLuaMulti, Function, IntoLuaMulti};
use crate::vm::Lua;

/// A handle through which any thread uses one [`Env`](crate::Env), or a pool of them.
///
/// Each `Env` lives on a thread of its own. The handle is `Send + Sync`, and cheap to clone. When
/// the last handle and the last [`Reply`] are dropped, the `Env`s close in the background.
///
/// ```
/// use lua_bridge::{Env, Workers};
///
/// let workers = Workers::builder().threads(2).build(|| {
///     let mut env = Env::builder().sandbox().build()?;
///     env.exec("function greet(name) return 'Hello, ' .. name end")?;
///     Ok(env)
/// });
/// let workers = workers.wait()?; // or `.await?`
///
/// let greeting = std::thread::spawn(move || workers.call::<String>("greet", "Ada").wait());
/// assert_eq!(greeting.join().unwrap()?, "Hello, Ada");
/// # Ok::<(), lua_bridge::Error>(())
/// ```
///
/// # Errors
/// Beside its own errors, any request can fail with these kinds:
/// - [`Host`](crate::ErrorKind::Host), if the host panics on its behalf. The worker goes on.
/// - [`Cancelled`](crate::ErrorKind::Cancelled), if the workers are closed.
/// - [`Usage`](crate::ErrorKind::Usage), if it is awaited inside one of these same `Env`s.
#[derive(Clone)]
pub struct Workers(pub(super) Arc<KeepOpen>);

impl Workers {
    /// Calls a global function in a free `Env`. While it waits, other calls run there.
    ///
    /// # Errors
    /// The function's own; also if there is no such function, or a value does not convert.
    pub fn call<R: FromLuaMulti + Send + 'static>(
        &self,
        name: impl Into<String>,
        args: impl IntoLuaMulti + Send + 'static,
    ) -> Reply<R> {
        let name = name.into();
        self.call_with(move |lua| {
            let function = lua.global(&*name).map_err(|error| error.context(&name))?;
            Ok((function, args))
        })
    }

    /// Like [`call`](Self::call), but `prepare` gives the function and its arguments.
    ///
    /// It runs in the `Env`, so it can look in a module, and the arguments need not be `Send`.
    ///
    /// ```
    /// # use lua_bridge::{Env, Workers};
    /// # let workers = Workers::builder().build(Env::new).wait()?;
    /// let reply = workers.call_with(|lua| Ok((lua.eval("return math.max")?, (3, 7))));
    /// let larger: i32 = reply.wait()?;
    /// assert_eq!(larger, 7);
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of `prepare`, and as for `call`.
    pub fn call_with<R: FromLuaMulti + Send + 'static, A: IntoLuaMulti>(
        &self,
        prepare: impl FnOnce(&mut Lua) -> Result<(Function, A)> + Send + 'static,
    ) -> Reply<R> {
        self.request(|sender| Request::Any(job::call(prepare, sender)))
    }

    /// Runs a closure in a free `Env`, which does nothing else meanwhile.
    ///
    /// # Errors
    /// The closure's own.
    pub fn run<R: Send + 'static>(
        &self,
        body: impl FnOnce(&mut Lua) -> Result<R> + Send + 'static,
    ) -> Reply<R> {
        self.request(|sender| Request::Any(job::closure(body, sender)))
    }

    /// Runs a closure once in every `Env`, and gives the results, always in the same order.
    ///
    /// It goes ahead of the queue, and no limit holds it back, so it reaches overloaded workers.
    ///
    /// # Errors
    /// The first error, once the closure has run everywhere. Any others go to the error handlers
    /// of their `Env`s.
    pub fn run_each<R: Send + 'static>(
        &self,
        body: impl Fn(&mut Lua) -> Result<R> + Send + Sync + 'static,
    ) -> Reply<Vec<R>> {
        self.request(|sender| Request::Each(job::closure_for_each(self.0.0.threads, body, sender)))
    }

    /// Cancels every call and closes the `Env`s, for all handles. It is ready when they are gone.
    ///
    /// Once the reply has been polled, dropping it does not stop the closing.
    ///
    /// # Errors
    /// If a worker's [executor](crate::WorkersBuilder::executor) has failed.
    pub fn close(&self) -> Reply<()> {
        let pool = self.0.0.clone();
        self.request(|sender| {
            Request::Control(Box::new(move || {
                pool.close();
                pool.notify_when_closed(sender);
            }))
        })
    }

    pub(super) fn request<R>(&self, make: impl FnOnce(Sender<R>) -> Request) -> Reply<R> {
        let (sender, receiver) = channel();
        Reply::new(self.0.clone(), make(sender), receiver)
    }
}

impl fmt::Debug for Workers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pool = &self.0.0;
        f.debug_struct("Workers")
            .field("threads", &pool.threads)
            .field("is_closed", &pool.is_closed())
            .finish_non_exhaustive()
    }
}
