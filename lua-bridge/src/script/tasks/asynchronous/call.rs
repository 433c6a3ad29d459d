//! Lua functions as futures.

use std::cell::Cell;
use std::fmt;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use crate::error::Result;
use crate::object::Obj;
use crate::script::tasks::coroutines::close_task;
use crate::script::tasks::state::{Caller, Task};
use crate::script::tasks::task::start_with;
use crate::value::{FromLuaMulti, Function, IntoLua, IntoLuaMulti};
use crate::vm::{Lua, StackIndex};

/// Where a task leaves its outcome for its [`Call`].
struct Reply<R> {
    outcome: Cell<Option<Result<R>>>,
    waker: Cell<Option<Waker>>,
}

/// The results of a task, as a future that does not borrow the `Env`: see [`Lua::start_call`].
///
/// If the task is cancelled, it gives an error of the kind [`Cancelled`](crate::ErrorKind).
/// Dropping it cancels the task, which is closed when the `Env` is next polled or called.
#[must_use = "dropping a call cancels it"]
pub struct Call<R> {
    task: Task,
    reply: Rc<Reply<R>>,
}

impl<R> Call<R> {
    /// The task that runs the function.
    pub fn task(&self) -> &Task {
        &self.task
    }
}

impl<R> Future for Call<R> {
    type Output = Result<R>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<R>> {
        let Some(outcome) = self.reply.outcome.take() else {
            self.reply.waker.set(Some(context.waker().clone()));
            return Poll::Pending;
        };
        Poll::Ready(outcome)
    }
}

impl<R> Drop for Call<R> {
    fn drop(&mut self) {
        self.task.cancel_later();
    }
}

impl<R> fmt::Debug for Call<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Call").field(&self.task).finish()
    }
}

/// Closes a task as soon as the future that borrows its `Env` is dropped.
struct CloseOnDrop<'a>(&'a mut Lua, Task);

impl Drop for CloseOnDrop<'_> {
    fn drop(&mut self) {
        // Closing runs scripts, which could panic again. Dropping the `Call` closes it later
        // anyway.
        if !std::thread::panicking() {
            close_task(self.0, &self.1);
        }
    }
}

impl Lua {
    /// Like [`start_task`](Self::start_task), but the function's results or error go to the
    /// returned future. Many can run at once, under one [`drive`](Self::drive).
    ///
    /// # Errors
    /// If the task cannot start.
    pub fn start_call<R: FromLuaMulti + 'static>(
        &mut self,
        owner: Option<Obj>,
        function: &Function,
        args: impl IntoLuaMulti,
    ) -> Result<Call<R>> {
        let reply = Rc::new(Reply { outcome: Cell::new(None), waker: Cell::new(None) });
        let sender = Rc::downgrade(&reply);
        let on_finish = move |lua: &mut Lua, outcome: Result<StackIndex>| {
            let Some(reply) = sender.upgrade() else { return };
            reply.outcome.set(Some(outcome.and_then(|first| R::from_slots(lua, first, 1))));
            if let Some(waker) = reply.waker.take() {
                waker.wake();
            }
        };
        let caller = Caller { on_finish: Some(Box::new(on_finish)), supervisor: None };
        let task = start_with(self, owner, function, args, Some(caller))?;
        Ok(Call { task, reply })
    }

    /// Calls a global function that may wait: see [`Function::call_async`].
    pub async fn call_async<R: FromLuaMulti + 'static>(
        &mut self,
        name: impl IntoLua,
        args: impl IntoLuaMulti,
    ) -> Result<R> {
        self.global::<Function>(name)?.call_async(self, args).await
    }
}

impl Function {
    /// Runs the function as a task, so that it may wait, and gives its results. Meanwhile this runs
    /// every future that the `Env`'s scripts wait on. Dropping it closes the task at once.
    ///
    /// # Errors
    /// The function's own; also if the task is cancelled, or its results do not convert.
    pub async fn call_async<R: FromLuaMulti + 'static>(
        &self,
        lua: &mut Lua,
        args: impl IntoLuaMulti,
    ) -> Result<R> {
        let call = lua.start_call(None, self, args)?;
        let guard = CloseOnDrop(lua, call.task.clone());
        guard.0.drive(call).await
    }
}
