//! One wait, and the host's end of it.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::marker::PhantomData;
use std::rc::Rc;

use super::Pending;
use super::inbox::{Inbox, Notice};
use crate::error::{Error, ErrorKind, Result};
use crate::value::{FromLuaMulti, IntoLuaMulti, Value, Variadic};
use crate::vm::{At, Lua};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// The latent function has not returned yet.
    Starting,
    /// Its coroutine is suspended, and its record holds this wait.
    Waiting,
    /// The coroutine has the outcome.
    Over,
    Cancelled,
}

type CancelHook = Box<dyn FnOnce(&mut Lua)>;

/// What a [`Pending`], its [`Completion`] and the waiting coroutine's record share.
pub(super) struct Wait {
    pub inbox: Rc<Inbox>,
    /// The addresses of the coroutine and of the host function that made this.
    pub thread: usize,
    function: usize,
    pub phase: Cell<Phase>,
    /// An outcome that could not go straight onto the coroutine's stack.
    pub outcome: Cell<Option<Result<Variadic<Value>>>>,
    hooks: RefCell<Vec<CancelHook>>,
}

impl Wait {
    fn new(inbox: Rc<Inbox>) -> Rc<Self> {
        let (phase, outcome) = (Cell::new(Phase::Starting), Cell::new(None));
        Rc::new(Self { inbox, thread: 0, function: 0, phase, outcome, hooks: RefCell::default() })
    }

    #[inline]
    pub fn is_waiting(&self) -> bool {
        self.phase.get() == Phase::Waiting
    }

    fn is_cancelled(&self) -> bool {
        self.phase.get() == Phase::Cancelled || self.inbox.closing.get()
    }

    /// Whether the running callback is the one that made this.
    #[inline]
    pub fn is_from(&self, lua: &Lua) -> bool {
        (self.thread, self.function) == (lua.running_thread(), lua.address_at(At::Upvalue(1)))
    }

    /// Makes completing have no effect. [`tell_host`](Self::tell_host) must follow.
    pub fn cancel(&self) {
        self.phase.set(Phase::Cancelled);
    }

    pub fn tell_host(&self, lua: &mut Lua) {
        drop(self.outcome.take());
        self.hooks.take().into_iter().for_each(|hook| hook(lua));
    }

    /// Stores the outcome, and returns whether there is a coroutine to resume with it.
    fn end(&self, outcome: Result<Variadic<Value>>) -> bool {
        if matches!(self.phase.get(), Phase::Starting | Phase::Waiting) {
            self.outcome.set(Some(outcome));
            drop(self.hooks.take());
        }
        self.is_waiting()
    }
}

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
            let mark = lua.results_mark();
            lua.push_light_userdata(mark)?;
            results.push_all(&mut lua)
        });
        let outcome = pushed.and_then(|()| {
            let height = lua.stack_height();
            let Some(task) = lua.push_waiter(wait)? else {
                lua.truncate(height);
                return Variadic::from_slots(&mut lua, first, 1).map(Some);
            };
            lua.replace(thread);
            if !wait.hooks.borrow().is_empty() {
                drop(wait.hooks.take());
            }
            match lua.run_coroutine(thread, task.as_ref()) {
                Err(refusal) if wait.is_waiting() => lua.end_wait(wait, Err(refusal)),
                outcome => lua.report_failure(outcome),
            }
            Ok(None)
        });
        let Some(wait) = self.wait.take() else { return Ok(()) };
        let Some(outcome) = outcome.transpose() else {
            if Rc::strong_count(&wait) == 1 && wait.phase.get() == Phase::Over {
                lua.tasks().spare.set(Some(wait));
            }
            return Ok(());
        };
        let verdict = outcome.as_ref().map(drop).map_err(Error::clone);
        lua.pop_from(thread);
        lua.end_wait(&wait, outcome);
        verdict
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
            lua.end_wait(&wait, Err(error));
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
        let hook = crate::vm::Contained::new(hook);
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

#[cold]
pub(super) fn cannot_yield() -> Error {
    Error::usage("can only wait in a coroutine that is free to yield (see Bridge.Task)")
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
        if !self.can_yield() {
            return Err(cannot_yield());
        }
        let mut wait = match self.tasks().spare.take() {
            Some(spare) if !spare.inbox.closing.get() => spare,
            _ => Wait::new(self.open_inbox()?),
        };
        let fresh = Rc::get_mut(&mut wait).expect("a spare wait is not shared");
        (fresh.thread, fresh.function) = (self.running_thread(), self.address_at(At::Upvalue(1)));
        fresh.phase.set(Phase::Starting);
        Ok((Pending::new(wait.clone()), Completion { wait: Some(wait), results: PhantomData }))
    }

    fn end_wait(&mut self, wait: &Rc<Wait>, outcome: Result<Variadic<Value>>) {
        if wait.end(outcome) {
            self.wake(wait);
        }
    }

    /// Goes before the results when the host resumes a coroutine. No script ever sees it.
    #[inline]
    pub(super) fn results_mark(&self) -> *mut std::ffi::c_void {
        std::ptr::from_ref(&self.tasks().records).cast_mut().cast()
    }
}
