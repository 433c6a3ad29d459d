//! Calls that share an `Env` and fail alone: a panic or a cancellation ends only its own call.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::error::{Error, ErrorKind, Result};
use crate::script::tasks::coroutines::close_task;
use crate::script::tasks::state::{Caller, Supervisor, Task};
use crate::script::tasks::task::start_with;
use crate::value::{FromLuaMulti, Function, IntoLuaMulti};
use crate::vm::{
    CancelCheck, Lua, StackIndex, catch_panic, has_panic, report_quietly, with_cancel_check,
};

/// Gives a panic of `body` to the error handler, and returns whether there was one.
pub fn report_panics(lua: &mut Lua, body: impl FnOnce(&mut Lua)) -> bool {
    catch_panic(|| body(lua)).inspect_err(|error| report_quietly(lua, error)).is_err()
}

/// Runs `body`, and stops its calls once `is_cancelled`. It fails if `body` panics, or is cancelled
/// before it starts.
pub fn run_cancellable<R>(
    lua: &mut Lua,
    is_cancelled: &CancelCheck,
    body: impl FnOnce(&mut Lua) -> R,
) -> Result<R> {
    if is_cancelled() {
        return Err(Error::cancelled_by_host());
    }
    with_cancel_check(lua, Some(is_cancelled.clone()), |lua| catch_panic(|| body(lua)))
}

/// Starts the function that `prepare` gives as a task, and gives its outcome to `deliver`.
///
/// `is_cancelled` stops the task while it runs. To end one that waits, cancel the returned task.
pub fn start_supervised<A: IntoLuaMulti, R: FromLuaMulti + 'static>(
    lua: &mut Lua,
    is_cancelled: CancelCheck,
    prepare: impl FnOnce(&mut Lua) -> Result<(Function, A)>,
    deliver: impl FnOnce(Result<R>) + 'static,
) -> Option<Task> {
    let call = Rc::new(Supervised {
        is_cancelled,
        is_running: Cell::new(true),
        outcome: RefCell::new(None),
        failure: RefCell::new(None),
        deliver: Cell::new(Some(Box::new(deliver))),
    });
    let finished = call.clone();
    let on_finish = move |lua: &mut Lua, outcome: Result<StackIndex>| {
        let outcome = outcome.and_then(|first| R::from_slots(lua, first, 1));
        finished.outcome.replace(Some(outcome));
        finished.deliver_if_over(lua);
    };
    let caller = Caller { on_finish: Some(Box::new(on_finish)), supervisor: Some(call.clone()) };
    let started = run_cancellable(lua, &call.is_cancelled, |lua| {
        let (function, args) = prepare(lua)?;
        start_with(lua, None, &function, args, Some(caller))
    });
    let task = started.and_then(|started| started).map_err(|error| call.fail(error)).ok();
    call.is_running.set(false);
    call.deliver_if_over(lua);
    task
}

type Deliver<R> = Box<dyn FnOnce(Result<R>)>;

struct Supervised<R> {
    is_cancelled: CancelCheck,
    /// A step is under way. Its outcome must wait, since a panic that the script has caught with
    /// `pcall` shows only when the step ends.
    is_running: Cell<bool>,
    /// What the task itself ended with.
    outcome: RefCell<Option<Result<R>>>,
    /// The first panic or stop. It takes the place of the outcome.
    failure: RefCell<Option<Error>>,
    deliver: Cell<Option<Deliver<R>>>,
}

impl<R> Supervised<R> {
    fn fail(&self, error: Error) {
        self.failure.borrow_mut().get_or_insert(error);
    }

    fn deliver_if_over(&self, lua: &Lua) {
        if self.is_running.get() {
            return;
        }
        let Some(outcome) = self.failure.take().map(Err).or(self.outcome.take()) else { return };
        match (self.deliver.take(), outcome) {
            (Some(deliver), outcome) => deliver(outcome),
            (None, Err(late)) if late.kind() != ErrorKind::Cancelled => report_quietly(lua, &late),
            (None, _) => {}
        }
    }
}

impl<R> Supervisor for Supervised<R> {
    fn run(
        &self,
        lua: &mut Lua,
        task: &Task,
        step: &mut dyn FnMut(&mut Lua) -> Result<()>,
    ) -> Result<()> {
        // That panic belongs to the call that is resuming this one, and must get through to it.
        if has_panic(lua) {
            return step(lua);
        }
        let was_running = self.is_running.replace(true);
        let is_stop = |it: &Error| matches!(it.kind(), ErrorKind::TimeLimit | ErrorKind::Cancelled);
        let outcome = match run_cancellable(lua, &self.is_cancelled, step) {
            Ok(Ok(())) => Ok(()),
            // Lua refused to resume the task. Whoever tried knows what to do about that.
            Ok(Err(refusal)) if !task.is_done() && !is_stop(&refusal) => Err(refusal),
            Ok(Err(error)) | Err(error) => {
                self.fail(error);
                // With no check, so that the `<close>` variables of a cancelled call can run.
                with_cancel_check(lua, None, |lua| report_panics(lua, |lua| close_task(lua, task)));
                Ok(())
            }
        };
        self.is_running.set(was_running);
        self.deliver_if_over(lua);
        outcome
    }
}
