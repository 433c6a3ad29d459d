//! Coroutines that the `Env` runs, and that end with their owners.

use std::cell::Cell;
use std::fmt;
use std::rc::Rc;

use super::inbox::{Inbox, Notice};
use super::records::Record;
use crate::error::{Error, ErrorKind, Result};
use crate::object::{Obj, Ownership};
use crate::value::{Function, IntoLuaMulti};
use crate::vm::{Lua, Protected, StackIndex, ThreadStatus};

/// The slot and generation of the owning object, if there is one, and the task's serial number.
pub(super) type TaskKey = (Option<[u32; 2]>, u64);

/// Takes a task's results, from a slot on, or its error, in place of the error handler.
pub(super) type Receiver = Box<dyn FnOnce(&mut Lua, Result<StackIndex>)>;

/// What a task ends with.
#[derive(Clone, Copy)]
pub(super) enum Owner {
    Nobody,
    Object(Obj),
    Table(StackIndex),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Live,
    /// Cancelled, but not closed yet.
    Doomed,
    Done,
}

pub(super) struct Progress {
    inbox: Rc<Inbox>,
    /// The address of the coroutine, until the task is done.
    thread: usize,
    key: TaskKey,
    stage: Cell<Stage>,
    receiver: Cell<Option<Receiver>>,
}

/// A Lua function that runs in a coroutine of its own. Dropping the handle changes nothing.
#[derive(Clone)]
pub struct Task(pub(super) Rc<Progress>);

impl Task {
    /// Closes the task's coroutine, so that its `<close>` variables run, and cancels its wait.
    /// A task that is running is closed at its next wait; one that is done stays so.
    ///
    /// # Errors
    /// If `lua` is another `Env`. A script's error goes to the error handler.
    pub fn cancel(&self, lua: &mut Lua) -> Result<()> {
        self.check(lua)?;
        lua.close_task(self);
        Ok(())
    }

    /// Whether the task has returned, failed or been closed.
    pub fn is_done(&self) -> bool {
        self.0.stage.get() == Stage::Done
    }

    #[inline]
    pub(super) fn is_doomed(&self) -> bool {
        self.0.stage.get() == Stage::Doomed
    }

    pub(super) fn check(&self, lua: &Lua) -> Result<()> {
        self.0.inbox.check(lua, "task")
    }

    /// Has the task closed at the next delivery, if nothing closes it sooner.
    pub(super) fn cancel_later(&self) {
        if !self.is_done() {
            self.0.stage.set(Stage::Doomed);
            self.0.inbox.post(Notice::Doomed(self.clone()));
        }
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Task").field(&self.0.stage.get()).finish()
    }
}

impl Protected for Task {
    fn finished(lua: &mut Lua, outcome: Result<StackIndex>) {
        let task = lua.task_of(lua.running_thread());
        match task.and_then(|task| task.0.receiver.take()) {
            Some(receiver) => receiver(lua, outcome),
            None => match outcome {
                Err(error) if !is_stop(lua, &error) && !lua.has_panic() => lua.report_error(&error),
                _ => {}
            },
        }
    }
}

/// Whether an error stops the whole call, so that whoever resumed the task gets it too.
fn is_stop(lua: &Lua, error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::TimeLimit | ErrorKind::Cancelled) && lua.check_time().is_err()
}

fn key_of(object: Obj) -> Option<[u32; 2]> {
    let [slot, generation, ..] = object.to_bits();
    Some([slot, generation])
}

impl Lua {
    /// Runs `function(args)` in a new coroutine until it first waits. Its error goes to the error
    /// handler. The task is cancelled when `owner` dies, and never keeps that alive.
    ///
    /// ```
    /// let mut env = lua_bridge::Env::new()?;
    /// let body = env.eval("return function(n) total = n; coroutine.yield() end")?;
    /// let task = env.start_task(None, &body, 3)?;
    /// assert!(env.global::<i32>("total")? == 3 && !task.is_done());
    /// task.cancel(&mut env)?;
    /// assert!(task.is_done());
    /// # Ok::<(), lua_bridge::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the task cannot start: the owner is released, or an argument does not convert. Also if
    /// the time limit stops it before it first waits.
    pub fn start_task(
        &mut self,
        owner: Option<Obj>,
        function: &Function,
        args: impl IntoLuaMulti,
    ) -> Result<Task> {
        self.start_with(owner, function, args, None)
    }

    pub(super) fn start_with(
        &mut self,
        owner: Option<Obj>,
        function: &Function,
        args: impl IntoLuaMulti,
        receiver: Option<Receiver>,
    ) -> Result<Task> {
        let mut lua = self.guard();
        let slot = lua.slot(1);
        (function, args).push_all(&mut lua)?;
        lua.launch(owner.map_or(Owner::Nobody, Owner::Object), slot, receiver)
    }

    /// Runs the function in a slot, with the values above it, as a task that `owner` owns.
    pub(crate) fn start_owned_task(&mut self, owner: Obj, function: StackIndex) -> Result<()> {
        self.launch(Owner::Object(owner), function, None).map(drop)
    }

