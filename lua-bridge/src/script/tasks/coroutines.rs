//! Finds, resumes, closes and forgets the coroutines that have a record.

use std::rc::Rc;

use super::state::{Notice, Stage, Task, Wait, task_of, task_state};
use crate::error::{Error, ErrorKind, Result};
use crate::vm::{
    Lua, LuaType, StackIndex, ThreadStatus, c_function, close_thread_at, continue_at,
    has_yielded_at, push_closable, push_lazy, report_failure, running_thread, thread_status_at,
};

/// Pushes the sentinel, whose `__close` forgets the coroutine that it runs on. It is a userdata,
/// since only those are closed when a time limit or a cancellation stops a script.
pub(super) fn push_sentinel(lua: &mut Lua) -> Result<()> {
    let close = c_function(|lua: &mut Lua| {
        forget_coroutine(lua, running_thread(lua));
        Ok(0)
    });
    push_lazy(lua, |lua| &task_state(lua).sentinel, |lua| push_closable(lua, "task", close))
        .map(drop)
}

/// Pushes a recorded coroutine, unless the collector has found its owner dead.
#[inline]
pub(super) fn push_coroutine(lua: &mut Lua, address: usize) -> Result<bool> {
    Ok(lua
        .push_held_in(|lua| &task_state(lua).records, |all| all.get(&address)?.thread.as_ref())?
        || push_weak_coroutine(lua, address)?)
}

/// Resumes the coroutine in a slot with the values above it. If it is a task that is cancelled
/// meanwhile, it is closed afterwards.
#[inline]
pub(super) fn run_coroutine(lua: &mut Lua, thread: StackIndex, task: Option<&Task>) -> Result<()> {
    if let Some(task) = task
        && let Some(supervisor) = &task.0.supervisor
    {
        return supervisor.run(lua, task, &mut |lua| resume_coroutine(lua, thread, Some(task)));
    }
    resume_coroutine(lua, thread, task)
}

#[inline]
fn resume_coroutine(lua: &mut Lua, thread: StackIndex, task: Option<&Task>) -> Result<()> {
    #[cfg(feature = "tracing")]
    let _span = task.map(|task| task.0.span.borrow().clone().entered());
    let outcome = continue_at(lua, thread);
    match (&outcome, task) {
        (Ok(None) | Err(_), _) => forget_if_finished(lua, thread),
        (_, Some(task)) if task.is_cancelling() => close_task(lua, task),
        (Ok(Some(1..)), None) => warn_of_lost_values(lua),
        _ => {}
    }
    outcome.map(drop)
}

/// The script that started the coroutine may have meant to read them.
#[cold]
fn warn_of_lost_values(lua: &Lua) {
    lua.warn(
        "a coroutine has yielded values after a wait, and nobody gets them: the host resumed it, so \
         a coroutine.wrap generator cannot wait",
    );
}

/// Closes the coroutine in a slot, unless it is running.
pub(super) fn close_coroutine(lua: &mut Lua, thread: StackIndex) {
    if thread_status_at(lua, thread) != ThreadStatus::Running {
        let outcome = close_thread_at(lua, thread);
        forget_if_finished(lua, thread);
        report_failure(lua, outcome);
    }
}

/// Does the sentinel's work, since Lua cannot call that when it is out of memory or of C stack.
fn forget_if_finished(lua: &mut Lua, thread: StackIndex) {
    if thread_status_at(lua, thread) == ThreadStatus::Finished {
        forget_coroutine(lua, lua.address_at(thread));
    }
}

/// Removes a coroutine's record, if it has one. That ends its task and cancels its wait.
pub(super) fn forget_coroutine(lua: &mut Lua, address: usize) {
    let Some(record) = task_state(lua).records.borrow_mut().remove(&address) else { return };
    if record.thread.is_none() {
        let outcome = drop_weak_coroutine(lua, address);
        report_failure(lua, outcome);
    }
    record.cancel_wait();
    if let Some(task) = &record.task {
        end_task(lua, task);
    }
    if let Some(wait) = &record.wait {
        wait.tell_host(lua);
    }
}

