//! The host's end of a wait.

use std::fmt;
use std::marker::PhantomData;
use std::rc::Rc;

use super::coroutines::{push_waiter, report_resumed, run_coroutine, wake_coroutine};
use super::latent::{Pending, cannot_yield, results_mark};
use super::state::{Notice, Phase, Wait, open_inbox, task_state};
use crate::error::{Error, ErrorKind, Result};
use crate::value::{FromLuaMulti, IntoLuaMulti, Value, Variadic};
use crate::vm::{At, Contained, Lua, can_yield, require_sound_coroutines, running_thread};

/// The host's end of a wait: it resumes the script once, with a `T` or an error.
///
/// Dropping it fails the wait. A drop cannot run a script, so the error is raised before the
/// host's next call into Lua returns, or in [`Lua::settle_waits`].
#[must_use = "dropping a completion fails its wait"]
pub struct Completion<T> {
    /// `None` once the wait has its outcome.
    wait: Option<Rc<Wait>>,
    results: PhantomData<fn(T)>,
}

impl<T: IntoLuaMulti> Completion<T> {
    /// Makes the latent function return `results`, and runs its coroutine until that next waits.
    /// If the function has not returned yet, it will not wait at all.
    ///
    /// This has no effect once the wait is cancelled. An error of the resumed script goes to the
    /// error handler.
    ///
    /// # Errors
    /// If `lua` is another `Env`, or the results do not convert. Either fails the wait too.
    #[inline]
    pub fn complete(mut self, lua: &mut Lua, results: T) -> Result<()> {
        let Some(wait) = self.live_wait(lua)? else { return Ok(()) };
        let mut lua = lua.guard();
        let (thread, first) = (lua.slot(1), lua.slot(3));
        // Converting can run any script, so the coroutine is looked for afterwards.
        let pushed = lua.push_nil().and_then(|()| {
            let mark = results_mark(&lua);
            lua.push_light_userdata(mark)?;
            results.push_all(&mut lua)
        });
        // `Some` holds results that could not go straight to the coroutine, and are to be stored.
        let outcome = pushed.and_then(|()| {
            let height = lua.stack_height();
            let Some(task) = push_waiter(&mut lua, wait)? else {
                lua.truncate(height);
                return Variadic::from_slots(&mut lua, first, 1).map(Some);
            };
            lua.replace(thread);
            if !wait.hooks.borrow().is_empty() {
                drop(wait.hooks.take());
            }
            match run_coroutine(&mut lua, thread, task.as_ref()) {
                Err(refusal) if wait.is_waiting() => end_wait(&mut lua, wait, Err(refusal)),
                Err(error) => report_resumed(&lua, &error, task.as_ref()),
                Ok(()) => {}
            }
            Ok(None)
        });
        let Some(wait) = self.wait.take() else { return Ok(()) };
        let Some(outcome) = outcome.transpose() else {
            if Rc::strong_count(&wait) == 1 && wait.phase.get() == Phase::Over {
                task_state(&lua).spare.set(Some(wait));
            }
            return Ok(());
        };
        let converted = outcome.as_ref().map(drop).map_err(Error::clone);
        lua.pop_from(thread);
        end_wait(&mut lua, &wait, outcome);
        converted
    }
}

impl<T> Completion<T> {
    /// Makes the latent function raise `error`. Otherwise like [`complete`](Self::complete).
    ///
    /// # Errors
    /// If `lua` is another `Env`. The wait then fails as if this had been dropped.
    pub fn fail(mut self, lua: &mut Lua, error: Error) -> Result<()> {
        if self.live_wait(lua)?.is_some()
            && let Some(wait) = self.wait.take()
        {
            end_wait(lua, &wait, Err(error));
        }
        Ok(())
    }

    /// Whether nobody waits any more: the task was cancelled, the coroutine or the `Env` was
    /// closed, or the [`Pending`] was dropped.
    pub fn is_cancelled(&self) -> bool {
        self.wait.as_ref().is_none_or(|wait| wait.is_cancelled())
    }

    /// Adds a function that runs if the wait is cancelled before it is completed, after a task's
    /// `<close>` variables. If it is cancelled already, the function runs with the next
    /// [`Lua::settle_waits`].
    pub fn on_cancel(&self, hook: impl FnOnce(&mut Lua) + 'static) {
        let Some(wait) = &self.wait else { return };
        let hook = Contained::new(hook);
        wait.hooks.borrow_mut().push(Box::new(move |lua| hook.into_inner()(lua)));
        if wait.is_cancelled() {
            wait.inbox.post(Notice::Cancelled(wait.clone()));
        }
    }

    #[inline]
    fn live_wait(&self, lua: &Lua) -> Result<Option<&Rc<Wait>>> {
        let Some(wait) = &self.wait else { return Ok(None) };
        wait.inbox.check(lua, "completion")?;
        Ok((!wait.is_cancelled()).then_some(wait))
    }
}

impl<T> Drop for Completion<T> {
    #[inline]
    fn drop(&mut self) {
        #[cold]
        fn abandon(wait: Rc<Wait>) {
            let message = "the host dropped this wait without completing it";
            if wait.end(Err(Error::new(ErrorKind::Cancelled, message))) {
                wait.inbox.post(Notice::Ended(wait.clone()));
            }
        }
        if let Some(wait) = self.wait.take() {
            abandon(wait);
        }
    }
}

impl<T> fmt::Debug for Completion<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Completion").field("is_cancelled", &self.is_cancelled()).finish()
    }
}

impl Lua {
    /// Starts a wait. A latent function returns the [`Pending`], and keeps the [`Completion`]
    /// until it has the results.
    ///
    /// ```
    /// use lua_bridge::{Completion, Env, Lua};
    ///
    /// let mut env = Env::new()?;
    /// env.set_data(Vec::<Completion<String>>::new());
    /// env.register("Ask", |lua: &mut Lua| {
    ///     let (pending, completion) = lua.wait::<String>()?;
    ///     lua.data_mut::<Vec<Completion<String>>>()?.push(completion);
    ///     Ok(pending)
    /// })?;
    /// env.exec("Bridge.Task(function() answer = Ask() end)")?;
    ///
    /// let question = env.data_mut::<Vec<Completion<String>>>()?.remove(0);
    /// question.complete(&mut env, "yes".into())?;
    /// assert_eq!(env.global::<String>("answer")?, "yes");
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the caller is not in a coroutine, or a call that cannot yield stands between.
    #[inline]
    pub fn wait<T: IntoLuaMulti>(&mut self) -> Result<(Pending<T>, Completion<T>)> {
        require_sound_coroutines(self)?;
        if !can_yield(self) {
            return Err(cannot_yield(self));
        }
        let mut wait = match task_state(self).spare.take() {
            Some(spare) if !spare.inbox.closing.get() => spare,
            _ => Wait::new(open_inbox(self)?),
        };
        let fresh = Rc::get_mut(&mut wait).expect("a spare wait is not shared");
        (fresh.thread, fresh.function) = (running_thread(self), self.address_at(At::Upvalue(1)));
        fresh.phase.set(Phase::Starting);
        Ok((Pending::new(wait.clone()), Completion { wait: Some(wait), results: PhantomData }))
    }
}

/// Stores an outcome, and resumes the coroutine if that is waiting.
fn end_wait(lua: &mut Lua, wait: &Rc<Wait>, outcome: Result<Variadic<Value>>) {
    if wait.end(outcome) {
        wake_coroutine(lua, wait);
    }
}