    /// Runs the function in a slot as a task.
    ///
    /// Stack: pops the function and its arguments.
    pub(super) fn launch(
        &mut self,
        owner: Owner,
        slot: StackIndex,
        receiver: Option<Receiver>,
    ) -> Result<Task> {
        let inbox = self.open_inbox()?;
        self.push_entry(Task::entry())?;
        self.wrap_in_thread()?;
        self.push_sentinel()?;
        self.rotate(slot, 2);
        let thread = self.keep_coroutine(owner, slot)?;
        let owner = match owner {
            // A finalizer may have destroyed it by now.
            Owner::Object(object) => self.ownership_of(object).map(|_| key_of(object))?,
            _ => None,
        };
        let (address, serial) = (self.address_at(slot), self.tasks().next_serial());
        let task = Task(Rc::new(Progress {
            inbox,
            thread: address,
            key: (owner, serial),
            stage: Cell::new(Stage::Live),
            receiver: Cell::new(receiver),
        }));
        let record = Record { thread, task: Some(task.clone()), wait: None, serial };
        let stale = self.tasks().records.borrow_mut().insert(address, record);
        if let Some(Record { task: Some(lost), wait, .. }) = stale {
            // Lua had no memory to call its owner's finalizer.
            if let Some(wait) = wait {
                wait.cancel();
                task.0.inbox.post(Notice::Cancelled(wait));
            }
            self.end_task(&lost);
        }
        self.tasks().live.borrow_mut().insert(task.0.key, task.clone());
        self.run_coroutine(slot, Some(&task)).inspect_err(|_| {
            // Closing can only repeat the error that the caller gets.
            _ = self.close_thread_at(slot);
            self.forget_coroutine(address);
        })?;
        self.pop_from(slot);
        Ok(task)
    }

    /// Gives the coroutine in a slot to an owner that Lua collects, or else returns a ref to it.
    fn keep_coroutine(
        &mut self,
        owner: Owner,
        thread: StackIndex,
    ) -> Result<Option<crate::vm::Ref>> {
        let mut lua = self.guard();
        let keeper = match owner {
            Owner::Table(table) => Some(table),
            Owner::Object(object) if lua.ownership_of(object)? == Ownership::Lua => {
                // With no userdata its finalizer is queued, and that will cancel the task.
                lua.push_userdata(object)?.then(|| lua.slot(1))
            }
            _ => None,
        };
        match keeper {
            Some(keeper) => lua.add_weak_coroutine(keeper, thread).map(|()| None),
            None => lua.make_ref(thread).map(Some),
        }
    }

    #[inline]
    pub(super) fn task_of(&self, thread: usize) -> Option<Task> {
        self.tasks().records.borrow().get(&thread)?.task.clone()
    }

    /// Marks a task as cancelled, so that no completion resumes it. False if it is done.
    pub(super) fn doom(&self, task: &Task) -> bool {
        if task.is_done() {
            return false;
        }
        task.0.stage.set(Stage::Doomed);
        let records = self.tasks().records.borrow();
        if let Some(wait) = records.get(&task.0.thread).and_then(|record| record.wait.as_ref()) {
            wait.cancel();
        }
        true
    }

    /// Cancels a task: at once, or else as soon as it stops running.
    pub(super) fn close_task(&mut self, task: &Task) {
        if !self.doom(task) {
            return;
        }
        let mut lua = self.guard();
        let thread = lua.slot(1);
        match lua.push_coroutine(task.0.thread) {
            Ok(true) if lua.thread_status_at(thread) == ThreadStatus::Running => {}
            Ok(true) => lua.close_coroutine(thread),
            // Its owner's finalizer is queued.
            Ok(false) => return,
            Err(error) => lua.report_error(&error),
        }
        task.cancel_later();
    }

    /// Marks a task whose record is gone as done.
    pub(super) fn end_task(&mut self, task: &Task) {
        task.0.stage.set(Stage::Done);
        self.tasks().live.borrow_mut().remove(&task.0.key);
        if let Some(receiver) = task.0.receiver.take() {
            receiver(self, Err(Error::new(ErrorKind::Cancelled, "the task was cancelled")));
        }
    }

    /// Cancels the tasks of an object that is about to die, or has just died.
    pub(crate) fn cancel_tasks_of(&mut self, object: Obj) {
        self.cancel_tasks_since(object, 0);
    }

    /// A number that no earlier task has, and every later one reaches.
    pub(crate) fn next_task(&self) -> u64 {
        self.tasks().serial.get()
    }

    /// Cancels the tasks that an object owns, from the one of that number on.
    pub(crate) fn cancel_tasks_since(&mut self, object: Obj, first: u64) {
        let owner = key_of(object);
        let live = self.tasks().live.borrow();
        if live.is_empty() {
            return;
        }
        let tasks: Vec<Task> =
            live.range((owner, first)..=(owner, u64::MAX)).map(|(_, task)| task.clone()).collect();
        drop(live);
        if tasks.is_empty() {
            return;
        }
        // All at once, so that closing one cannot resume the next.
        tasks.iter().for_each(|task| _ = self.doom(task));
        self.finally(
            |lua| tasks.iter().for_each(|task| lua.close_task(task)),
            |_| tasks.iter().for_each(Task::cancel_later),
        );
    }

    /// Whether the running coroutine is a task that has been cancelled. A latent function that
    /// would return without a [`wait`](Self::wait) waits all the same then, which closes the task.
    pub fn is_task_cancelled(&self) -> bool {
        self.task_of(self.running_thread()).is_some_and(|task| task.is_doomed())
    }

    /// Counts the tasks that are not done.
    pub fn task_count(&self) -> usize {
        self.tasks().live.borrow().len()
    }
}