/// Resumes the coroutine of a wait that has its outcome stored.
pub(super) fn wake_coroutine(lua: &mut Lua, wait: &Rc<Wait>) {
    let mut lua = lua.guard();
    let thread = lua.slot(1);
    let mut resumed = None;
    let outcome = push_waiter(&mut lua, wait).and_then(|waiter| match waiter {
        Some(task) => {
            resumed = task;
            run_coroutine(&mut lua, thread, resumed.as_ref())
        }
        None => Ok(()),
    });
    match outcome {
        // It could not be resumed from here, but may be once the calls have unwound.
        Err(_) if wait.is_waiting() && !lua.is_outermost() => {
            wait.inbox.post(Notice::Ended(wait.clone()));
        }
        Err(error) if wait.is_waiting() => {
            lua.report_error(&error);
            lua.pop_from(thread);
            if let Ok(true) = push_coroutine(&mut lua, wait.thread) {
                close_coroutine(&mut lua, thread);
            }
            if wait.is_waiting() {
                forget_coroutine(&mut lua, wait.thread);
            }
        }
        Err(error) => report_resumed(&lua, &error, resumed.as_ref()),
        Ok(()) => {}
    }
}

/// Reports the error of a coroutine that the host has resumed, unless someone else gets it. A stop
/// also ends the call that this runs in, and the one that awaits the task.
#[cold]
pub(super) fn report_resumed(lua: &Lua, error: &Error, task: Option<&Task>) {
    let is_stop = matches!(error.kind(), ErrorKind::TimeLimit | ErrorKind::Cancelled);
    let ends_outer_call = !lua.is_outermost() && lua.check_time().is_err();
    if !(is_stop && (ends_outer_call || task.is_some_and(|it| it.0.is_awaited && it.is_done()))) {
        lua.report_error(error);
    }
}

/// Pushes the coroutine that is suspended in a wait, if there still is one, and gives its task.
#[inline]
pub(super) fn push_waiter(lua: &mut Lua, wait: &Wait) -> Result<Option<Option<Task>>> {
    if !wait.is_waiting() {
        return Ok(None);
    }
    if !push_coroutine(lua, wait.thread)? {
        wait.cancel();
        return Ok(None);
    }
    if !has_yielded_at(lua, lua.top()) {
        // A script is closing it, or has.
        wait.cancel();
        forget_if_finished(lua, lua.top());
        return Ok(None);
    }
    let task = task_of(lua, wait.thread);
    if task.as_ref().is_some_and(Task::is_cancelling) {
        wait.cancel();
        return Ok(None);
    }
    Ok(Some(task))
}

/// Cancels a task: at once, or else as soon as it stops running.
pub(super) fn close_task(lua: &mut Lua, task: &Task) {
    if !task.mark_cancelled(lua) {
        return;
    }
    let mut lua = lua.guard();
    let thread = lua.slot(1);
    match push_coroutine(&mut lua, task.0.thread) {
        Ok(true) if thread_status_at(&lua, thread) == ThreadStatus::Running => {}
        Ok(true) => close_coroutine(&mut lua, thread),
        // Its owner's finalizer is queued.
        Ok(false) => return,
        Err(error) => lua.report_error(&error),
    }
    task.cancel_later();
}

/// Marks a task whose record is gone as done.
pub(super) fn end_task(lua: &mut Lua, task: &Task) {
    task.0.stage.set(Stage::Done);
    #[cfg(feature = "tracing")]
    task.0.span.replace(tracing::Span::none());
    task_state(lua).live.borrow_mut().remove(&task.0.key);
    if let Some(on_finish) = task.0.on_finish.take() {
        on_finish(lua, Err(Error::new(ErrorKind::Cancelled, "the task was cancelled")));
    }
}

/// Pushes a coroutine from its keeper, unless the collector has found its owner dead.
fn push_weak_coroutine(lua: &mut Lua, address: usize) -> Result<bool> {
    let slot = lua.next_slot();
    let found = push_keeper(lua, address)?
        && lua.raw_get_index(slot.plus(1), address as i64)? == LuaType::Thread;
    Ok(lua.keep_if(found, slot))
}

/// Takes a coroutine out of its keeper.
fn drop_weak_coroutine(lua: &mut Lua, address: usize) -> Result<()> {
    let mut lua = lua.guard();
    if push_keeper(&mut lua, address)? {
        for table in [lua.slot(2), lua.slot(1)] {
            lua.push_nil()?;
            lua.raw_set_index(table, address as i64)?;
        }
    }
    Ok(())
}

/// Pushes `keeper_of_coroutine`, and then a coroutine's keeper. False if there is none.
fn push_keeper(lua: &mut Lua, address: usize) -> Result<bool> {
    Ok(lua.push_held(|lua| task_state(lua).keeper_of_coroutine.get())?
        && lua.raw_get_index(lua.top(), address as i64)? == LuaType::Table)
}
