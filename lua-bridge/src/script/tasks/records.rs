//! The coroutines that the `Env` looks after, and how it resumes and closes them.

use std::rc::Rc;

use super::Task;
use super::inbox::Notice;
use super::wait::Wait;
use crate::error::Result;
use crate::vm::{Lua, Ref, StackIndex, ThreadStatus, entry};

/// A coroutine that is a task, or waits, or both.
pub(super) struct Record {
    /// `None` if the task's owner keeps the coroutine: see `weak`.
    pub thread: Option<Ref>,
    pub task: Option<Task>,
    pub wait: Option<Rc<Wait>>,
    pub serial: u64,
}

impl Lua {
    /// Pushes the value whose `__close` forgets the coroutine that it runs on. It is a userdata,
    /// since a stop closes nothing else.
    pub(super) fn push_sentinel(&mut self) -> Result<()> {
        if !self.push_held(|lua| lua.tasks().sentinel.get())? {
            let close = entry(|lua: &mut Lua| {
                lua.forget_coroutine(lua.running_thread());
                Ok(0)
            });
            let sentinel = self.push_hidden_metatable("task")?;
            self.set_entry(sentinel, "__close", close, &[])?;
            self.wrap_in_userdata()?;
            let held = self.make_ref(sentinel)?;
            _ = self.tasks().sentinel.set(held);
        }
        Ok(())
    }

    /// Pushes a recorded coroutine, unless the collector has found its owner dead.
    #[inline]
    pub(super) fn push_coroutine(&mut self, address: usize) -> Result<bool> {
        Ok(self
            .push_held_in(|lua| &lua.tasks().records, |all| all.get(&address)?.thread.as_ref())?
            || self.push_weak_coroutine(address)?)
    }

    /// Resumes the coroutine in a slot with the values above it. If it is a task that is cancelled
    /// meanwhile, it is closed afterwards.
    #[inline]
    pub(super) fn run_coroutine(&mut self, thread: StackIndex, task: Option<&Task>) -> Result<()> {
        let outcome = self.continue_at(thread);
        if !matches!(outcome, Ok(true)) {
            self.forget_if_finished(thread);
        } else if let Some(task) = task.filter(|task| task.is_doomed()) {
            self.close_task(task);
        }
        outcome.map(drop)
    }

    /// Closes the coroutine in a slot, unless it is running.
    pub(super) fn close_coroutine(&mut self, thread: StackIndex) {
        if self.thread_status_at(thread) != ThreadStatus::Running {
            let outcome = self.close_thread_at(thread);
            self.forget_if_finished(thread);
            self.report_failure(outcome);
        }
    }

    /// Lua cannot call the sentinel if it is out of memory or of C stack.
    fn forget_if_finished(&mut self, thread: StackIndex) {
        if self.thread_status_at(thread) == ThreadStatus::Finished {
            self.forget_coroutine(self.address_at(thread));
        }
    }

    /// Removes a coroutine's record, if it has one. That ends its task and cancels its wait.
    pub(super) fn forget_coroutine(&mut self, address: usize) {
        let Some(record) = self.tasks().records.borrow_mut().remove(&address) else { return };
        if record.thread.is_none() {
            let outcome = self.drop_weak_coroutine(address);
            self.report_failure(outcome);
        }
        if let Some(wait) = &record.wait {
            wait.cancel();
        }
        if let Some(task) = &record.task {
            self.end_task(task);
        }
        if let Some(wait) = &record.wait {
            wait.tell_host(self);
        }
    }

    /// Cancels every task and wait, as the `Env` closes.
    pub(crate) fn cancel_all_tasks(&mut self) {
        self.inbox().closing.set(true);
        let mut all = Vec::new();
        for (&address, record) in self.tasks().records.borrow().iter() {
            all.push((record.serial, address));
            if let Some(wait) = &record.wait {
                wait.cancel();
            }
        }
        all.sort_unstable();
        for (_, address) in all {
            let mut lua = self.guard();
            let thread = lua.slot(1);
            match lua.push_coroutine(address) {
                Ok(true) => lua.close_coroutine(thread),
                other => lua.report_failure(other.map(drop)),
            }
            lua.forget_coroutine(address);
        }
        self.settle_waits();
    }

    /// Resumes the coroutine of a wait that has its outcome stored.
    pub(super) fn wake(&mut self, wait: &Rc<Wait>) {
        let mut lua = self.guard();
        let thread = lua.slot(1);
        let outcome = lua.push_waiter(wait).and_then(|waiter| match waiter {
            Some(task) => lua.run_coroutine(thread, task.as_ref()),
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
                if let Ok(true) = lua.push_coroutine(wait.thread) {
                    lua.close_coroutine(thread);
                }
                if wait.is_waiting() {
                    lua.forget_coroutine(wait.thread);
                }
            }
            outcome => lua.report_failure(outcome),
        }
    }

    /// Pushes the coroutine that is suspended in a wait, if there still is one, and gives its task.
    #[inline]
    pub(super) fn push_waiter(&mut self, wait: &Wait) -> Result<Option<Option<Task>>> {
        if !wait.is_waiting() {
            return Ok(None);
        }
        if !self.push_coroutine(wait.thread)? {
            wait.cancel();
            return Ok(None);
        }
        if !self.has_yielded_at(self.top()) {
            // A script is closing it, or has.
            wait.cancel();
            self.forget_if_finished(self.top());
            return Ok(None);
        }
        let task = self.task_of(wait.thread);
        if task.as_ref().is_some_and(Task::is_doomed) {
            wait.cancel();
            return Ok(None);
        }
        Ok(Some(task))
    }
}
